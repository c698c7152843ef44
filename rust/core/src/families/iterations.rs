//! The `|`-separated progress and validation lines of GPT-NeoX, Megatron and Megatron's forks.

use super::timers::cell;
use crate::tables::{Metrics, Origin};
use crate::text::cursor::{Cursor, is_line_end};

pub const TRIGGERS: &[&str] = &["samples/sec: ", "iteration { #}"];
pub const VALIDATION_TRIGGERS: &[&str] = &[" results at ", " loss at "];

#[cfg(test)]
pub const EXAMPLES: &[super::Example] = &[
    (
        " samples/sec: 812.500 | iteration       40/    9000 | elapsed time per iteration (ms): 630.2 | approx flops per GPU: 88.1TFLOPS | MFU: 28.25% | lm_loss: 6.500000E+00 | number of nan iterations:   0 |",
        7,
    ),
    (
        " [2031-03-02 10:00:01] iteration 10000000/20000000 | elapsed time per iteration (s): 4.50 | mode: fast | lm loss: NAN | grad norm: inf |",
        4,
    ),
    (" iteration       41/    9000 | consumed samples:        512 | lm loss: 6.4", 2),
    ("setting training data start iteration 0", 0),
];
#[cfg(test)]
pub const VALIDATION_EXAMPLES: &[super::Example] = &[
    (" validation results at iteration 500 | lm_loss value: 4.000000E+00 | lm_loss_ppl value: 5.459815E+01 | ", 2),
    (" test loss at the end of training for test data | lm loss value: 4.000000E+00 | ", 1),
];

/// Reads from the trigger on, and leaves the cursor behind the last cell.
#[inline(always)]
pub fn parse(cursor: &mut Cursor, origin: &Origin, metrics: &mut Metrics) -> Option<()> {
    let throughput = cursor.eat(b"samples/sec: ").map(|()| cursor.spaces()).and_then(|_| cursor.float());
    cursor.bar();
    cursor.eat(b"iteration ")?;
    cursor.spaces();
    let step = cursor.uint()?;
    cursor.eat(b"/")?;
    cursor.spaces();
    let total = cursor.uint()?;
    cursor.spaces();
    cursor.eat(b"|")?;
    if let Some(throughput) = throughput {
        metrics.push(b"samples/sec", throughput);
    }
    metrics.push(b"total_steps", total as f64);
    cells(cursor, metrics);
    metrics.commit_step(Some(step), origin);
    Some(())
}

/// `record` holds the word in front of the trigger, which tells validation from test.
pub fn parse_validation(record: &[u8], trigger: usize, origin: &Origin, metrics: &mut Metrics) -> Option<()> {
    let mut cursor = Cursor::new(&record[trigger..]);
    let caption = cursor.take_while(|byte| byte != b'|');
    cursor.eat(b"|")?;
    let step = memchr::memmem::find(caption, b"iteration ").and_then(|at| Cursor::new(&caption[at + 10..]).uint());
    let is_test = record[..trigger].ends_with(b"test") || memchr::memmem::find(caption, b" test ").is_some();
    for cell in cursor.rest.split_inclusive(|&byte| byte == b'|').filter(|cell| cell.ends_with(b"|")) {
        let mut cursor = Cursor::new(cell);
        let name = cursor.take_while(|byte| byte != b':').trim_ascii();
        if let Some(value) = cursor.eat(b": ").and_then(|()| cursor.float()) {
            metrics.push(&[if is_test { b"test ".as_slice() } else { b"" }, name].concat(), value);
        }
    }
    (!metrics.commit_step(step, origin).is_empty()).then_some(())
}

/// A cell counts once its closing bar is seen, so a line that was cut off mid-number gives no wrong value.
#[inline(always)]
fn cells(cursor: &mut Cursor, metrics: &mut Metrics) {
    let mut next = *cursor;
    while next.eat(b" ").is_some() {
        let found = cell(&mut next, &mut metrics.name);
        if next.eat(b" |").is_none() {
            // A unit, or a cell that is not a number. A bracket may start a record that is glued on.
            next.take_while(|byte| !is_line_end(byte) && byte != b'|' && byte != b'[');
            if next.eat(b"|").is_none() {
                return;
            }
        }
        if let Some((name, value)) = found {
            metrics.name.codes.push(name);
            metrics.value.push(value);
        }
        *cursor = next;
    }
}
