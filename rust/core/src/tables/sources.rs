//! What is known of each file as a whole: the `sources` table.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, Int64Array, RecordBatch, StringArray};

use super::columns::dictionary;
use crate::limits;

/// From best to worst.
#[derive(Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Status {
    #[default]
    Read,
    /// Not a log or a state file.
    Skipped,
    /// Read to its end, but cut off, or with lines past a limit.
    Partial,
    /// Some or all of it could not be read.
    Failed,
}

#[derive(Default, Clone)]
pub struct Summary {
    pub format: &'static str,
    pub bytes: u64,
    pub lines: u64,
    pub recognised: u64,
    pub long_lines: u64,
    pub huge_ranks: u64,
    pub invalid_lines: u64,
    /// The first time that was logged with its year.
    pub first_dated: Option<i64>,
    pub has_yearless: bool,
    pub problem: Option<(Status, String)>,
}

impl Summary {
    /// Keeps the first of the worst problems.
    pub fn note(&mut self, status: Status, problem: impl ToString) {
        if self.problem.as_ref().is_none_or(|(worst, _)| status > *worst) {
            self.problem = Some((status, problem.to_string()));
        }
    }

    /// Adds the stretch that follows in the same file.
    pub fn extend(&mut self, next: Self) {
        if !next.format.is_empty() {
            self.format = next.format;
        }
        self.bytes += next.bytes;
        self.lines += next.lines;
        self.recognised += next.recognised;
        self.long_lines += next.long_lines;
        self.huge_ranks += next.huge_ranks;
        self.invalid_lines += next.invalid_lines;
        self.first_dated = self.first_dated.or(next.first_dated);
        self.has_yearless |= next.has_yearless;
        if let Some((status, problem)) = next.problem {
            self.note(status, problem);
        }
    }

    fn verdict(&self) -> (Status, Option<String>) {
        let mut all = self.clone();
        if self.lines > i32::MAX as u64 {
            all.note(Status::Failed, format!("more than {} lines", i32::MAX));
        }
        if self.long_lines > 0 {
            let (count, limit) = (self.long_lines, limits::LINE_BYTES >> 20);
            all.note(Status::Partial, format!("skipped {count} line(s) longer than {limit} MiB"));
        }
        if self.invalid_lines > 0 {
            all.note(Status::Partial, format!("skipped {} line(s) of invalid JSON", self.invalid_lines));
        }
        if self.huge_ranks > 0 {
            let (count, limit) = (self.huge_ranks, limits::RANKS);
            all.note(Status::Partial, format!("left out {count} rank(s) or world size(s) above {limit}"));
        }
        all.problem.map_or((Status::Read, None), |(status, problem)| (status, Some(problem)))
    }
}

/// The rows of the files from index `first` on.
pub fn batch(paths: &ArrayRef, first: usize, files: &[Summary]) -> RecordBatch {
    let count =
        |of: fn(&Summary) -> u64| Arc::new(Int64Array::from_iter_values(files.iter().map(|file| of(file) as i64)));
    let (statuses, problems): (Vec<_>, Vec<_>) = files.iter().map(Summary::verdict).unzip();
    let statuses = statuses.iter().map(|status| format!("{status:?}").to_lowercase());
    let formats = files.iter().map(|file| Some(file.format).filter(|format| !format.is_empty()));
    let indices = Int32Array::from_iter_values((first..first + files.len()).map(|index| index as i32));
    let columns: [(_, ArrayRef); 7] = [
        ("source", dictionary(indices, paths.clone())),
        ("format", Arc::new(StringArray::from_iter(formats))),
        ("bytes", count(|file| file.bytes)),
        ("lines", count(|file| file.lines)),
        ("recognised", count(|file| file.recognised)),
        ("status", Arc::new(StringArray::from_iter_values(statuses))),
        ("problem", Arc::new(StringArray::from(problems))),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))
        .expect("one row per file in every column")
}
