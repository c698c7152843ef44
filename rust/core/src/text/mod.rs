//! From whole lines to rows: skip chatter, peel the envelope, and hand the message to its family.

pub mod clean;
pub mod clock;
pub mod cursor;
mod envelope;
mod heads;
mod parser;
mod record;
mod torn;
pub mod triggers;

pub use parser::Parser;

use cursor::Cursor;

/// No record depends on more lines than this before it, not counting the rank rows of a Megatron block.
pub const CONTEXT_LINES: usize = 8;

/// What holds for a whole file, and cannot be told from one line.
#[derive(Default, Clone, Copy, PartialEq, Debug)]
pub enum Dialect {
    #[default]
    Log,
    /// A log from `torchrun --role rank --tee`, in which an outer `[rank3]:` is a local rank.
    TeeNamedRank,
    JsonLines,
    Requirements,
}

impl Dialect {
    pub fn of_log(head: &[u8]) -> Self {
        let is_tee = |at: usize| {
            let mut cursor = Cursor::new(&head[at + 5..]);
            let is_label = cursor.digits().is_some() && cursor.eat(b"]:").is_some();
            let is_outer = at == 0 || head[at - 1] == b'\n' || head[at - 1] == b' ';
            // Colour codes hide what follows, and the head may end in the middle of it.
            is_label
                && is_outer
                && cursor.rest.len() > 8
                && cursor.peek() != 0x1b
                && !envelope::torch_would_prefix(cursor.rest)
        };
        if memchr::memmem::find_iter(head, b"[rank").any(is_tee) { Self::TeeNamedRank } else { Self::Log }
    }
}
