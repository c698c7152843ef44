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
    let (first, inner) = text.split_first()?;
    match (first, inner.trim_ascii_start()) {
        (b'{', [] | [b'"' | b'}', ..]) | (b'[', [b'{' | b'"' | b'[', ..]) => {}
        _ => return None,
    }
    if memchr::memmem::find(&text[..text.len().min(1024)], b"\n  \"log_history\": [").is_some() {
        return Some(Format::Json);
    }
    let mut cursor = json::cursor(text);
    let line = text.split_inclusive(|&byte| byte == b'\n').next()?;
    let next_is_object = text[line.len()..].starts_with(b"{\"");
    match cursor.next_skip().map(|()| text[cursor.current_index()..].trim_ascii_start()) {
        Ok([]) if line.ends_with(b"\n") && json::is_entry(line) => Some(Format::Lines(Dialect::JsonLines)),
        Ok([]) => Some(Format::Json),
        Ok(_) if *first == b'{' && cursor.current_index() <= line.len() => Some(Format::Lines(Dialect::JsonLines)),
        // A log that starts by printing its configuration.
        Ok(_) => None,
        Err(_) if *first == b'{' && next_is_object => Some(Format::Lines(Dialect::JsonLines)),
        Err(error) => (*first == b'{' || json::is_cut_off(&error) || error.index > 100).then_some(Format::Json),
    }
}
