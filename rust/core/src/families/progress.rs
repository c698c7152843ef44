//! Progress written as loose `name value` pairs: DeepSpeed, the Trainer's console, torchtitan and people's own scripts.

use crate::limits::NAME_BYTES;
use crate::tables::{Metrics, Origin};
use crate::text::cursor::{Cursor, letters_and, starts_like};

pub const TRIGGERS: &[&str] = &[
    "{ _/|,[}{lL}oss{ =:}{ #nNi-}",
    "{lL}oss: { #nN}",
    "loss{'\"}: ",
    "{lL}oss = ",
    ", skipped=",
    "SamplesPerSec=",
    "Virtual Memory: ",
];

#[cfg(test)]
pub const EXAMPLES: &[super::Example] = &[
    ("[Rank 0] step=40, skipped=2, lr=[3e-05, 3e-05], mom=[(0.9, 0.95), (0.9, 0.95)]", 2),
    (
        "epoch=0/micro_step=80/global_step=40, RunningAvgSamplesPerSec=96.5, CurrSamplesPerSec=97.25, MemAllocated=2.5GB",
        5,
    ),
    ("0/40, SamplesPerSec=96.5", 1),
    ("steps: 40 loss: 6.5000 iter time (s): 0.630 samples/sec: 812.500", 3),
    ("{'loss': 1.75, 'grad_norm': nan, 'learning_rate': 3e-05, 'note': None, 'epoch': 0.5}", 4),
    ("{'eval_loss': '1.75', 'eval_runtime': '2.5', 'epoch': '1'}", 3),
    (
        "[titan] 2031-03-02 10:00:01,250 - root - INFO - [31mstep: 40  [32mloss:  6.5  memory: 30.25GiB(38.10%)  tps: 7,250  mfu: N/A",
        3,
    ),
    ("2031-03-02 10:00:01,250 INFO tune: step 12/30 loss 2.1", 2),
    ("Epoch [1/5], Step [10/100], Loss: 0.75", 3),
    ("step 500: train loss 2.25, val loss 2.5", 2),
    ("CPU Virtual Memory:  used = 90.5 GB, percent = 18.0%", 2),
    ("  loss: partial", 0),
    ("scaling the loss 4 times", 0),
];

const LONGEST_LINE: usize = 8192;
const STEP_NAMES: [&str; 8] =
    ["step", "steps", "global_step", "current_steps", "iteration", "iter", "num_updates", "train/global_step"];
const EVALUATION_WORDS: [&str; 7] = ["val", "valid", "validate", "validation", "eval", "evaluation", "test"];
/// Words that belong to the name that follows them.
const QUALIFIERS: [&str; 10] = ["train", "training", "lm", "grad", "learning", "loss", "aux", "avg", "average", "best"];

static IN_WORD: [bool; 256] = letters_and(b"0123456789_/-.@");
static OPENS_NAME: [bool; 256] = letters_and(b"_'\"");

#[inline(always)]
fn is_any(word: &[u8], of: &[&str]) -> bool {
    of.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
}

pub fn is_step_name(name: &[u8]) -> bool {
    is_any(name, &STEP_NAMES)
}

pub fn as_step(value: f64) -> Option<i64> {
    (value >= 0.0 && value == value as i64 as f64).then_some(value as i64)
}

/// A float, or a whole number with thousands commas.
pub fn number(cursor: &mut Cursor) -> Option<f64> {
    let start = cursor.rest;
    let mut value = cursor.float()?;
    let written = &start[..start.len() - cursor.rest.len()];
    if cursor.peek() == b',' && written.len() <= 3 && written.iter().all(u8::is_ascii_digit) {
        while starts_like(cursor.rest, b",000") && !starts_like(cursor.rest, b",0000") {
            cursor.take(1);
            value = value * 1000.0 + cursor.float()?;
        }
    }
    Some(value)
}

struct Pairs<'a> {
    cursor: Cursor<'a>,
    /// A word such as `validate` that stood on its own.
    split: Option<&'a [u8]>,
}

impl<'a> Pairs<'a> {
    /// What follows a name, if it is a number and not a time of day.
    fn value(&mut self) -> Option<f64> {
        let mut cursor = self.cursor;
        let gap = cursor.take_while(|byte| matches!(byte, b' ' | b'\t' | b':' | b'='));
        let _ = cursor
            .eat(b"'")
            .or_else(|| cursor.eat(b"\""))
            .or_else(|| cursor.eat(b"["))
            .or_else(|| cursor.eat(b"tensor("));
        let value = number(&mut cursor).filter(|_| !gap.is_empty() && !starts_like(cursor.rest, b":00"))?;
        // `[32m` is a colour code that lost its escape byte.
        if matches!(cursor.peek(), b';' | b'm') && self.cursor.rest[gap.len()..].starts_with(b"[") {
            return None;
        }
        cursor.take_while(|byte| byte.is_ascii_alphabetic());
        self.cursor = cursor;
        Some(value)
    }

