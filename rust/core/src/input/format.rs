//! Tells a file's format from its first bytes.

use crate::families::requirements;
use crate::json;
use crate::text::Dialect;

pub const HEAD_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Format {
    Binary,
    /// A page such as runsift's own report, which quotes errors without being a log.
    Html,
    Json,
    Lines(Dialect),
}

impl Format {
    pub fn of(head: &[u8]) -> Self {
        let head = &head[..head.len().min(HEAD_BYTES)];
        let text = head.trim_ascii_start();
        if is_binary(head) {
            Self::Binary
        } else if text.get(..14).is_some_and(|start| start.eq_ignore_ascii_case(b"<!doctype html")) {
            Self::Html
        } else if let Some(format) = json_format(text) {
            format
        } else if requirements::fits(text) {
            Self::Lines(Dialect::Requirements)
        } else {
            Self::Lines(Dialect::of_log(head))
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Binary => "binary",
            Self::Html => "html",
            Self::Json => "json",
            Self::Lines(Dialect::JsonLines) => "jsonl",
            Self::Lines(Dialect::Requirements) => "requirements",
            Self::Lines(Dialect::Log | Dialect::TeeNamedRank) => "text",
        }
    }
}

/// Logs hold long runs of NULs and the odd control byte. Binary files hold many, or start with a short run.
fn is_binary(head: &[u8]) -> bool {
    let head = &head[..head.len().min(2048)];
    let is_control = |byte: &&u8| matches!(byte, 1..=6 | 14..=26 | 28..=31);
    let runs = head.windows(2).filter(|pair| pair[0] == 0 && pair[1] != 0).count();
    let starts_with_length = matches!(head, [_, _, _, _, 0, 0, 0, 0, 1..=255, ..]) && head[..4] != [0; 4];
    starts_with_length || head.iter().filter(is_control).count() + runs > 4 + head.len() / 64
}

fn json_format(text: &[u8]) -> Option<Format> {
    const JSON_LINES: Option<Format> = Some(Format::Lines(Dialect::JsonLines));
    let holds = |text: &[u8], key: &[u8]| memchr::memmem::find(text, key).is_some();
    let (first, inner) = text.split_first()?;
    let line = text.split_inclusive(|&byte| byte == b'\n').next()?;
    let after_line = &text[line.len()..];
    match (first, inner.trim_ascii_start()) {
        (b'{', [] | [b'"' | b'}', ..]) | (b'[', [b'{' | b'"' | b'[', ..]) => {}
        // JSON behind a code fence or a comment is invalid, and the parser says where.
        (b'`', _) | (b'/', [b'/', ..]) if matches!(after_line, [b'{', b'\n' | b'\r', ..]) => return Some(Format::Json),
        _ => return None,
    }
    if holds(&text[..text.len().min(1024)], b"\"log_history\":") {
        return Some(Format::Json);
    }
    // One line may be the first of many, unless it is W&B's summary.
    let is_first_line =
        || *first == b'{' && line.ends_with(b"\n") && !holds(line, b"\"_step\"") && !holds(line, b"\"log_history\"");
    let mut cursor = json::cursor(text);
    match cursor.next_skip().map(|()| text[cursor.current_index()..].trim_ascii_start()) {
        Ok([]) if is_first_line() && json::is_entry(&mut json::cursor(line)) => JSON_LINES,
        Ok([]) => Some(Format::Json),
        Ok([b'{', ..]) if cursor.current_index() <= line.len() => JSON_LINES,
        // A log that starts by printing its configuration.
        Ok(_) => None,
        Err(_) if *first == b'{' && after_line.starts_with(b"{\"") => JSON_LINES,
        Err(error) => (*first == b'{' || json::is_cut_off(&error) || error.index > 100).then_some(Format::Json),
    }
}
