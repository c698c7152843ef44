//! `time (ms) | name: 1.00 | ...`, from DeepSpeed, GPT-NeoX and old Megatron.

use crate::limits::NAME_BYTES;
use crate::tables::{Labels, Origin, Timers};
use crate::text::cursor::{Cursor, is_line_end};

pub const TRIGGERS: &[&str] = &["time (ms) { |}"];

#[cfg(test)]
pub const EXAMPLES: &[super::Example] = &[
    (
        "[2031-03-02 10:00:01,250] [INFO] [logging.py:60:log_dist] [Rank 0] rank=0 time (ms) | forward: 31.50 | step: 2.25",
        2,
    ),
    ("[Rank 0] time (ms) | fwd: 52.00 (fwd_moe: 9.00, 1st_a2a: 2.00, 2nd_a2a: 2.50, top_k: 0.75)", 5),
    ("time (ms) | model and optimizer: 812.00 | train/valid/test data iterators: 95.10training ...", 2),
    ("comm op: all_reduce | time (ms): 12.00 | msg size: 4.0 MB", 0),
    ("time (ms)  |  forward:   31.50  |  backward: nan", 2),
    ("time (ms) | forward: fast", 0),
];

/// Reads the cells from the trigger on, and leaves the cursor behind the last one.
#[inline(always)]
pub fn parse(cursor: &mut Cursor, origin: &Origin, timers: &mut Timers) -> Option<()> {
    let mut next = *cursor;
    next.eat(b"time (ms)")?;
    let (mut count, mut nested) = (0, false);
    loop {
        if next.eat(b" | ").is_none() {
            let Some(len) = (next.peek() != b'\n').then(|| other_separator(next.rest, &mut nested)).flatten() else {
                break;
            };
            next.take(len);
        }
        let Some((name, ms)) = cell(&mut next, &mut timers.name) else { break };
        timers.name.codes.push(name);
        timers.ms.push(ms);
        count += 1;
        *cursor = next;
    }
    (count > 0).then(|| timers.commit(count, origin)).map(|_| ())
}

/// The length of a bar with other padding, or of what separates the parts that a mixture of experts lists in brackets.
#[cold]
fn other_separator(text: &[u8], nested: &mut bool) -> Option<usize> {
    let mut cursor = Cursor::new(text);
    match std::mem::replace(nested, true) {
        true => cursor.eat(b", ").or_else(|| cursor.eat(b") | ")).or_else(|| cursor.bar()),
        false => cursor.eat(b" (").or_else(|| cursor.bar().inspect(|()| *nested = false)),
    }?;
    Some(text.len() - cursor.rest.len())
}

/// `name: 1.00`
#[inline(always)]
pub fn cell(cursor: &mut Cursor, names: &mut Labels) -> Option<(i32, f64)> {
    if let Some((code, name)) = names.expected() {
        let mut expected = *cursor;
        if expected.eat_name(name).is_some()
            && expected.eat(b": ").is_some()
            && let Some(value) = expected.padded_float()
        {
            *cursor = expected;
            return Some((names.confirm(code), value));
        }
    }
    let (cell, len) = any_cell(cursor.rest, names)?;
    cursor.take(len);
    Some(cell)
}

#[inline(never)]
fn any_cell(text: &[u8], names: &mut Labels) -> Option<((i32, f64), usize)> {
    let mut cursor = Cursor::new(text);
    let name = cursor.take_while(|byte| !is_line_end(byte) && !b":|[".contains(&byte)).trim_ascii();
    cursor.eat(b": ").filter(|()| (1..=NAME_BYTES).contains(&name.len()))?;
    cursor.spaces();
    let value = cursor.float()?;
    Some(((names.code(name), value), text.len() - cursor.rest.len()))
}

#[test]
fn the_cursor_agrees_with_a_regex() {
    let oracle = regex::Regex::new(r"\| ([^:|]+): (\d+\.\d+)").unwrap();
    let names = ["fwd", "fwd_microstep", "bwd", "batch generator", "_step_step", "a/b-c"];
    let (mut random, mut timers, mut expected) = (fastrand::Rng::with_seed(3), Timers::default(), Vec::new());
    for _ in 0..2000 {
        let cells =
            (0..random.usize(1..12)).map(|_| format!(" | {}: {:.2}", names[random.usize(..6)], random.f64() * 2e3));
        let line = format!("time (ms){}\n", cells.collect::<String>());
        parse(&mut Cursor::new(line.as_bytes()), &Origin::default(), &mut timers).unwrap();
        expected.extend(oracle.captures_iter(&line).map(|cell| (cell[1].to_owned(), cell[2].parse::<f64>().unwrap())));
    }
    let (names, values): (Vec<_>, Vec<_>) = expected.into_iter().unzip();
    let codes: Vec<i32> = names.iter().map(|name| timers.name.code(name.as_bytes())).collect();
    assert_eq!((timers.name.codes.values(), timers.ms.values()), (&codes[..], &values[..]));
}
