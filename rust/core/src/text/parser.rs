//! Walks over lines, and spends as little as it can on those that hold no record.

use memchr::{memchr2, memrchr};

use super::clock::{Clock, Stamp};
use super::cursor::{Cursor, value_of};
use super::envelope::{Envelope, Span};
use super::heads::{Head, Heads};
use super::record::Expecting;
use super::triggers::Hit;
use super::{CONTEXT_LINES, Dialect};
use crate::families::events::Readings;
use crate::families::patterns::Pattern;
use crate::families::{Family, RankLimit, TRIGGERS, barriers, iterations, timers};
use crate::tables::{Origin, Rows, Summary};

/// Turns cleaned lines into rows. It does no I/O.
pub struct Parser {
    pub rows: Rows,
    pub(super) dialect: Dialect,
    pub(super) patterns: Vec<Pattern>,
    pub(super) heads: Heads,
    pub(super) readings: Readings,
    pub(super) expecting: Expecting,
    pub(super) place: Place,
    recognised: u64,
    #[cfg(test)]
    pub claims: Vec<Family>,
}

/// Where in its file the parser is.
#[derive(Default)]
pub(super) struct Place {
    /// The number of the current line.
    pub line: i32,
    pub clock: Clock,
    pub ranks: RankLimit,
    pub invalid_lines: u64,
    /// The end of the text that was fed before.
    earlier: Vec<u8>,
}

impl Place {
    /// The last record before `start` that is not blank, if it is near.
    pub fn previous<'a>(&'a self, block: &'a [u8], start: usize) -> &'a [u8] {
        const REACH: usize = 256;
        let mut newlines = 0;
        for text in [&block[..start], &self.earlier[..]] {
            let kept = text.trim_ascii_end();
            newlines += text[kept.len()..].iter().filter(|&&byte| byte == b'\n').count();
            if !kept.is_empty() && newlines < CONTEXT_LINES / 2 {
                let kept = &kept[kept.len().saturating_sub(REACH)..];
                return &kept[memchr::memrchr2(b'\n', b'\r', kept).map_or(0, |end| end + 1)..];
            }
        }
        &[]
    }

    #[inline(always)]
    pub fn rank(&mut self, record: &[u8], span: &Span) -> Option<i32> {
        self.ranks.admit(value_of(&record[span.clone()?]))
    }

    /// The origin of the record at `start`, whose family takes a stated rank as global.
    #[inline(always)]
    pub fn origin<'a>(&mut self, block: &'a [u8], start: usize, envelope: &Envelope) -> Origin<'a> {
        let record = &block[start..];
        Origin {
            line: Some(self.line),
            time: match &envelope.stamp {
                Some(stamp) => self.clock.read(record, stamp),
                None => self.pasted_time(block, start),
            },
            rank: self
                .rank(record, if envelope.stated_rank.is_some() { &envelope.stated_rank } else { &envelope.rank }),
            host: envelope.host.clone().map(|host| &record[host]),
        }
    }

    /// A paste of a W&B page has each time on a line of its own, above its message.
    fn pasted_time(&mut self, block: &[u8], start: usize) -> Option<i64> {
        if matches!(block[..start].trim_ascii_end(), [.., before, _, _] if *before != b':') {
            return None;
        }
        let line: [u8; 19] = self.previous(block, start).trim_ascii_start().try_into().ok()?;
        self.clock.read(&line, &Stamp::at(&line, 0)?)
    }
}

/// Parses a record of one of the families that fill whole logs, from its trigger on. Returns how much that was.
#[inline(always)]
pub(super) fn dense(
    text: &[u8],
    family: Family,
    origin: &Origin,
    rows: &mut Rows,
    ranks: &mut RankLimit,
) -> Option<usize> {
    let mut cursor = Cursor::new(text);
    match family {
        Family::Timers => timers::parse(&mut cursor, origin, &mut rows.timers),
        Family::Barriers => barriers::parse(&mut cursor, origin, &mut rows.barriers, ranks),
        _ => iterations::parse(&mut cursor, origin, &mut rows.metrics),
    }?;
    Some(text.len() - cursor.rest.len())
}

impl Parser {
    pub fn new(patterns: Vec<Pattern>) -> Self {
        Self {
            rows: Rows::default(),
            dialect: Dialect::default(),
            patterns,
            heads: Heads::default(),
            readings: Readings::default(),
            expecting: Expecting::Nothing,
            place: Place { line: 1, ..Place::default() },
            recognised: 0,
            #[cfg(test)]
            claims: Vec::new(),
        }
    }

