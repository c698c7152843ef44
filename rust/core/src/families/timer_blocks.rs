//! The rows of Megatron's `time across ranks (ms):` blocks. Each form shows by its shape what it holds, so the block's
//! heading is not needed.

use super::RankLimit;
use super::arguments::name_before;
use crate::tables::{Origin, Stat, Timers};
use crate::text::cursor::{Cursor, is_line_end};

pub const TRIGGERS: &[&str] = &["....: {(#}"];
pub const RANK_TRIGGERS: &[&str] = &["     rank { #}"];

#[cfg(test)]
pub const EXAMPLES: &[super::Example] = &[
    ("    forward-backward ...............................: (640.25, 702.50)", 2),
    ("    optimizer ......................................: 19.75", 1),
];
#[cfg(test)]
pub const RANK_EXAMPLES: &[super::Example] =
    &[("  forward-compute:\n     rank  0: 210.00\n     rank 17: 260.50", 2), ("samples seen\n     rank  0: 210.00", 0)];

/// `name .....: (min, max)` or `name .....: max`
pub fn parse(record: &[u8], trigger: usize, origin: &Origin, timers: &mut Timers) -> Option<()> {
    let dots = record[..trigger].iter().rev().take_while(|&&byte| byte == b'.').count();
    let name = name_before(&record[..trigger - dots])?;
    let mut cursor = Cursor::new(&record[trigger..]);
    cursor.eat(b"....: ")?;
    let min = cursor.eat(b"(").map(|()| cursor.float().filter(|_| cursor.eat(b", ").is_some()));
    let max = cursor.float()?;
    if let Some(min) = min {
        cursor.eat(b")")?;
        push(timers, name, min?, Some(Stat::Min), origin);
    }
    push(timers, name, max, Some(Stat::Max), origin);
    Some(())
}

/// The timer that a line such as `  forward-compute:` introduces.
pub fn heading(line: &[u8]) -> Option<&[u8]> {
    let line = line.strip_suffix(b":")?;
    let start = line.iter().rposition(|&byte| byte == b' ')? + 1;
    Some(&line[start..]).filter(|name| !name.is_empty() && line[..start].ends_with(b"  "))
}

/// `     rank 17: 260.50`
pub fn rank_row(line: &[u8]) -> Option<(i64, f64)> {
    let mut cursor = Cursor::new(&line[memchr::memmem::find(line, b"    rank ")? + 9..]);
    cursor.spaces();
    let rank = cursor.uint()?;
    cursor.eat(b": ")?;
    let ms = cursor.float()?;
    cursor.spaces();
    is_line_end(cursor.peek()).then_some((rank, ms))
}

pub fn parse_rank(record: &[u8], name: &[u8], line: i32, timers: &mut Timers, ranks: &mut RankLimit) -> Option<()> {
    let (rank, ms) = rank_row(record)?;
    // The last rank prints every row, so the envelope says nothing of the rank that the row is about.
    push(timers, name, ms, None, &Origin { line: Some(line), rank: ranks.admit(rank), ..Origin::default() });
    Some(())
}

fn push(timers: &mut Timers, name: &[u8], ms: f64, stat: Option<Stat>, origin: &Origin) {
    let row = timers.commit_one(origin);
    timers.name.set(row, Some(name));
    timers.ms.push(ms);
    timers.stat.0.set(row, stat.map(|stat| stat as i8));
}
