//! Failures, launcher and scheduler messages, checkpoints and the like. `signatures` holds what is known of them, and
//! this file applies it.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use indexmap::IndexMap;
use regex::bytes::{Captures, Regex};

use super::signatures::{SIGNATURES, Signature};
use super::{Family, RankLimit, TRIGGERS};
use crate::limits::TEXT_BYTES;
use crate::tables::{Events, Origin, Role};
use crate::text::clock::{Clock, Stamp};
use crate::text::cursor::Cursor;

/// An exception whose name does not show what it is, is known by the `raise` line above it.
pub const RAISE_TRIGGERS: &[&str] = &["   raise "];

#[cfg(test)]
pub const RAISE_EXAMPLES: &[super::Example] = &[
    ("    raise shards.BadShard(path)\n    ^^^^^^^^^^^\ndata.shards.BadShard: part-7", 1),
    ("    raise BadShard(path)\nAnother: thing", 0),
];

/// Each pattern is compiled when a log first needs it.
static REGEXES: [OnceLock<Regex>; SIGNATURES.len()] = [const { OnceLock::new() }; SIGNATURES.len()];

/// Source code, as tracebacks, warnings and saved scripts show it, is full of messages that nobody printed.
static CODE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r##"(?-u)^\s*(f?["'#]|raise |echo |\+ |File ")|[(=]f?["']"##).expect("a valid pattern")
});

fn regex(row: usize) -> &'static Regex {
    REGEXES[row]
        .get_or_init(|| Regex::new(&format!("(?-u){}", SIGNATURES[row].pattern.concat())).expect("a valid pattern"))
}

/// The named groups of one match.
#[derive(Default)]
struct Fields {
    numbers: [Option<i64>; NUMBERS.len()],
    texts: [Option<Range<usize>>; TEXTS.len()],
}

const NUMBERS: [&str; 12] = [
    "rank",
    "local_rank",
    "world_size",
    "group_rank",
    "code",
    "waited_ms",
    "waited_s",
    "pid",
    "step",
    "seq",
    "numel",
    "enqueued",
];
const TEXTS: [&str; 7] = ["time", "host", "signal", "group", "op", "target", "members"];

/// What a message means, whoever printed it.
pub struct Meaning {
    signature: &'static Signature,
    exception: Option<Range<usize>>,
    /// One row of `events` each.
    matches: Vec<Fields>,
    text: Range<usize>,
}

/// What was found in a message.
pub struct Reading {
    pub meaning: Option<Meaning>,
    /// Whether it also holds a trigger of another family.
    pub has_more: bool,
}

/// Ranks repeat each other's messages, so each distinct one is worked out once.
#[derive(Default)]
pub struct Readings {
    known: IndexMap<Box<[u8]>, Reading, foldhash::fast::RandomState>,
    bytes: usize,
}

impl Readings {
    /// `line` is the message with its line ending, which some triggers include.
    pub fn of(&mut self, line: &[u8]) -> &Reading {
        const MOST_BYTES: usize = 4 << 20;
        let index = self.known.get_index_of(line).unwrap_or_else(|| {
            if self.bytes > MOST_BYTES {
                *self = Self::default();
            }
            self.bytes += line.len() + size_of::<Fields>();
            self.known.insert_full(line.into(), read(line)).0
        });
        &self.known[index]
    }
}

fn read(line: &[u8]) -> Reading {
    let (mut candidates, mut has_more) = (Vec::new(), false);
    TRIGGERS.find(line, |hit| {
        match hit.target {
            (Family::Events, row) => candidates.push((row, hit.start)),
            _ => has_more = true,
        }
        None::<()>
    });
    let message = line.trim_ascii_end();
    let exception = class_at_start(message).filter(|class| is_named_as_exception(&message[class.clone()]));
    Reading { meaning: meaning(message, exception, candidates), has_more }
}

/// The class in `raise Class(...)`, if its own line will hold no trigger.
pub fn unusual_class(raise: &[u8]) -> Option<&[u8]> {
    let path = Cursor::new(raise).take_while(is_path_byte);
    let class = &raise[class_at_start(path)?];
    (!is_named_as_exception(class)).then_some(class)
}

/// The meaning of a traceback's last line, if it names `class`.
pub fn raised(message: &[u8], class: &[u8]) -> Option<Meaning> {
    let exception = class_at_start(message).filter(|found| message[found.clone()] == *class)?;
    let any_exception = SIGNATURES.iter().rposition(|signature| signature.kind == "python-exception")?;
    meaning(message, Some(exception), vec![(any_exception, 0)])
}

fn meaning(message: &[u8], exception: Option<Range<usize>>, mut candidates: Vec<(usize, usize)>) -> Option<Meaning> {
    candidates.sort_unstable();
    candidates.dedup_by_key(|(row, _)| *row);
    candidates.into_iter().find_map(|(row, trigger)| {
        let signature = &SIGNATURES[row];
        let matches = match signature.pattern {
            [] if signature.kind == "python-exception" => exception.as_ref().map(|_| vec![Fields::default()])?,
            [] => vec![Fields::default()],
            _ => fields(regex(row), message),
        };
        if matches.is_empty() || exception.is_none() && CODE.is_match(&message[..trigger]) {
            return None;
        }
        // A launcher puts its whole command line in front of the exit code.
        let start = if trigger > TEXT_BYTES / 4 && exception.is_none() { trigger } else { 0 };
        Some(Meaning {
            signature,
            exception: exception.clone(),
            matches,
            text: start..message.len().min(start + TEXT_BYTES),
        })
    })
}

