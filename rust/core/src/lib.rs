//! Reads what a distributed training run leaves behind into Arrow tables. It records what was written, and draws no
//! conclusion.
//!
//! ```text
//! input -> text -> families -> tables
//!       -> json ------------->
//! ```

mod families;
mod input;
mod json;
mod limits;
mod pipeline;
mod tables;
mod text;

use std::path::PathBuf;
use std::{fmt, io};

pub use families::patterns::Pattern;
pub use pipeline::{Follower, Options, Reader, parse_bytes};
pub use tables::Batches;

/// What stops a whole read. A file that cannot be read is a row of `sources` instead.
#[derive(Debug)]
pub enum Error {
    Path(PathBuf, io::Error),
    Pattern(String),
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Path(path, error) => write!(formatter, "{}: {error}", path.display()),
            Self::Pattern(problem) => formatter.write_str(problem),
        }
    }
}

impl std::error::Error for Error {}
