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
            let start = json.current_index();
            let (value, quotes) = match peek {
                // Some writers quote their numbers.
                Peek::String => (fast_float2::parse(json.known_bytes()?).ok(), 1),
                Peek::Array | Peek::Object | Peek::Null | Peek::True | Peek::False => {
                    (json.known_skip(peek).map(|()| None)?, 0)
                }
                _ => (Some(json.known_float(peek)?), 0),
            };
            if let Some(value) = value.filter(|_| span.len() <= NAME_BYTES) {
                let name = &self.names[span.clone()];
                let key = entry.key(name);
                entry.set(key, name, value, metrics);
                let before = std::mem::replace(&mut self.tail, json.current_index() - quotes)..start + quotes;
                self.fields.push((before, key, span));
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

/// Whether `json` is at an object that names its step.
pub fn is_entry(json: &mut Jiter) -> bool {
    Layout::default().learn(json, &mut Metrics::default()).is_ok_and(|entry| entry.step.is_some())
}

pub fn parse_line(text: &[u8], line: i32, metrics: &mut Metrics, ranks: &mut RankLimit) -> Result<(), JiterError> {
    let entry = Layout::default().learn(&mut super::cursor(text), metrics).inspect_err(|_| metrics.abandon())?;
    let time = entry.seconds.filter(|seconds| (1e9..1e10).contains(seconds)).map(|seconds| (seconds * 1e6) as i64);
    let rank = entry.rank.and_then(|rank| ranks.admit(rank as i64));
    metrics.commit_step(entry.step, &Origin { line: Some(line), time, rank, host: None });
    Ok(())
}
