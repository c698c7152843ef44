//! Gathers rows in input order and turns them into Arrow batches that share their dictionaries.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_buffer::Buffer;

use super::{Barriers, Events, Facts, Metrics, Rows, Stamped, Summary, Table, Timers, each_table, sources};
use crate::input::InputFile;
use crate::text::clock;

/// Fewer rows than this are copied together, because each batch costs pyarrow tens of microseconds to import.
const SMALL_BATCH: usize = 4096;

/// Each table by name. It has at least one batch, so its schema is known.
pub type Batches = Vec<(&'static str, Vec<RecordBatch>)>;

#[derive(Default)]
struct Chunks<T> {
    dictionaries: T,
    chunks: Vec<T>,
}

impl<T: Table> Chunks<T> {
    fn push(&mut self, mut rows: T) {
        rows.recode(&mut self.dictionaries);
        match self.chunks.last_mut() {
            _ if rows.len() == 0 => {}
            Some(last) if rows.len() < SMALL_BATCH && last.len() < 4 * SMALL_BATCH => last.append(rows),
            _ => self.chunks.push(rows),
        }
    }

    fn flush(&mut self, paths: &ArrayRef) -> Vec<RecordBatch> {
        let Self { mut dictionaries, mut chunks } = std::mem::take(self);
        if chunks.is_empty() {
            chunks.push(T::default());
        }
        let zeros = Buffer::from_vec(vec![0_u64; chunks.iter().map(T::len).max().unwrap_or(0)]);
        chunks.into_iter().map(|chunk| chunk.finish(&zeros, paths, &mut dictionaries)).collect()
    }
}

impl<T: Stamped> Chunks<T> {
    fn set_years(&mut self, references: &[i64]) {
        for chunk in &mut self.chunks {
            chunk.update_times(|source, time| clock::with_year(time, references[source]));
        }
    }
}

pub struct Store {
    paths: ArrayRef,
    modified: Vec<i64>,
    summaries: Vec<Summary>,
    /// How many files have been listed in an earlier flush.
    listed: usize,
    /// How many rows wait for the next flush.
    pub held: usize,
    timers: Chunks<Timers>,
    barriers: Chunks<Barriers>,
    metrics: Chunks<Metrics>,
    events: Chunks<Events>,
    facts: Chunks<Facts>,
}

impl Store {
    pub fn new(files: &[InputFile]) -> Self {
        Self {
            paths: Arc::new(StringArray::from_iter_values(files.iter().map(InputFile::name))),
            modified: files.iter().map(|file| file.modified).collect(),
            summaries: Vec::new(),
            listed: 0,
            held: 0,
            timers: Chunks::default(),
            barriers: Chunks::default(),
            metrics: Chunks::default(),
            events: Chunks::default(),
            facts: Chunks::default(),
        }
    }

    /// Adds the next stretch of file `source`, whose lines are counted from the start of that stretch.
    pub fn push(&mut self, source: usize, mut rows: Rows, summary: Summary) {
        self.summaries.resize_with(source + 1, Summary::default);
        rows.shift_lines(self.summaries[source].lines as i32);
        self.summaries[source].extend(summary);
        self.held += rows.len();
        each_table!(chunks in self, table in rows => chunks.push(std::mem::take(table)));
    }

    /// Hands over what is held. Until the input is `complete`, the last file may still grow and is not listed.
    pub fn flush(&mut self, complete: bool) -> Batches {
        self.set_years();
        self.held = 0;
        let whole = self.summaries.len().saturating_sub(usize::from(!complete)).max(self.listed);
        let first = std::mem::replace(&mut self.listed, whole);
        vec![
            ("timers", self.timers.flush(&self.paths)),
            ("barriers", self.barriers.flush(&self.paths)),
            ("metrics", self.metrics.flush(&self.paths)),
            ("events", self.events.flush(&self.paths)),
            ("facts", self.facts.flush(&self.paths)),
            ("sources", vec![sources::batch(&self.paths, first, &self.summaries[first..whole])]),
        ]
    }

    /// A stamp without a year takes it from a date in its file, else in another file, else from the file's age.
    fn set_years(&mut self) {
        const HALF_A_YEAR: i64 = 180 * clock::DAY;
        if !self.summaries.iter().any(|file| file.has_yearless) {
            return;
        }
        let any_date = self.summaries.iter().find_map(|file| file.first_dated);
        let reference =
            |(file, modified): (&Summary, &i64)| file.first_dated.or(any_date).unwrap_or(modified - HALF_A_YEAR);
        let references: Vec<i64> = self.summaries.iter().zip(&self.modified).map(reference).collect();
        self.timers.set_years(&references);
        self.barriers.set_years(&references);
        self.metrics.set_years(&references);
        self.events.set_years(&references);
    }
}
