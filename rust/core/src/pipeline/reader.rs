//! Reads files once, in steps, so that the caller can show progress, stop, or take batches as they come.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::Options;
use super::unit::Unit;
use super::workers::{Next, Workers};
use crate::Error;
use crate::input::discover;
use crate::tables::{Batches, Store};

pub struct Reader {
    workers: Workers,
    store: Store,
    is_done: bool,
    pub total_bytes: u64,
    pub read_bytes: u64,
}

impl Reader {
    /// Parsing starts at once, in the background.
    pub fn new(paths: &[PathBuf], options: &Options) -> Result<Self, Error> {
        let files = discover(paths)?;
        let (store, total_bytes, chunk_bytes) =
            (Store::new(&files), files.iter().map(|file| file.len).sum::<u64>(), options.chunk_bytes);
        // Starting a thread costs more than parsing a small file.
        let threads = options.threads.min(files.len() + (total_bytes / chunk_bytes) as usize);
        let units = files.into_iter().enumerate().flat_map(move |(source, file)| Unit::all(source, file, chunk_bytes));
        let workers = Workers::spawn(units, &Options { threads, ..options.clone() });
        Ok(Self { workers, store, is_done: false, total_bytes, read_bytes: 0 })
    }

    /// Collects results until `max_rows` are held or `wait` is over. Returns whether more are to come.
    pub fn advance(&mut self, wait: Duration, max_rows: usize) -> bool {
        let deadline = Instant::now() + wait;
        while !self.is_done && self.store.held < max_rows && Instant::now() < deadline {
            match self.workers.next(deadline) {
                Next::Part(part) => {
                    self.read_bytes += part.summary.bytes;
                    self.store.push(part.source, part.rows, part.summary);
                }
                Next::Pending => break,
                Next::Done => self.is_done = true,
            }
        }
        !self.is_done
    }

    pub fn held_rows(&self) -> usize {
        self.store.held
    }

    pub fn flush(&mut self) -> Batches {
        self.store.flush(self.is_done)
    }
}
