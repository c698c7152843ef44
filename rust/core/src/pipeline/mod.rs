//! Cuts files into units of work, parses them on threads, and puts the results back in order.

mod follower;
mod reader;
mod unit;
mod workers;

pub use follower::Follower;
pub use reader::Reader;
pub use unit::parse_bytes;

use crate::families::patterns::Pattern;

#[derive(Clone)]
pub struct Options {
    pub threads: usize,
    /// How much input a unit of work, and so a batch, covers. It never changes a table's contents.
    pub chunk_bytes: u64,
    pub patterns: Vec<Pattern>,
    /// Whether threads wait for their results to be collected, which keeps memory constant.
    pub bounded: bool,
}

impl Default for Options {
    fn default() -> Self {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        Self { threads, chunk_bytes: 4 << 20, patterns: Vec::new(), bounded: false }
    }
}
