//! Megatron's straggler detector, which gives the least and the greatest of each reading with the rank that had it.

use super::RankLimit;
use crate::tables::{Metrics, Origin};
use crate::text::cursor::Cursor;

pub const TRIGGERS: &[&str] = &["MnRtt/Rnk: "];

#[cfg(test)]
pub const EXAMPLES: &[super::Example] =
    &[("[2031-03-02 10:00:01] | MnRtt/Rnk: 300.50ms/2 | MxRtt/Rnk: 455.00ms/19 | MnClk/Rnk: 990.00MHz/19", 3)];

pub fn parse(cells: &[u8], origin: &Origin, metrics: &mut Metrics, ranks: &mut RankLimit) -> Option<()> {
    let before = metrics.len;
    for (name, value, rank) in cells.split(|&byte| byte == b'|').filter_map(reading) {
        metrics.push(name, value);
        metrics.commit_step(None, &Origin { rank: ranks.admit(rank), host: None, ..*origin });
    }
    (metrics.len > before).then_some(())
}

fn reading(cell: &[u8]) -> Option<(&[u8], f64, i64)> {
    let mut cursor = Cursor::new(cell.trim_ascii());
    let name = cursor.take_while(|byte| byte.is_ascii_alphabetic());
    cursor.eat(b"/Rnk: ")?;
    let value = cursor.float()?;
    cursor.take_while(|byte| byte != b'/');
    cursor.eat(b"/")?;
    Some((name, value, cursor.uint()?))
}
