//! The output of `pip freeze`, which W&B saves as requirements.txt.

use crate::tables::Facts;
use crate::text::cursor::Cursor;

fn pinned(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut cursor = Cursor::new(line.trim_ascii());
    let name = cursor.take_while(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    cursor.eat(b"==").or_else(|| cursor.eat(b" @ "))?;
    (!name.is_empty() && cursor.peek().is_ascii_alphanumeric()).then_some((name, cursor.rest))
}

/// Whether most lines of `head` pin a package.
pub fn fits(head: &[u8]) -> bool {
    let lines = head.split(|&byte| byte == b'\n').filter(|line| !matches!(line.trim_ascii(), [] | [b'#' | b'-', ..]));
    lines.take(8).map(|line| if pinned(line).is_some() { 1 } else { -2 }).sum::<i32>() > 0
}

pub fn parse(record: &[u8], line: i32, facts: &mut Facts) -> Option<()> {
    let (name, version) = pinned(record)?;
    facts.push(Some(line), &[b"requirements.", name].concat(), version);
    Some(())
}
