//! The general path: finds each record in a stretch of a line, offers it to its family, and keeps the little state that
//! records of several lines need.

use super::cursor::value_of;
use super::envelope::{Envelope, peel};
use super::parser::Place;
use super::triggers::Hit;
use super::{CONTEXT_LINES, Dialect, Parser};
use crate::families::events::{self, Process};
use crate::families::{
    Family, TRIGGERS, Target, arguments, barriers, iterations, progress, requirements, stragglers, timer_blocks,
};
use crate::json;
use crate::tables::Origin;

/// No envelope is longer.
const LONGEST_HEAD: usize = 256;

/// What the next line may continue, though it holds no trigger.
pub enum Expecting {
    Nothing,
    Argument { lines_left: usize },
    RankTimer { name: Vec<u8> },
    Exception { class: Vec<u8>, lines_left: usize },
    WrappedBarrier(Box<Wrapped>),
}

pub struct Wrapped {
    squeezed: Vec<u8>,
    origin: Origin<'static>,
    host: Option<Vec<u8>>,
    lines_left: usize,
}

impl Expecting {
    pub fn rebase(&mut self, lines: i32) {
        if let Self::WrappedBarrier(wrapped) = self {
            wrapped.origin.line = wrapped.origin.line.map(|line| line - lines);
        }
    }
}

pub struct Line<'a> {
    pub block: &'a [u8],
    pub start: usize,
    /// The envelope at the start of the line, once a later record in it has asked.
    pub launcher: Option<Envelope>,
}

/// A record, without its line ending.
struct Record<'a> {
    start: usize,
    text: &'a [u8],
}

impl Parser {
    /// Parses `start..end` of a line. It holds no line ending, and one follows it.
    pub(super) fn records(&mut self, line: &mut Line, mut start: usize, end: usize) {
        let whole = Record { start, text: &line.block[start..end] };
        let is_done = match self.dialect {
            Dialect::Requirements => requirements::parse(whole.text, self.place.line, &mut self.rows.facts).is_some(),
            Dialect::JsonLines if whole.text.trim_ascii_start().starts_with(b"{") => {
                let parsed =
                    json::parse_line(whole.text, self.place.line, &mut self.rows.metrics, &mut self.place.ranks);
                self.place.invalid_lines += u64::from(parsed.is_err());
                true
            }
            _ => false,
        };
        if is_done {
            return;
        }
        // The families that have had their turn, or must not have one.
        let mut tried = match self.continuation(line, &whole) {
            Some(()) => !GLUED_TO_ANYTHING,
            None if self.user_patterns(line, &whole) => NUMBERS,
            None => 0,
        };
        while start < end {
            let record = Record { start, text: &line.block[start..end] };
            let mut tries = 0;
            let parsed = TRIGGERS.find(&line.block[start..=end], |hit| {
                tries += 1;
                if tries > 64 {
                    Some(record.text.len())
                } else {
                    self.offer(line, &record, hit, &mut tried, tries == 1)
                }
            });
            start += parsed.unwrap_or(record.text.len());
        }
    }

    fn peel(&self, text: &[u8], len: usize) -> Envelope {
        peel(&text[..len.min(text.len())], self.dialect == Dialect::TeeNamedRank)
    }

