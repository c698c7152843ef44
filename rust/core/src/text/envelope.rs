//! Peels what collectors, launchers and loggers put in front of a message.
//!
//! The result is a set of positions, and no peeler tells one digit from another. So two heads that differ only in
//! their digits have the same envelope, which is what lets `heads` skip this work for most lines.

use std::ops::Range;

use super::clock::Stamp;
use super::cursor::{Cursor, starts_like};

pub type Span = Option<Range<usize>>;

#[derive(Default, Clone)]
pub struct Envelope {
    pub stamp: Option<Stamp>,
    pub host: Span,
    /// A Slurm task or an MPI process: a rank, or a node that runs its own launcher.
    pub task: Span,
    pub local_rank: Span,
    /// The global rank, as a prefix shows it.
    pub rank: Span,
    /// `[Rank 3]` or the like. It is global in some families and group-relative in others.
    pub stated_rank: Span,
    pub pid: Span,
    pub message: usize,
}

struct Peeler<'a> {
    head: &'a [u8],
    /// Whether this file comes from `torchrun --role rank --tee`, whose local prefix is spelled like the global one.
    tee_is_rank: bool,
    found: Envelope,
}

/// `head` is the start of a record, up to its trigger.
pub fn peel(head: &[u8], tee_is_rank: bool) -> Envelope {
    let mut peeler = Peeler { head, tee_is_rank, found: Envelope::default() };
    peeler.layer(Peeler::kubectl);
    peeler.layer(Peeler::collector_time);
    let _ = peeler.layer(Peeler::srun) || peeler.layer(Peeler::pdsh) || peeler.layer(Peeler::ray);
    peeler.process_labels();
    peeler.glued_labels();
    peeler.logger_header();
    peeler.found.stated_rank = stated_rank(head, peeler.found.message);
    peeler.found
}

/// Whether what follows a `[rank3]:` is something that torch itself puts behind that prefix.
pub fn torch_would_prefix(rest: &[u8]) -> bool {
    match rest {
        [b' ' | b'\n' | b'\r', ..] => true,
        [b'[', b'I' | b'W' | b'E' | b'F', b' ' | b'0'..=b'9', ..] => true,
        [b'V' | b'I' | b'W' | b'E' | b'C', date @ ..] => starts_like(date, b"0000 "),
        _ => starts_like(rest, b"[0000-"),
    }
}

fn is_host_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_')
}

