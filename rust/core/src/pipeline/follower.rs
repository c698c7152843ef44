//! Follows files that are still being written. It reads only their new lines, and its tables are always those that a
//! fresh read would give.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::Options;
use super::unit::Unit;
use super::workers::{Next, Workers};
use crate::input::{Access, HEAD_BYTES, InputFile, discover, last_line_end, open_range, splittable};
use crate::tables::{Batches, Rows, Store, Summary};
use crate::text::Dialect;

#[derive(Default)]
struct Followed {
    /// Its length and modification time when it was last looked at.
    seen: Option<(u64, i64)>,
    /// Set for plain text, which is read from `offset` on. Anything else is read whole when it changes.
    dialect: Option<Dialect>,
    offset: u64,
    /// The bytes before `offset`. If they differ, the file was rewritten.
    fingerprint: Vec<u8>,
    rows: Rows,
    summary: Summary,
}

pub struct Follower {
    paths: Vec<PathBuf>,
    options: Options,
    files: Vec<InputFile>,
    followed: Vec<Followed>,
    workers: Option<Workers>,
}

fn bytes_before(file: &InputFile, offset: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    let read =
        open_range(&file.path, offset.saturating_sub(256)..offset).and_then(|mut range| range.read_to_end(&mut bytes));
    read.map_or(Vec::new(), |_| bytes)
}

impl Follower {
    pub fn new(paths: Vec<PathBuf>, options: Options) -> Self {
        Self { paths, options, files: Vec::new(), followed: Vec::new(), workers: None }
    }

    /// Looks for what is new and starts to read it. Returns whether anything changed. A last line without a newline may
    /// be torn, and is left for later unless the writers are `finished`.
    pub fn poll(&mut self, finished: bool) -> bool {
        // A job that has not started has no files yet, and a pipe cannot be looked at twice.
        let mut files: Vec<InputFile> =
            self.paths.chunks(1).flat_map(|path| discover(path).unwrap_or_default()).collect();
        let mut identities = std::collections::HashSet::new();
        files.retain(|file| {
            matches!(file.access, Access::File | Access::None(..))
                && file.identity.is_none_or(|id| identities.insert(id))
        });
        let mut changed = !files.iter().map(|file| &file.path).eq(self.files.iter().map(|file| &file.path));
        // Rotation renames a file, so it is known by its identity.
        let mut known: HashMap<_, _> =
            self.files.iter().zip(self.followed.drain(..)).map(|(file, state)| (file.identity, state)).collect();
        known.remove(&None);
        let mut units = Vec::new();
        for (source, file) in files.iter().enumerate() {
            let mut state = known.remove(&file.identity).unwrap_or_default();
            let is_new = state.seen != Some((file.len, file.modified));
            if is_new || finished && state.dialect.is_some() && state.offset < file.len {
                changed |= file.identity.is_some();
                units.extend(state.catch_up(source, file, finished, self.options.chunk_bytes));
            }
            self.followed.push(state);
        }
        self.files = files;
        self.workers = (!units.is_empty()).then(|| Workers::spawn(units.into_iter(), &self.options));
        changed
    }

    /// Collects what `poll` started, for at most `wait`. Returns whether more is to come.
    pub fn advance(&mut self, wait: Duration) -> bool {
        let deadline = Instant::now() + wait;
        while let Some(workers) = self.workers.as_mut().filter(|_| Instant::now() < deadline) {
            match workers.next(deadline) {
                Next::Part(mut part) => {
                    let state = &mut self.followed[part.source];
                    part.rows.shift_lines(state.summary.lines as i32);
                    state.rows.append(part.rows);
                    state.summary.extend(part.summary);
                }
                Next::Pending => break,
                Next::Done => self.workers = None,
            }
        }
        self.workers.is_some()
    }

    pub fn snapshot(&self) -> Batches {
        let mut store = Store::new(&self.files);
        for (source, state) in self.followed.iter().enumerate() {
            let mut rows = state.rows.clone();
            rows.set_source(source);
            store.push(source, rows, state.summary.clone());
        }
        store.flush(true)
    }
}

impl Followed {
    fn catch_up(&mut self, source: usize, file: &InputFile, finished: bool, chunk_bytes: u64) -> Vec<Unit> {
        let is_rewritten = file.len < self.offset || bytes_before(file, self.offset) != self.fingerprint;
        let is_settled = self.offset >= HEAD_BYTES as u64 && !is_rewritten;
        let dialect = if is_settled { self.dialect } else { splittable(file) };
        let ended_mid_line = self.fingerprint.last().is_some_and(|&byte| byte != b'\n');
        if is_rewritten || ended_mid_line || dialect.is_none() || dialect != self.dialect {
            *self = Self { dialect, ..Self::default() };
        }
        self.seen = Some((file.len, file.modified));
        let Some(dialect) = dialect else { return vec![Unit { source, file: file.clone(), lines: None }] };
        let whole_lines = || File::open(&file.path).and_then(|open| last_line_end(&open, self.offset, file.len));
        let end = if finished { file.len } else { whole_lines().unwrap_or(self.offset) };
        self.fingerprint = bytes_before(file, end);
        Unit::split(source, std::mem::replace(&mut self.offset, end)..end, file.clone(), dialect, chunk_bytes).collect()
    }
}
