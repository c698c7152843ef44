//! A JSON document, read one top-level member at a time so that its size does not matter. The entries of `log_history`
//! become metrics, and every other leaf a fact.

use jiter::{Jiter, JiterError, Peek};

use super::entry::{Entry, Layout, is_entry};
use super::{cursor, is_cut_off};
use crate::input::Window;
use crate::limits::{JSON_DEPTH, JSON_FACT_BYTES, JSON_VALUE_BYTES};
use crate::tables::{Facts, Metrics, Origin, Rows, Status, Summary, Table};
use crate::text::cursor::Cursor;

enum Stop {
    Invalid(JiterError),
    Refused(String),
    /// Nobody wants the rows any more.
    Cancelled,
}

impl From<JiterError> for Stop {
    fn from(error: JiterError) -> Self {
        Self::Invalid(error)
    }
}

struct Document<'a, 'w> {
    window: &'a mut Window<'w>,
    rows: &'a mut Rows,
    summary: Summary,
    fact_bytes: usize,
}

/// `emit` is offered the rows between entries, and returns false to stop.
pub fn parse_document(window: &mut Window, rows: &mut Rows, emit: &mut dyn FnMut(&mut Rows, u64) -> bool) -> Summary {
    let mut document =
        Document { window, rows, summary: Summary { format: "json", ..Summary::default() }, fact_bytes: 0 };
    let result = document.members(emit);
    let Document { window, mut summary, .. } = document;
    match result {
        Ok(()) | Err(Stop::Cancelled) => {}
        Err(Stop::Invalid(error)) if is_cut_off(&error) => {
            summary.note(Status::Partial, "the JSON is cut off; its complete entries were read")
        }
        Err(Stop::Invalid(error)) => {
            let line = summary.lines as usize + error.get_position(&cursor(window.bytes())).line;
            summary.note(Status::Failed, format!("invalid JSON at line {line}: {}", error.error_type));
        }
        Err(Stop::Refused(why)) => summary.note(Status::Failed, why),
    }
    summary.lines += window.bytes().split_inclusive(|&byte| byte == b'\n').count() as u64;
    summary
}

impl Document<'_, '_> {
    /// Runs `parse` on the unread input, reading on until it has enough. It must leave no rows behind when it fails.
    fn attempt<T>(&mut self, mut parse: impl FnMut(&mut Jiter, &mut Rows) -> Result<T, Stop>) -> Result<T, Stop> {
        loop {
            let mut json = cursor(self.window.bytes());
            match parse(&mut json, self.rows) {
                Ok(result) => {
                    let len = json.current_index();
                    self.consume(len);
                    return Ok(result);
                }
                Err(Stop::Invalid(error)) if is_cut_off(&error) => {
                    if self.window.bytes().len() >= JSON_VALUE_BYTES {
                        return Err(Stop::Refused(format!(
                            "a JSON value is larger than {} MiB",
                            JSON_VALUE_BYTES >> 20
                        )));
                    }
                    self.window.refill().then_some(()).ok_or(error)?;
                }
                Err(stop) => return Err(stop),
            }
        }
    }

    fn consume(&mut self, len: usize) {
        self.summary.lines += bytecount::count(&self.window.bytes()[..len], b'\n') as u64;
        self.window.consume(len);
    }

    fn members(&mut self, emit: &mut dyn FnMut(&mut Rows, u64) -> bool) -> Result<(), Stop> {
        if self.attempt(|json, _| Ok(json.peek()?))? == Peek::Array {
            // The oldest Trainer keeps its history in a file of its own.
            let mut json = cursor(self.window.bytes());
            if json.next_array().is_ok() && is_entry(&mut json) { self.history(emit) } else { self.facts(b"") }?;
        } else {
            let owned = |key: Option<&str>| key.map(|key| key.as_bytes().to_vec());
            let mut key = self.attempt(|json, _| Ok(owned(json.next_object()?)))?;
            while let Some(name) = key {
                if name == b"log_history" && self.attempt(|json, _| Ok(json.peek()?))? == Peek::Array {
                    self.history(emit)?;
                } else {
                    self.facts(&name)?;
                }
                key = self.attempt(|json, _| Ok(owned(json.next_key()?)))?;
            }
        }
        loop {
            self.attempt(|json, _| Ok(json.finish()?))?;
            if !self.window.refill() {
                return Ok(());
            }
        }
    }