    /// Starts on another stretch of text. `context` is what precedes it in its file, and gives no rows.
    pub fn start(&mut self, dialect: Dialect, context: &[u8]) {
        if dialect != self.dialect {
            (self.dialect, self.heads) = (dialect, Heads::default());
        }
        self.expecting = Expecting::Nothing;
        self.place = Place { line: 1, ..Place::default() };
        if !context.is_empty() {
            self.feed(context);
            self.rows.take();
            self.tally();
        }
    }

    /// Sums up the lines since the last tally. The next line is line 1 again.
    pub fn tally(&mut self) -> Summary {
        let lines = std::mem::replace(&mut self.place.line, 1) - 1;
        self.expecting.rebase(lines);
        let clock = std::mem::take(&mut self.place.clock);
        Summary {
            lines: lines as u64,
            recognised: std::mem::take(&mut self.recognised),
            invalid_lines: std::mem::take(&mut self.place.invalid_lines),
            huge_ranks: std::mem::take(&mut self.place.ranks.exceeded),
            first_dated: clock.first_dated,
            has_yearless: clock.has_yearless,
            ..Summary::default()
        }
    }

    /// Like `feed`, for a file's last line if its newline had to be supplied.
    pub fn feed_unfinished(&mut self, line: &[u8]) {
        let line = &line[..line.len() - 1];
        let len = super::torn::whole_part(line, self.place.previous(b"", 0));
        self.feed(&[&line[..len], b"\n"].concat());
    }

    /// `block` is whole lines, each with its newline.
    pub fn feed(&mut self, block: &[u8]) {
        let is_log = matches!(self.dialect, Dialect::Log | Dialect::TeeNamedRank) && self.patterns.is_empty();
        let mut start = 0;
        while start < block.len() {
            let mut parsed = None;
            if is_log && matches!(self.expecting, Expecting::Nothing) {
                (start, parsed) = self.skim(block, start);
                if start == block.len() {
                    break;
                }
            }
            let before = self.rows.len();
            let end = self.line(block, start, parsed);
            self.recognised += u64::from(parsed.is_some() || self.rows.len() > before);
            self.place.line += 1;
            start = end + 1;
        }
        if !block.trim_ascii_end().is_empty() {
            self.place.earlier.clear();
        }
        self.place.earlier.extend_from_slice(&block[block.len().saturating_sub(1024)..]);
        self.place.earlier.drain(..self.place.earlier.len().saturating_sub(1024));
    }

    /// Passes over chatter and parses lines with a known head, up to the first line that needs more. Returns its start,
    /// and how much of it has been parsed.
    fn skim(&mut self, block: &[u8], mut start: usize) -> (usize, Option<usize>) {
        let triggers = &*TRIGGERS;
        while start < block.len() {
            let head = match self.heads.predicted(&block[start..]) {
                Some(head) => head,
                None => {
                    let rest = &block[start..];
                    let sign = triggers.first_sign(rest);
                    let (chatter, head) = match self.heads.predicted_around(rest, sign) {
                        Some((chatter, head)) => (chatter, Some(head)),
                        None => {
                            let hit = triggers.find_from(rest, sign, Some);
                            let line_start = |hit: Hit<_>| memrchr(b'\n', &rest[..hit.start]).map_or(0, |end| end + 1);
                            let chatter = hit.map_or(rest.len(), line_start);
                            (
                                chatter,
                                hit.and_then(|hit| {
                                    self.heads.known(&rest[chatter..], hit.start - chatter, hit.target.0)
                                }),
                            )
                        }
                    };
                    self.place.line += bytecount::count(&rest[..chatter], b'\n') as i32;
                    start += chatter;
                    let Some(head) = head else { break };
                    head
                }
            };
            let Head { trigger, family, envelope, .. } = head;
            let origin = self.place.origin(block, start, envelope);
            let Some(len) = dense(&block[start + trigger..], *family, &origin, &mut self.rows, &mut self.place.ranks)
            else {
                break;
            };
            let len = trigger + len;
            start += match block[start + len..] {
                [b'\n', ..] => len + 1,
                [b'\r', b'\n', ..] => len + 2,
                _ => return (start, Some(len)),
            };
            self.place.line += 1;
            self.recognised += 1;
        }
        (start, None)
    }

    /// Parses each record of the line at `start`, of which `parsed` bytes are done. Returns the line's end.
    fn line(&mut self, block: &[u8], start: usize, parsed: Option<usize>) -> usize {
        let mut line = super::record::Line { block, start, launcher: None };
        let mut at = start + parsed.unwrap_or(0);
        loop {
            let end = at + memchr2(b'\n', b'\r', &block[at..]).expect("every line ends in a newline");
            if end > at {
                self.records(&mut line, at, end);
            }
            if block[end] == b'\n' {
                return end;
            }
            at = end + 1;
        }
    }
}
