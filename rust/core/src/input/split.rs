//! Finds where a plain file can be cut, and what a parser needs of the text before a cut.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::families::timer_blocks::rank_row;
use crate::limits::LINE_BYTES;
use crate::text::CONTEXT_LINES;
use crate::text::clean::clean;

const PROBE: u64 = 4096;

fn read(file: &File, start: u64, end: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (end - start) as usize];
    file.read_exact_at(&mut bytes, start).map(|()| bytes)
}

/// The first start of a line after `at`, or `end`.
pub fn next_line_start(file: &File, mut at: u64, end: u64) -> io::Result<u64> {
    let mut probe = PROBE;
    while at < end {
        if let Some(newline) = memchr::memchr(b'\n', &read(file, at, end.min(at + probe))?) {
            return Ok(at + newline as u64 + 1);
        }
        (at, probe) = (at + probe, (probe * 2).min(1 << 20));
    }
    Ok(end)
}

/// Where the last whole line in `start..end` ends, or `start`.
pub fn last_line_end(file: &File, start: u64, mut end: u64) -> io::Result<u64> {
    while end > start {
        let from = start.max(end.saturating_sub(PROBE));
        if let Some(newline) = memchr::memrchr(b'\n', &read(file, from, end)?) {
            return Ok(from + newline as u64 + 1);
        }
        end = from;
    }
    Ok(start)
}

/// The cleaned lines before `cut` on which records behind it can depend. Parsing them first puts the parser in the
/// state that it would have reached from the start of the file.
pub fn context_before(file: &File, cut: u64) -> io::Result<Vec<u8>> {
    let mut reach = PROBE;
    loop {
        let start = cut.saturating_sub(reach);
        let mut text = read(file, start, cut)?;
        let len = clean(&mut text);
        text.truncate(len);
        if start > 0 {
            text.drain(..memchr::memchr(b'\n', &text).map_or(len, |newline| newline + 1));
        }
        let lines = text
            .split_inclusive(|&byte| byte == b'\n')
            .filter(|line| rank_row(line).is_none() && line.trim_ascii().len() > 1);
        if start == 0 || reach >= LINE_BYTES as u64 || lines.take(CONTEXT_LINES).count() == CONTEXT_LINES {
            return Ok(text);
        }
        reach *= 4;
    }
}