    /// A launcher labels a line once, so a record behind a carriage return or another record shares that label.
    fn origin<'a>(&mut self, line: &mut Line<'a>, record: &Record, envelope: &Envelope) -> (Origin<'a>, Process) {
        let mut origin = self.place.origin(line.block, record.start, envelope);
        let first = &line.block[line.start..];
        let inherited = (record.start > line.start).then(|| {
            let len = memchr::memchr2(b'\n', b'\r', &first[..first.len().min(LONGEST_HEAD)]).unwrap_or(LONGEST_HEAD);
            &*line.launcher.get_or_insert_with(|| self.peel(first, len.min(record.start - line.start)))
        });
        origin.host = origin.host.or_else(|| Some(&first[inherited?.host.clone()?]));
        let process = Process {
            task: self.place.rank(record.text, &envelope.task).or_else(|| self.place.rank(first, &inherited?.task)),
            local_rank: self
                .place
                .rank(record.text, &envelope.local_rank)
                .or_else(|| self.place.rank(first, &inherited?.local_rank)),
            pid: envelope.pid.clone().map(|pid| value_of(&record.text[pid])),
        };
        (origin, process)
    }

    /// Offers a record to the family of one of its triggers. Returns how much of it that family took.
    fn offer(
        &mut self,
        line: &mut Line,
        record: &Record,
        hit: Hit<Target>,
        tried: &mut u32,
        is_first: bool,
    ) -> Option<usize> {
        let (family, text, trigger) = (hit.target.0, record.text, hit.start);
        if *tried & bit(family) != 0 {
            return None;
        }
        *tried |= bit(family) & WHOLE_RECORD;
        #[cfg(test)]
        let before = self.rows.len();
        let taken = match family {
            Family::Arguments => {
                arguments::parse(text, trigger, self.place.line, &mut self.rows.facts)?;
                self.expecting = Expecting::Argument { lines_left: CONTEXT_LINES / 2 };
                // A dump is full of words such as `timeout`, `error` and `loss`.
                *tried |= !GLUED_TO_ANYTHING;
                None
            }
            Family::RankTimer => {
                let name = timer_blocks::heading(self.place.previous(line.block, record.start))?.to_vec();
                self.expecting = Expecting::RankTimer { name };
                self.continuation(line, record).map(|()| text.len())
            }
            Family::Quotation => Some(text.len()),
            Family::Raise => {
                let class = events::unusual_class(&text[hit.end..])?.to_vec();
                self.expecting = Expecting::Exception { class, lines_left: CONTEXT_LINES - 2 };
                Some(text.len())
            }
            Family::Events => self.event(line, record, hit, tried),
            Family::Timers | Family::Barriers | Family::Iterations => self.dense(line, record, hit, is_first),
            // Where such a record ends is not known, and an error is often glued to a progress bar.
            _ => self.numbers(line, record, hit).inspect(|()| *tried |= NUMBERS).and(None),
        };
        #[cfg(test)]
        if self.rows.len() > before {
            self.claims.push(family);
        }
        taken
    }

    fn dense(&mut self, line: &mut Line, record: &Record, hit: Hit<Target>, is_first: bool) -> Option<usize> {
        let (family, envelope) = (hit.target.0, self.peel(record.text, hit.start));
        let (origin, _) = self.origin(line, record, &envelope);
        if let Some(len) = super::parser::dense(
            &line.block[record.start + hit.start..],
            family,
            &origin,
            &mut self.rows,
            &mut self.place.ranks,
        ) {
            if is_first && record.start == line.start {
                self.heads.remember(&record.text[..hit.end], hit.start, family, envelope);
            }
            return Some(hit.start + len);
        }
        (family == Family::Barriers).then_some(())?;
        let mut squeezed = Vec::new();
        barriers::squeeze(&record.text[hit.start..], &mut squeezed);
        if barriers::parse_squeezed(&squeezed, &origin, &mut self.rows.barriers, &mut self.place.ranks).is_some() {
            // Only a message that ends in a full stop can have another glued to it.
            let stop = memchr::memmem::find(&record.text[hit.start..], b"nodes.");
            return Some(stop.map_or(record.text.len(), |stop| hit.start + stop + 6));
        }
        let (host, origin) = (origin.host.map(<[u8]>::to_vec), Origin { host: None, ..origin });
        self.expecting =
            Expecting::WrappedBarrier(Box::new(Wrapped { squeezed, origin, host, lines_left: CONTEXT_LINES - 2 }));
        None
    }

    fn numbers(&mut self, line: &mut Line, record: &Record, hit: Hit<Target>) -> Option<()> {
        let envelope = self.peel(record.text, hit.start + 1);
        let (origin, _) = self.origin(line, record, &envelope);
        let (text, rows) = (record.text, &mut self.rows);
        match hit.target.0 {
            Family::TimerBlock => timer_blocks::parse(text, hit.start, &origin, &mut rows.timers),
            Family::Validation => iterations::parse_validation(text, hit.start, &origin, &mut rows.metrics),
            Family::Stragglers => {
                stragglers::parse(&text[hit.start..], &origin, &mut rows.metrics, &mut self.place.ranks)
            }
            _ => {
                let previous = || self.place.previous(line.block, record.start);
                progress::parse(&text[envelope.message..], previous, &origin, &mut rows.metrics)
            }
        }
    }

    /// Leaves the record to other families too, because a timer or barrier message may be part of it or glued to it.
    fn event(&mut self, line: &mut Line, record: &Record, hit: Hit<Target>, tried: &mut u32) -> Option<usize> {
        // In an event, `[Rank 3]` is mostly relative to a group. Signatures capture it where it helps.
        let envelope = Envelope { stated_rank: None, ..self.peel(record.text, hit.start) };
        let message = &line.block[record.start + envelope.message..=record.start + record.text.len()];
        let (origin, process) = self.origin(line, record, &envelope);
        let reading = self.readings.of(message);
        if let Some(meaning) = &reading.meaning {
            let Place { clock, ranks, .. } = &mut self.place;
            meaning.record(message, &origin, &process, &mut self.rows.events, clock, ranks);
            *tried |= if meaning.is_failure() { NUMBERS } else { 0 };
        }
        (!reading.has_more).then_some(record.text.len())
    }

    /// A pattern is tried on the whole record and then on its message, so `^` may mean the start of either.
    fn user_patterns(&mut self, line: &mut Line, record: &Record) -> bool {
        if self.patterns.is_empty() {
            return false;
        }
        let envelope = self.peel(record.text, LONGEST_HEAD);
        let texts = [record.text, &record.text[envelope.message..]].map(<[u8]>::trim_ascii_end);
        let mut is_claimed = false;
        for index in 0..self.patterns.len() {
            if let Some(text) = texts.into_iter().find(|text| self.patterns[index].matches(text)) {
                let (origin, _) = self.origin(line, record, &envelope);
                is_claimed |=
                    self.patterns[index].record(text, &origin, &mut self.rows.metrics, &mut self.place.ranks).is_some();
            }
        }
        is_claimed
    }

    /// Reads the record as the next line of what is expected.
    fn continuation(&mut self, line: &mut Line, record: &Record) -> Option<()> {
        let (text, number) = (record.text, self.place.line);
        match std::mem::replace(&mut self.expecting, Expecting::Nothing) {
            Expecting::Nothing => return None,
            Expecting::Argument { lines_left } => {
                let gap = arguments::gap(text, || self.peel(text, LONGEST_HEAD).message)?;
                let has_trigger = arguments::parse(text, gap, number, &mut self.rows.facts)?;
                let lines_left = if has_trigger { CONTEXT_LINES / 2 } else { lines_left - 1 };
                if lines_left > 0 {
                    self.expecting = Expecting::Argument { lines_left };
                }
            }
            Expecting::RankTimer { name } => {
                timer_blocks::parse_rank(text, &name, number, &mut self.rows.timers, &mut self.place.ranks)?;
                self.expecting = Expecting::RankTimer { name };
            }
            Expecting::Exception { class, lines_left } => {
                let envelope =
                    Envelope { stated_rank: None, ..self.peel(text, memchr::memmem::find(text, &class).unwrap_or(0)) };
                let message = text[envelope.message..].trim_ascii_end();
                let Some(meaning) = events::raised(message, &class) else {
                    if lines_left > 1 {
                        self.expecting = Expecting::Exception { class, lines_left: lines_left - 1 };
                    }
                    return None;
                };
                let (origin, process) = self.origin(line, record, &envelope);
                let Place { clock, ranks, .. } = &mut self.place;
                meaning.record(message, &origin, &process, &mut self.rows.events, clock, ranks);
                #[cfg(test)]
                self.claims.push(Family::Raise);
            }
            Expecting::WrappedBarrier(mut wrapped) => {
                let message = &text[self.peel(text, LONGEST_HEAD).message..];
                barriers::squeeze(message, &mut wrapped.squeezed);
                let origin = Origin { host: wrapped.host.as_deref(), ..wrapped.origin };
                if barriers::parse_squeezed(&wrapped.squeezed, &origin, &mut self.rows.barriers, &mut self.place.ranks)
                    .is_none()
                {
                    wrapped.lines_left -= 1;
                    // A line with a trigger is a record of its own, and the skimmer may take it.
                    if wrapped.lines_left > 0
                        && TRIGGERS.find(text, |hit| (hit.target.0 != Family::Events).then_some(())).is_none()
                    {
                        self.expecting = Expecting::WrappedBarrier(wrapped);
                    }
                    return None;
                }
                #[cfg(test)]
                self.claims.push(Family::Barriers);
            }
        }
        Some(())
    }
}

const fn bit(family: Family) -> u32 {
    1 << family as u32
}

const NUMBERS: u32 = bit(Family::Progress) | bit(Family::Iterations) | bit(Family::Validation);
const GLUED_TO_ANYTHING: u32 = bit(Family::Timers) | bit(Family::Barriers);
/// These get one try, however many of their triggers a record holds.
const WHOLE_RECORD: u32 =
    bit(Family::Progress) | bit(Family::Validation) | bit(Family::Events) | bit(Family::Stragglers);
