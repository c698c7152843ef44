//! Failures, launcher and scheduler messages, checkpoints and the like. `signatures` holds what is known of them, and
//! this file applies it.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use foldhash::HashMap;
use regex::bytes::Regex;

use super::RankLimit;
use super::signatures::{SIGNATURES, Signature};
use crate::limits::TEXT_BYTES;
use crate::tables::{Events, Origin, Role};
use crate::text::clock::{Clock, Stamp};
use crate::text::cursor::Cursor;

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
type Fields = Vec<(&'static str, Range<usize>)>;

/// What a message means, whoever printed it.
pub struct Meaning {
    signature: &'static Signature,
    exception: Option<Range<usize>>,
    /// One row of `events` each.
    matches: Vec<Fields>,
    text: Range<usize>,
}

/// Ranks repeat each other's messages, so each distinct one is worked out once.
#[derive(Default)]
pub struct Meanings(HashMap<Box<[u8]>, Option<Meaning>>);

impl Meanings {
    /// `triggers` finds the signatures whose triggers are in the message, with where they are.
    pub fn of(&mut self, message: &[u8], triggers: impl FnOnce() -> Vec<(usize, usize)>) -> Option<&Meaning> {
        if !self.0.contains_key(message) {
            if self.0.len() >= 4096 || message.len() > 8 * TEXT_BYTES {
                self.0.retain(|known, _| known.len() <= 8 * TEXT_BYTES && message.len() > 8 * TEXT_BYTES);
            }
            self.0.insert(message.into(), meaning(message, triggers()));
        }
        self.0[message].as_ref()
    }
}

fn meaning(message: &[u8], mut candidates: Vec<(usize, usize)>) -> Option<Meaning> {
    let exception = exception_class(message);
    candidates.sort_unstable();
    candidates.dedup_by_key(|(row, _)| *row);
    candidates.into_iter().find_map(|(row, trigger)| {
        let signature = &SIGNATURES[row];
        let matches = match signature.pattern {
            [] if signature.kind == "python-exception" => exception.as_ref().map(|_| vec![Fields::new()])?,
            [] => vec![Fields::new()],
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

fn fields(regex: &'static Regex, message: &[u8]) -> Vec<Fields> {
    let names = || regex.capture_names().flatten();
    let wanted = if names().any(|name| name == "members") { usize::MAX } else { 1 };
    let matches = regex.captures_iter(message).take(wanted);
    matches.map(|found| names().filter_map(|name| Some((name, found.name(name)?.range()))).collect()).collect()
}

/// The class in a line that reads `package.SomeError: ...`, as the last line of a traceback does.
fn exception_class(message: &[u8]) -> Option<Range<usize>> {
    let mut cursor = Cursor::new(message);
    let indent = cursor.spaces();
    let path = cursor.take_while(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'.');
    let start = memchr::memrchr(b'.', path).map_or(0, |dot| dot + 1);
    let is_class =
        [b"Error".as_slice(), b"Exception", b"Interrupt"].iter().any(|end| path.ends_with(end)) && path != b"Error";
    let ends = cursor.rest.is_empty() || cursor.peek() == b':';
    (is_class && ends && path[start].is_ascii_uppercase()).then_some(indent + start..indent + path.len())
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
            let text = |wanted| fields.iter().find(|(name, _)| *name == wanted).map(|(_, span)| &message[span.clone()]);
            let number = |name| Cursor::new(text(name)?).float().map(|value| value as i64);
            let mut rank = |name| ranks.admit(number(name)?);
            let own_time = || text("time").and_then(|time| clock.read(time, &Stamp::at(time, 0)?));
            let host = text("host").or(origin.host);
            let row = events.commit_one(&Origin {
                time: origin.time.or_else(own_time),
                rank: rank("rank").or(origin.rank),
                host,
                ..*origin
            });
            events.kind.set(row, Some(self.signature.kind.as_bytes()));
            events.role.0.push(role as i8);
            events.text.set(row, Some(message[self.text.clone()].trim_ascii()));
            events.exception.set(row, self.exception.clone().map(|class| &message[class]));
            events.indent.push(Cursor::new(message).spaces() as i32);
            events.task.set(row, process.task);
            events.local_rank.set(row, rank("local_rank").or(process.local_rank));
            events.writer_pid.set(row, process.pid);
            events.world_size.set(row, rank("world_size"));
            events.group_rank.set(row, rank("group_rank"));
            events.code.set(row, number("code").or_else(|| signal_code(text("signal")?)));
            events.waited_ms.set(row, number("waited_ms").or_else(|| Some(number("waited_s")?.saturating_mul(1000))));
            events.pid.set(row, number("pid"));
            events.step.set(row, number("step"));
            events.seq.set(row, number("seq"));
            events.numel.set(row, number("numel"));
            events.enqueued.set(row, number("enqueued"));
            events.group.set(row, text("group"));
            events.op.set(row, text("op"));
            events.target.set(row, text("target"));
            events.members.set(row, text("members"));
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
        let message = signature.example.as_bytes();
        let found = meaning(message, crate::text::event_triggers(format!("{}\n", signature.example).as_bytes()));
        assert_eq!(found.map(|meaning| meaning.signature.example), Some(signature.example));
    }
}
