//! Where input is refused. docs/limits.md states these for users.

/// The longest line that is parsed. Real logs reach about 107 KB.
pub const LINE_BYTES: usize = 16 << 20;
/// The largest top-level member, or `log_history` entry, of a JSON document.
pub const JSON_VALUE_BYTES: usize = 64 << 20;
/// The most text that one JSON document may turn into. Every leaf repeats its path, so this can far exceed the input.
pub const JSON_FACT_BYTES: usize = 64 << 20;
pub const JSON_DEPTH: usize = 100;
/// The largest rank or world size. Analysis keeps arrays of this length.
pub const RANKS: i32 = 1 << 20;
/// The largest step. A float holds it exactly, and sums of steps do not overflow.
pub const STEPS: i64 = 1_000_000_000_000;
/// How much of an event's message, or of an argument's value, is kept.
pub const TEXT_BYTES: usize = 1000;
/// The longest name of a timer, metric or argument.
pub const NAME_BYTES: usize = 120;