impl<'a> Peeler<'a> {
    /// Tries a peeler at the start of the message, and moves that start if it fits. One that does not fit sets nothing.
    #[inline(always)]
    fn layer(&mut self, peeler: impl Fn(&mut Self, &mut Cursor<'a>) -> Option<()>) -> bool {
        let mut cursor = Cursor::new(&self.head[self.found.message..]);
        peeler(self, &mut cursor).map(|()| self.found.message = self.offset(&cursor)).is_some()
    }

    fn offset(&self, cursor: &Cursor) -> usize {
        self.head.len() - cursor.rest.len()
    }

    fn span(&self, cursor: &mut Cursor, wanted: impl Fn(u8) -> bool) -> Span {
        let start = self.offset(cursor);
        Some(start..start + cursor.take_while(wanted).len()).filter(|span| !span.is_empty())
    }

    fn number(&self, cursor: &mut Cursor) -> Span {
        self.span(cursor, |byte| byte.is_ascii_digit())
    }

    /// `[pod/train-3/main] `
    fn kubectl(&mut self, cursor: &mut Cursor) -> Option<()> {
        cursor.eat(b"[pod/")?;
        let pod = self.span(cursor, is_host_byte);
        cursor.take_while(|byte| byte != b']');
        cursor.eat(b"] ")?;
        self.found.host = pod;
        Some(())
    }

    /// `2031-01-08T06:51:24.967123456Z `, which W&B precedes with `ERROR ` for stderr.
    fn collector_time(&mut self, cursor: &mut Cursor) -> Option<()> {
        cursor.eat(b"ERROR ");
        starts_like(cursor.rest, b"0000-00-00").then_some(())?;
        let stamp = Stamp::at(self.head, self.offset(cursor))?;
        cursor.take(stamp.end - stamp.start);
        cursor.take_while(|byte| matches!(byte, b'Z' | b'+' | b'-' | b':' | b'0'..=b'9'));
        cursor.eat(b" ")?;
        self.found.stamp = Some(stamp);
        Some(())
    }

    /// ` 12: `, or `P1  12: ` in a heterogeneous job.
    fn srun(&mut self, cursor: &mut Cursor) -> Option<()> {
        if cursor.eat(b"P").is_some() {
            cursor.digits()?;
        }
        cursor.spaces();
        let task = self.number(cursor)?;
        cursor.eat(b": ")?;
        self.found.task = Some(task);
        Some(())
    }

    /// `gpu-07: `. Programs and exceptions introduce their messages in the same way, so the name must look like a
    /// host's, or stand in front of another layer.
    fn pdsh(&mut self, cursor: &mut Cursor) -> Option<()> {
        let span = self.span(cursor, is_host_byte)?;
        cursor.eat(b": ")?;
        let name = &self.head[span.clone()];
        let has_layer = cursor.rest.starts_with(b"[rank")
            || cursor.rest.starts_with(b"[default")
            || starts_like(cursor.rest, b"[0000-");
        let is_host = name == b"localhost" || name.iter().any(|byte| byte.is_ascii_digit() || *byte == b'-');
        let is_program = name.starts_with(b"slurmstepd") || name.starts_with(b"python") || name.ends_with(b"Error");
        (self.found.stamp.is_none() && !is_program && (is_host || has_layer)).then(|| self.found.host = Some(span))
    }

    /// `(RayTrainWorker pid=811, ip=10.0.0.7) `
    fn ray(&mut self, cursor: &mut Cursor) -> Option<()> {
        cursor.eat(b"(")?;
        cursor.take(cursor.rest.windows(4).take(100).position(|word| word == b"pid=")? + 4);
        let pid = self.number(cursor)?;
        let host = cursor.eat(b", ip=").and_then(|()| self.span(cursor, is_host_byte));
        cursor.eat(b") ")?;
        (self.found.pid, self.found.host) = (Some(pid), host);
        Some(())
    }

    /// `[1,12]<stdout>:`. Open MPI 5 can add a time in front, a host and pid in between, and a space behind.
    fn mpirun(&mut self, cursor: &mut Cursor) -> Option<()> {
        cursor.rest.contains(&b'<').then_some(())?;
        let mut task = None;
        for _ in 0..3 {
            cursor.eat(b"[")?;
            cursor.take_while(|byte| byte != b',' && byte != b']' && byte != b'[');
            if cursor.eat(b",").is_some() {
                task = self.number(cursor);
            }
            cursor.eat(b"]")?;
            if cursor.eat(b"<stdout>:").or_else(|| cursor.eat(b"<stderr>:")).is_some() {
                if cursor.rest.starts_with(b" [") {
                    cursor.take(1);
                }
                (self.found.task, self.found.rank) = (task.clone(), task);
                return Some(());
            }
        }
        None
    }

    /// `[default3]:` from torchrun's tee, or `[rank11]:` from torch itself.
    fn label(&mut self, cursor: &mut Cursor) -> Option<()> {
        cursor.eat(b"[")?;
        let role = cursor.take_while(|byte| byte.is_ascii_alphabetic() || byte == b'_' || byte == b'-');
        let number = self.number(cursor)?;
        cursor.eat(b"]:").filter(|()| !role.is_empty())?;
        let is_outer = self.found.local_rank.is_none();
        if role == b"rank" && !(is_outer && (self.tee_is_rank || !torch_would_prefix(cursor.rest))) {
            cursor.eat(b" ");
            self.found.rank = Some(number);
        } else {
            // Under a tee, an MPI process is a launcher and not a rank.
            (self.found.local_rank, self.found.rank) = (Some(number), None);
        }
        Some(())
    }

    fn process_labels(&mut self) -> bool {
        let mut any = self.layer(Self::mpirun);
        while self.layer(Self::label) {
            any = true;
        }
        any
    }

    /// A label in mid-line starts another process's record, so what the first labels said does not hold for it.
    fn glued_labels(&mut self) {
        let start = self.found.message;
        let starts_label = |&at: &usize| {
            let rest = &self.head[at..];
            starts_like(rest, b"[rank0") || starts_like(rest, b"[default0") || starts_like(rest, b"[0,0")
        };
        for at in memchr::memchr_iter(b'[', &self.head[start..]).map(|at| start + at).filter(starts_label) {
            if at >= self.found.message {
                let found = Envelope { message: at, rank: None, local_rank: None, ..self.found.clone() };
                let mut glued = Peeler { found, ..*self };
                if glued.process_labels() {
                    self.found = glued.found;
                }
            }
        }
    }

    /// Applications choose their own header, so its time is searched for. The last one is nearest to the message.
    fn logger_header(&mut self) {
        const LONGEST_LEAD: usize = 32;
        if let Some(stamp) = Stamp::all(self.head, self.found.message).last() {
            self.found.stamp = Some(stamp);
            let leads = stamp.start <= self.found.message + LONGEST_LEAD;
            if leads || self.head[stamp.start - 1] == b'[' {
                self.found.message = stamp.end;
                self.layer(Self::header_tail);
            }
        }
        self.layer(Self::nccl);
    }

    /// What follows the time: ` 4711 torch/run.py:757] `, ` Utils.cpp:616] ` or `] [INFO] [logging.py:60:log_dist] `.
    fn header_tail(&mut self, cursor: &mut Cursor) -> Option<()> {
        let mut glog = *cursor;
        glog.spaces();
        let pid = self.number(&mut glog);
        glog.spaces();
        let place = glog.take_while(|byte| !b" ][".contains(&byte));
        if glog.eat(b"]").is_some() {
            self.found.pid = pid.filter(|_| !place.is_empty()).or(self.found.pid.take());
            *cursor = glog;
        }
        for level in [b" [INFO] [".as_slice(), b" [WARNING] [", b" [ERROR] ["] {
            let mut deepspeed = *cursor;
            if deepspeed.eat(level).is_some() && deepspeed.take_while(|byte| byte != b']').contains(&b':') {
                deepspeed.eat(b"]");
                *cursor = deepspeed;
            }
        }
        cursor.eat(b" ");
        Some(())
    }

    /// `gpu-07:4711:4790 [3] `. The number in brackets is a CUDA device, not a rank.
    fn nccl(&mut self, cursor: &mut Cursor) -> Option<()> {
        let host = self.span(cursor, is_host_byte)?;
        cursor.eat(b":")?;
        let pid = self.number(cursor)?;
        cursor.eat(b":")?;
        cursor.digits()?;
        cursor.eat(b" [")?;
        cursor.digits()?;
        cursor.eat(b"] ")?;
        self.found.host.get_or_insert(host);
        self.found.pid = Some(pid);
        Some(())
    }
}

/// The number in the last `[Rank 3]`, or in a `rank=3 ` or `Rank 3` that stands right before the trigger.
fn stated_rank(head: &[u8], from: usize) -> Span {
    let number_before = |end: usize, lead: &[u8]| {
        let start = end - head[..end].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        (start < end && head[..start].ends_with(lead)).then_some(start..end)
    };
    let end = head.trim_ascii_end().len();
    let bracketed = || memchr::memrchr_iter(b']', &head[from..]).find_map(|end| number_before(from + end, b"[Rank "));
    let is_word = |span: &Range<usize>| span.start == 5 || head[span.start - 6] != b'_';
    number_before(end, b"rank=").filter(is_word).or_else(|| number_before(end, b"Rank ")).or_else(bracketed)
}
