//! The tables, each defined once. docs/tables.md says what the columns mean.

mod columns;
mod sources;
mod store;

use std::ops::Range;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::Buffer;
pub use columns::Labels;
use columns::{Choice, Choices, Column, Float64, Int32, Int64, Sources, Texts, Time};
pub use sources::{Status, Summary};
pub use store::{Batches, Store};

/// What the store needs of any table.
pub trait Table: Default {
    fn len(&self) -> usize;
    fn take(&mut self) -> Self;
    fn recode(&mut self, owner: &mut Self);
    fn append(&mut self, other: Self);
    fn set_source(&mut self, source: i32);
    fn shift_lines(&mut self, by: i32);
    fn finish(self, zeros: &Buffer, paths: &ArrayRef, owner: &mut Self) -> RecordBatch;
}

/// A table whose rows carry a time.
pub trait Stamped: Table {
    /// Changes each time, given the index of its file.
    fn update_times(&mut self, change: impl Fn(usize, i64) -> i64);
}

/// Where and when a record was written, and by whom.
#[derive(Default, Clone, Copy)]
pub struct Origin<'a> {
    pub line: Option<i32>,
    pub time: Option<i64>,
    pub rank: Option<i32>,
    pub host: Option<&'a [u8]>,
}

macro_rules! table {
    ($table:ident { $($column:ident: $kind:ty),* $(,)? }) => {
        #[derive(Default, Clone)]
        pub struct $table {
            /// The rows that are complete.
            pub len: usize,
            source: Sources,
            line: Int32,
            $(pub $column: $kind),*
        }

        impl Table for $table {
            fn len(&self) -> usize {
                self.len
            }

            fn take(&mut self) -> Self {
                let len = std::mem::take(&mut self.len);
                Self { len, source: Sources::default(), line: self.line.take(), $($column: self.$column.take()),* }
            }

            fn recode(&mut self, owner: &mut Self) {
                $(self.$column.recode(&mut owner.$column);)*
            }

            fn append(&mut self, other: Self) {
                self.source.0.append(self.len, other.source.0);
                self.line.append(self.len, other.line);
                $(self.$column.append(self.len, other.$column);)*
                self.len += other.len;
            }

            fn set_source(&mut self, source: i32) {
                self.source = Sources::default();
                self.source.0.fill(0..self.len, Some(source));
            }

            fn shift_lines(&mut self, by: i32) {
                if by != 0 {
                    self.line.update(|_, line| line.wrapping_add(by));
                }
            }

            fn finish(self, zeros: &Buffer, paths: &ArrayRef, owner: &mut Self) -> RecordBatch {
                let columns = [
                    ("source", self.source.finish(self.len, zeros, paths), true),
                    ("line", self.line.finish(self.len, zeros, &mut owner.line), true),
                    $((stringify!($column), self.$column.finish(self.len, zeros, &mut owner.$column), true)),*
                ];
                RecordBatch::try_from_iter_with_nullable(columns).expect("every column is padded to the same length")
            }
        }
    };
    (stamped $table:ident { $($columns:tt)* }) => {
        table!($table { time: Time, rank: Int32, host: Labels, $($columns)* });

        impl $table {
            /// Completes the next `count` rows, whose own columns have been filled.
            #[inline(always)]
            #[allow(dead_code, reason = "some tables get one row at a time")]
            pub fn commit(&mut self, count: usize, origin: &Origin) -> Range<usize> {
                let rows = self.len..self.len + count;
                self.line.fill(rows.clone(), origin.line);
                self.time.fill(rows.clone(), origin.time);
                self.rank.fill(rows.clone(), origin.rank);
                self.host.fill(rows.clone(), origin.host);
                self.len = rows.end;
                rows
            }

            /// Adds one row, whose own columns are filled next.
            #[inline(always)]
            pub fn commit_one(&mut self, origin: &Origin) -> usize {
                self.line.set(self.len, origin.line);
                self.time.set(self.len, origin.time);
                self.rank.set(self.len, origin.rank);
                self.host.set(self.len, origin.host);
                self.len += 1;
                self.len - 1
            }
        }

        impl Stamped for $table {
            fn update_times(&mut self, change: impl Fn(usize, i64) -> i64) {
                let sources = self.source.0.values();
                self.time.update(|row, time| change(sources[row] as usize, time));
            }
        }
    };
}

