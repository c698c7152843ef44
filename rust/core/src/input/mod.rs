//! From paths to bytes: find, open, decompress, tell the format, and cut into whole lines.

mod discover;
mod format;
mod open;
mod split;
mod window;

pub use discover::{Access, InputFile, discover};
pub use format::{Format, HEAD_BYTES};
pub use open::{open, open_range, splittable};
pub use split::{context_before, last_line_end, next_line_start};
pub use window::Window;