fn fields(regex: &Regex, message: &[u8]) -> Vec<Fields> {
    let wanted = if regex.capture_names().any(|name| name == Some("members")) { usize::MAX } else { 1 };
    let read = |found: Captures| Fields {
        numbers: NUMBERS.map(|name| Cursor::new(found.name(name)?.as_bytes()).float().map(|value| value as i64)),
        texts: TEXTS.map(|name| found.name(name).map(|group| group.range())),
    };
    regex.captures_iter(message).take(wanted).map(read).collect()
}

fn is_path_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_.<>".contains(&byte)
}

/// The class in a line that reads `package.Class: ...`, as the last line of a traceback does.
fn class_at_start(message: &[u8]) -> Option<Range<usize>> {
    let mut cursor = Cursor::new(message);
    let indent = cursor.spaces();
    let path = cursor.take_while(is_path_byte);
    let start = memchr::memrchr(b'.', path).map_or(0, |dot| dot + 1);
    let ends = cursor.rest.is_empty() || cursor.peek() == b':';
    (ends && path.get(start)?.is_ascii_uppercase()).then_some(indent + start..indent + path.len())
}

fn is_named_as_exception(class: &[u8]) -> bool {
    [b"Error".as_slice(), b"Exception", b"Interrupt"].iter().any(|end| class.ends_with(end)) && class != b"Error"
}

/// What an envelope says of a process, beyond its origin.
#[derive(Default)]
pub struct Process {
    pub task: Option<i32>,
    pub local_rank: Option<i32>,
    pub pid: Option<i64>,
}

impl Meaning {
    /// Whether numbers in the same message are part of an error, and not progress.
    pub fn is_failure(&self) -> bool {
        !matches!(self.signature.role, Some(Role::Context) | None)
    }

    pub fn record(
        &self,
        message: &[u8],
        origin: &Origin,
        process: &Process,
        events: &mut Events,
        clock: &mut Clock,
        ranks: &mut RankLimit,
    ) {
        let Some(role) = self.signature.role else { return };
        for fields in &self.matches {
            let [rank, local_rank, world_size, group_rank, code, waited_ms, waited_s, pid, step, seq, numel, enqueued] =
                fields.numbers;
            let [time, host, signal, group, op, target, members] =
                fields.texts.clone().map(|span| Some(&message[span?]));
            let [rank, local_rank, world_size, group_rank] =
                [rank, local_rank, world_size, group_rank].map(|rank| ranks.admit(rank?));
            let time = origin.time.or_else(|| clock.read(time?, &Stamp::at(time?, 0)?));
            let row =
                events.commit_one(&Origin { time, rank: rank.or(origin.rank), host: host.or(origin.host), ..*origin });
            events.kind.set(row, Some(self.signature.kind.as_bytes()));
            events.role.0.push(role as i8);
            events.text.set(row, Some(message[self.text.clone()].trim_ascii()));
            events.exception.set(row, self.exception.clone().map(|class| &message[class]));
            events.indent.push(Cursor::new(message).spaces() as i32);
            events.task.set(row, process.task);
            events.local_rank.set(row, local_rank.or(process.local_rank));
            events.writer_pid.set(row, process.pid);
            events.pid.set(row, pid);
            events.code.set(row, code.or_else(|| signal_code(signal?)));
            events.step.set(row, step);
            events.world_size.set(row, world_size);
            events.group.set(row, group);
            events.group_rank.set(row, group_rank);
            events.op.set(row, op);
            events.seq.set(row, seq);
            events.numel.set(row, numel);
            events.enqueued.set(row, enqueued);
            events.waited_ms.set(row, waited_ms.or_else(|| Some(waited_s?.saturating_mul(1000))));
            events.target.set(row, target);
            events.members.set(row, members);
        }
    }
}

/// The negative exit code of a process that died of a signal, from the signal's number, name or description.
fn signal_code(signal: &[u8]) -> Option<i64> {
    const SIGNALS: [(i64, &str, &str); 9] = [
        (1, "SIGHUP", "Hangup"),
        (2, "SIGINT", "Interrupt"),
        (4, "SIGILL", "Illegal"),
        (6, "SIGABRT", "Aborted"),
        (7, "SIGBUS", "Bus"),
        (8, "SIGFPE", "Floating"),
        (9, "SIGKILL", "Killed"),
        (11, "SIGSEGV", "Segmentation"),
        (15, "SIGTERM", "Terminated"),
    ];
    let named = || {
        SIGNALS
            .iter()
            .find(|(_, name, word)| signal == name.as_bytes() || signal == word.as_bytes())
            .map(|signal| signal.0)
    };
    Cursor::new(signal).uint().or_else(named).map(|number| -number)
}

#[test]
fn each_example_reaches_its_own_signature() {
    for signature in SIGNATURES {
        let found = read(format!("{}\n", signature.example).as_bytes()).meaning;
        assert_eq!(found.map(|meaning| meaning.signature.example), Some(signature.example));
    }
}
