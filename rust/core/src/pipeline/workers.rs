//! Threads that take units in turn. They belong to one read and end with it, so a forked child inherits no pool.

use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Instant;

use super::Options;
use super::unit::{Part, Unit};
use crate::text::Parser;

pub enum Next {
    Part(Box<Part>),
    Pending,
    Done,
}

/// Yields the parts of every unit, in the order of the units. Dropping it stops the threads.
pub struct Workers {
    /// Each unit has a channel of its own, and those come in order.
    units: Receiver<Receiver<Box<Part>>>,
    current: Option<Receiver<Box<Part>>>,
    threads: Vec<JoinHandle<()>>,
}

impl Workers {
    pub fn spawn(units: impl Iterator<Item = Unit> + Send + 'static, options: &Options) -> Self {
        let (units_ahead, parts_ahead) = if options.bounded { (2 * options.threads, 2) } else { (4096, 256) };
        let (announce, announced) = sync_channel(units_ahead);
        let queue = Arc::new(Mutex::new((units, announce)));
        let spawn = |_| {
            let (queue, patterns, chunk_bytes) = (queue.clone(), options.patterns.clone(), options.chunk_bytes);
            let take = move || {
                let (units, announce) = &mut *queue.lock().ok()?;
                let unit = units.next()?;
                let (send, receive) = sync_channel(if unit.lines.is_some() { 2 } else { parts_ahead });
                announce.send(receive).ok().map(|()| (unit, send))
            };
            std::thread::spawn(move || {
                let (mut parser, mut buffer) = (Parser::new(patterns), Vec::new());
                while let Some((unit, send)) = take() {
                    unit.parse(&mut parser, &mut buffer, chunk_bytes, &mut |part| send.send(Box::new(part)).is_ok());
                }
            })
        };
        Self { units: announced, current: None, threads: (0..options.threads.max(1)).map(spawn).collect() }
    }

    pub fn next(&mut self, deadline: Instant) -> Next {
        loop {
            let wait = deadline.saturating_duration_since(Instant::now());
            match &self.current {
                Some(parts) => match parts.recv_timeout(wait) {
                    Ok(part) => return Next::Part(part),
                    Err(RecvTimeoutError::Timeout) => return Next::Pending,
                    Err(RecvTimeoutError::Disconnected) => self.current = None,
                },
                None => match self.units.recv_timeout(wait) {
                    Ok(parts) => self.current = Some(parts),
                    Err(RecvTimeoutError::Timeout) => return Next::Pending,
                    Err(RecvTimeoutError::Disconnected) => {
                        // A thread that panicked left a unit half read, which must not look like success.
                        for thread in self.threads.drain(..) {
                            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                        }
                        return Next::Done;
                    }
                },
            }
        }
    }
}
