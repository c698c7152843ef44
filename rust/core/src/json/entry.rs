//! One object of logged numbers: an entry of `log_history`, or a line of JSON Lines.

use jiter::{Jiter, JiterError, Peek};

use crate::families::RankLimit;
use crate::families::progress::{as_step, is_step_name};
use crate::limits::NAME_BYTES;
use crate::tables::{Metrics, Origin};

#[derive(Default)]
pub struct Entry {
    pub step: Option<i64>,
    rank: Option<f64>,
    seconds: Option<f64>,
}

/// Starts a row for each number in the object. The caller commits or abandons them.
pub fn numbers(json: &mut Jiter, name: &mut Vec<u8>, metrics: &mut Metrics) -> Result<Entry, JiterError> {
    let mut entry = Entry::default();
    let mut key = json.next_object()?;
    while let Some(text) = key {
        name.clear();
        name.extend_from_slice(text.as_bytes());
        let peek = json.peek()?;
        if !(peek.is_num() || peek == Peek::NaN || peek == Peek::Infinity) || name.len() > NAME_BYTES {
            json.known_skip(peek)?;
        } else {
            let value = json.known_float(peek)?;
            match &name[..] {
                b"step" => entry.step = as_step(value),
                b"rank" | b"global_rank" => entry.rank = Some(value),
                b"timestamp" | b"_timestamp" => entry.seconds = Some(value),
                name if entry.step.is_none() && is_step_name(name) => entry.step = as_step(value),
                name => metrics.push(name, value),
            }
        }
        key = json.next_key()?;
    }
    Ok(entry)
}

/// Whether `line` is one whole object that names its step.
pub fn is_entry(line: &[u8]) -> bool {
    let mut json = super::cursor(line);
    let entry = numbers(&mut json, &mut Vec::new(), &mut Metrics::default());
    entry.is_ok_and(|entry| entry.step.is_some())
        && json.finish().is_ok()
        && !line.windows(7).any(|key| key == b"\"_step\"")
}

/// Returns whether the line was JSON, or a broken attempt at it.
pub fn parse_line(text: &[u8], line: i32, metrics: &mut Metrics, ranks: &mut RankLimit) -> bool {
    match numbers(&mut super::cursor(text), &mut Vec::new(), metrics) {
        Ok(entry) => {
            let time =
                entry.seconds.filter(|seconds| (1e9..1e10).contains(seconds)).map(|seconds| (seconds * 1e6) as i64);
            let rank = entry.rank.and_then(|rank| ranks.admit(rank as i64));
            metrics.commit_step(entry.step, &Origin { line: Some(line), time, rank, host: None });
        }
        Err(_) => metrics.abandon(),
    }
    text.trim_ascii_start().starts_with(b"{")
}