macro_rules! choice {
    ($choice:ident { $($variant:ident = $name:literal),* $(,)? }) => {
        #[derive(Clone, Copy, PartialEq, Eq, Debug)]
        pub enum $choice { $($variant),* }

        impl Choice for $choice {
            const NAMES: &[&str] = &[$($name),*];
        }
    };
}

choice!(Stat { Min = "min", Max = "max" });
choice!(Phase { Added = "added", Completed = "completed", Waiting = "waiting", TimedOut = "timed_out" });
choice!(Role {
    Cause = "cause",
    Spreading = "spreading",
    Symptom = "symptom",
    Echo = "echo",
    External = "external",
    Report = "report",
    Context = "context",
});

table!(stamped Timers { step: Int64, name: Labels, ms: Float64, stat: Choices<Stat> });
table!(stamped Barriers { key: Int32, phase: Choices<Phase>, world_size: Int32, arrived: Int32 });
table!(stamped Metrics { step: Int64, name: Labels, value: Float64, entry: Int32 });
table!(stamped Events {
    kind: Labels,
    role: Choices<Role>,
    text: Labels,
    exception: Labels,
    indent: Int32,
    task: Int32,
    local_rank: Int32,
    writer_pid: Int64,
    pid: Int64,
    code: Int64,
    step: Int64,
    world_size: Int32,
    group: Labels,
    group_rank: Int32,
    op: Labels,
    seq: Int64,
    numel: Int64,
    enqueued: Int64,
    waited_ms: Int64,
    target: Labels,
    members: Labels,
});
table!(Facts { key: Texts, value: Texts });

impl Metrics {
    /// Starts a row. `commit_step` completes it.
    #[inline]
    pub fn push(&mut self, name: &[u8], value: f64) {
        let code = self.name.code(name);
        self.name.codes.push(code);
        self.value.push(value);
    }

    /// Completes every row that was started.
    #[inline]
    pub fn commit_step(&mut self, step: Option<i64>, origin: &Origin) -> Range<usize> {
        let count = self.value.values().len() - self.len;
        if count == 0 {
            return self.len..self.len;
        }
        let rows = self.commit(count, origin);
        self.step.fill(rows.clone(), step.filter(|&step| step <= crate::limits::STEPS));
        rows
    }

    /// Drops every row that was started.
    pub fn abandon(&mut self) {
        self.name.codes.truncate(self.len);
        self.value.truncate(self.len);
    }
}

impl Facts {
    pub fn push(&mut self, line: Option<i32>, key: &[u8], value: &[u8]) {
        self.line.set(self.len, line);
        self.key.push(key);
        self.value.push(value);
        self.len += 1;
    }
}

/// Runs the block once for each table, with every name bound to that table of the given collection.
macro_rules! each_table {
    ($($name:ident in $owner:expr),+ => $body:expr) => {{
        { $(let $name = &mut $owner.timers;)+ $body; }
        { $(let $name = &mut $owner.barriers;)+ $body; }
        { $(let $name = &mut $owner.metrics;)+ $body; }
        { $(let $name = &mut $owner.events;)+ $body; }
        { $(let $name = &mut $owner.facts;)+ $body; }
    }};
}
pub(crate) use each_table;

/// The rows of one stretch of input.
#[derive(Default, Clone)]
pub struct Rows {
    pub timers: Timers,
    pub barriers: Barriers,
    pub metrics: Metrics,
    pub events: Events,
    pub facts: Facts,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.timers.len + self.barriers.len + self.metrics.len + self.events.len + self.facts.len
    }

    pub fn take(&mut self) -> Self {
        let mut taken = Self::default();
        each_table!(from in self, to in taken => *to = from.take());
        taken
    }

    pub fn set_source(&mut self, source: usize) {
        each_table!(table in self => table.set_source(source as i32));
    }

    pub fn shift_lines(&mut self, by: i32) {
        each_table!(table in self => table.shift_lines(by));
    }

    pub fn append(&mut self, mut other: Self) {
        each_table!(to in self, from in other => {
            from.recode(to);
            to.append(std::mem::take(from));
        });
    }
}
