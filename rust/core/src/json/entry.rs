//! One object of logged numbers: an entry of `log_history`, or a line of JSON Lines.

use std::ops::Range;

use jiter::{Jiter, JiterError, Peek};

use crate::families::RankLimit;
use crate::families::progress::{as_step, is_step_name};
use crate::limits::NAME_BYTES;
use crate::tables::{Metrics, Origin};
use crate::text::cursor::Cursor;

#[derive(Default)]
pub struct Entry {
    pub step: Option<i64>,
    rank: Option<f64>,
    seconds: Option<f64>,
}

#[derive(Clone, Copy)]
enum Key {
    Step,
    Rank,
    Seconds,
    Metric,
}

impl Entry {
    fn key(&self, name: &[u8]) -> Key {
        match name {
            b"step" => Key::Step,
            b"rank" | b"global_rank" => Key::Rank,
            b"timestamp" | b"_timestamp" => Key::Seconds,
            name if self.step.is_none() && is_step_name(name) => Key::Step,
            _ => Key::Metric,
        }
    }

    #[inline(always)]
    fn set(&mut self, key: Key, name: &[u8], value: f64, metrics: &mut Metrics) {
        match key {
            Key::Step => self.step = as_step(value),
            Key::Rank => self.rank = Some(value),
            Key::Seconds => self.seconds = Some(value),
            Key::Metric => metrics.push(name, value),
        }
    }
}

/// An entry with its numbers cut out. The next one mostly differs in nothing else, and can be read without tokenising.
#[derive(Default)]
pub struct Layout {
    /// The text before each number, and its name.
    fields: Vec<(Range<usize>, Key, Range<usize>)>,
    names: Vec<u8>,
    text: Vec<u8>,
    /// Where the text behind the last number starts.
    tail: usize,
}

impl Layout {
    /// Starts a row for each number in the object that `json` is at. The caller commits or abandons them.
    pub fn learn(&mut self, json: &mut Jiter, metrics: &mut Metrics) -> Result<Entry, JiterError> {
        let mut entry = Entry::default();
        self.fields.clear();
        self.names.clear();
        self.text.clear();
        self.tail = 0;
        let mut next = json.next_object()?;
        while let Some(name) = next {
            let span = self.names.len()..self.names.len() + name.len();
            self.names.extend_from_slice(name.as_bytes());
            let peek = json.peek()?;
            if (peek.is_num() || peek == Peek::NaN || peek == Peek::Infinity) && span.len() <= NAME_BYTES {
                let (name, start) = (&self.names[span.clone()], json.current_index());
                let key = entry.key(name);
                entry.set(key, name, json.known_float(peek)?, metrics);
                self.fields.push((std::mem::replace(&mut self.tail, json.current_index())..start, key, span));
            } else {
                json.known_skip(peek)?;
            }
            next = json.next_key()?;
        }
        self.text.extend_from_slice(json.slice_to_current(0));
        Ok(entry)
    }

    /// Does what `learn` would, if the cursor is at an entry with this layout. It may leave rows to be abandoned.
    #[inline(always)]
    pub fn repeat(&self, cursor: &mut Cursor, metrics: &mut Metrics) -> Option<Entry> {
        let mut entry = Entry::default();
        // Only an entry that follows another starts with its comma.
        self.text.starts_with(b",").then_some(())?;
        for (before, key, name) in &self.fields {
            cursor.eat_name(&self.text[before.clone()])?;
            let (value, len) = fast_float2::parse_partial(cursor.rest).ok()?;
            cursor.take(len);
            entry.set(*key, &self.names[name.clone()], value, metrics);
        }
        cursor.eat_name(&self.text[self.tail..]).map(|()| entry)
    }
}

/// Whether `line` is one whole object that names its step.
pub fn is_entry(line: &[u8]) -> bool {
    let mut json = super::cursor(line);
    let entry = Layout::default().learn(&mut json, &mut Metrics::default());
    entry.is_ok_and(|entry| entry.step.is_some())
        && json.finish().is_ok()
        && !line.windows(7).any(|key| key == b"\"_step\"")
}

/// Returns whether the line was JSON, or a broken attempt at it.
pub fn parse_line(text: &[u8], line: i32, metrics: &mut Metrics, ranks: &mut RankLimit) -> bool {
    match Layout::default().learn(&mut super::cursor(text), metrics) {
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