    fn history(&mut self, emit: &mut dyn FnMut(&mut Rows, u64) -> bool) -> Result<(), Stop> {
        self.summary.format = "trainer-state";
        // Training and evaluation entries alternate, so the last two layouts are kept.
        let (mut index, mut layouts) = (0, [Layout::default(), Layout::default()]);
        loop {
            let mut cursor = Cursor::new(self.window.bytes());
            while let Some(entry) = layouts.iter().find_map(|layout| {
                self.rows.metrics.abandon();
                let mut next = cursor;
                layout.repeat(&mut next, &mut self.rows.metrics).inspect(|_| cursor = next)
            }) {
                self.summary.recognised += commit(&entry, &mut index, &mut self.rows.metrics);
            }
            self.rows.metrics.abandon();
            self.consume(self.window.bytes().len() - cursor.rest.len());
            emit(self.rows, self.window.consumed).then_some(()).ok_or(Stop::Cancelled)?;
            layouts.swap(0, 1);
            let entry = self.attempt(|json, rows| {
                Ok(match if index == 0 { json.next_array()? } else { json.array_step()? } {
                    Some(Peek::Object) => {
                        Some(layouts[0].learn(json, &mut rows.metrics).inspect_err(|_| rows.metrics.abandon())?)
                    }
                    Some(other) => Some(json.known_skip(other).map(|()| Entry::default())?),
                    None => None,
                })
            })?;
            let Some(entry) = entry else { return Ok(()) };
            self.summary.recognised += commit(&entry, &mut index, &mut self.rows.metrics);
        }
    }

    fn facts(&mut self, name: &[u8]) -> Result<(), Stop> {
        let budget = JSON_FACT_BYTES - self.fact_bytes;
        let (facts, left) = self.attempt(|json, _| {
            let mut leaves = Leaves { path: name.to_vec(), facts: Facts::default(), budget };
            let peek = json.peek()?;
            leaves.walk(json, peek, 1)?;
            // Only what follows a number shows that it is whole.
            if peek.is_num() {
                json.peek()?;
            }
            Ok((leaves.facts, leaves.budget))
        })?;
        self.fact_bytes = JSON_FACT_BYTES - left;
        self.summary.recognised += facts.len as u64;
        self.rows.facts.append(facts);
        Ok(())
    }
}

/// Completes the rows of an entry. Returns 1 if it had any.
#[inline(always)]
fn commit(entry: &Entry, index: &mut i32, metrics: &mut Metrics) -> u64 {
    let rows = metrics.commit_step(entry.step, &Origin::default());
    metrics.entry.fill(rows.clone(), Some(*index).filter(|_| !rows.is_empty()));
    *index = index.saturating_add(1);
    u64::from(!rows.is_empty())
}

struct Leaves {
    path: Vec<u8>,
    facts: Facts,
    /// How many more bytes of keys and values may be written.
    budget: usize,
}

impl Leaves {
    fn walk(&mut self, json: &mut Jiter, peek: Peek, depth: usize) -> Result<(), Stop> {
        if depth > JSON_DEPTH {
            return Err(Stop::Refused(format!("the JSON is nested more than {JSON_DEPTH} levels deep")));
        }
        let parent = self.path.len();
        let dot = if parent == 0 { "" } else { "." };
        match peek {
            Peek::Object => {
                let mut key = json.known_object()?;
                while let Some(name) = key {
                    self.path.extend(dot.bytes().chain(name.bytes()));
                    let peek = json.peek()?;
                    self.walk(json, peek, depth + 1)?;
                    self.path.truncate(parent);
                    key = json.next_key()?;
                }
            }
            Peek::Array => {
                let (mut index, mut item) = (0, json.known_array()?);
                while let Some(peek) = item {
                    self.path.extend(format!("{dot}{index}").bytes());
                    self.walk(json, peek, depth + 1)?;
                    self.path.truncate(parent);
                    (index, item) = (index + 1, json.array_step()?);
                }
            }
            Peek::String => self.push(json.known_str()?.as_bytes())?,
            _ => {
                let start = json.current_index();
                json.known_skip(peek)?;
                self.push(json.slice_to_current(start))?;
            }
        }
        Ok(())
    }

    fn push(&mut self, value: &[u8]) -> Result<(), Stop> {
        let refusal = || Stop::Refused(format!("the JSON holds more than {} MiB of facts", JSON_FACT_BYTES >> 20));
        self.budget = self.budget.checked_sub(self.path.len() + value.len() + 16).ok_or_else(refusal)?;
        self.facts.push(None, &self.path, value);
        Ok(())
    }
}