    fn quoted(&mut self) -> Option<&'a [u8]> {
        let mut cursor = self.cursor;
        let quote = cursor.take(1);
        let name = cursor.take_while(|byte| byte != quote[0]);
        cursor.eat(quote).filter(|()| cursor.peek() == b':')?;
        self.cursor = cursor;
        Some(name)
    }

    /// A word, with a qualifier in front of it or a unit behind it: `val loss`, `iter time (s)`.
    fn phrase(&mut self) -> &'a [u8] {
        let is_word = |byte: u8| IN_WORD[usize::from(byte)];
        let start = self.cursor.rest;
        let first = self.cursor.take_while(is_word);
        let mut longer = self.cursor;
        if longer.eat(b" ").is_some()
            && longer.peek().is_ascii_alphabetic()
            && Cursor::new(longer.rest).float().is_none()
        {
            let second = longer.take_while(is_word);
            let qualifies = is_any(first, &QUALIFIERS) || is_any(first, &EVALUATION_WORDS) || first == b"iter";
            if qualifies && !is_step_name(second) && !second.eq_ignore_ascii_case(b"epoch") {
                self.cursor = longer;
            }
        }
        let _ = self.cursor.eat(b" (s)").or_else(|| self.cursor.eat(b" (ms)"));
        &start[..start.len() - self.cursor.rest.len()]
    }

    fn next(&mut self) -> Option<(&'a [u8], f64)> {
        loop {
            let skipped = self.cursor.take_while(|byte| !OPENS_NAME[usize::from(byte)]);
            let name = match *self.cursor.rest.first()? {
                b'\'' | b'"' => self.quoted().unwrap_or_else(|| &self.cursor.take(1)[..0]),
                b'm' if skipped.last().is_some_and(u8::is_ascii_digit) => &self.cursor.take(1)[..0],
                _ => self.phrase(),
            };
            if (1..=NAME_BYTES).contains(&name.len()) {
                if let Some(value) = self.value() {
                    return Some((name, value));
                }
                self.split = self.split.or(Some(name).filter(|name| is_any(name, &EVALUATION_WORDS)));
            }
        }
    }
}

/// `previous` gives the record before this one, where the Trainer's progress bar stands.
pub fn parse<'a>(
    message: &[u8],
    previous: impl FnOnce() -> &'a [u8],
    origin: &Origin,
    metrics: &mut Metrics,
) -> Option<()> {
    let holds = |text: &[u8]| memchr::memchr_iter(text[0], message).find(|&at| message[at..].starts_with(text));
    (message.len() <= LONGEST_LINE).then_some(())?;
    let dictionary = holds(b"{'").or_else(|| holds(b"{\""));
    let memory = holds(b"Virtual Memory: ").map(|_| b"host memory".as_slice());
    let from_deepspeed = memory.is_some() || holds(b", skipped=").or_else(|| holds(b"SamplesPerSec=")).is_some();
    let mut pairs = Pairs { cursor: Cursor::new(&message[dictionary.unwrap_or(0)..]), split: memory };
    let (mut step, mut has_epoch, mut has_loss, mut prefix) = (None, false, false, None);
    while let Some((name, value)) = pairs.next() {
        if step.is_none() && is_step_name(name) {
            step = as_step(value);
            if let Some(total) = pairs.cursor.eat(b"/").and_then(|()| number(&mut pairs.cursor)) {
                metrics.push(b"total_steps", total);
            }
            continue;
        }
        // A script's own idea of its rank may be local, and is no measurement.
        if name.eq_ignore_ascii_case(b"rank") {
            continue;
        }
        let is_loss = name.len() >= 4 && name[name.len() - 4..].eq_ignore_ascii_case(b"loss");
        has_epoch |= name.eq_ignore_ascii_case(b"epoch");
        prefix = if has_loss { prefix } else { pairs.split };
        has_loss |= is_loss;
        // Until the progress begins, numbers belong to a logger's header.
        if step.is_some() || has_epoch || has_loss || from_deepspeed || dictionary.is_some() {
            match prefix {
                Some(prefix) => metrics.push(&[prefix, b" ", name].concat(), value),
                None => metrics.push(name, value),
            }
        }
    }
    if !(from_deepspeed || has_loss && (step.is_some() || has_epoch)) {
        metrics.abandon();
        return None;
    }
    if step.is_none()
        && holds(b"{'loss'").is_some()
        && let Some(count) = bar_count(previous())
    {
        metrics.push(b"progress_bar", count as f64);
    }
    (!metrics.commit_step(step, origin).is_empty()).then_some(())
}

/// The 12 in ` 40%|####      | 12/30 [00:01<00:02]`.
fn bar_count(bar: &[u8]) -> Option<i64> {
    let mut cursor = Cursor::new(&bar[memchr::memrchr(b'|', bar)? + 1..]);
    cursor.spaces();
    cursor.uint().filter(|_| cursor.peek() == b'/')
}
