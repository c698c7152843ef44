//! Turns files, folders and globs into a list of files, each once and in a stable order.

use std::collections::HashSet;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::Error;
use crate::tables::Status;

#[derive(Clone, PartialEq)]
pub enum Access {
    File,
    /// A pipe that the user named.
    Pipe,
    StandardInput,
    None(Status, String),
}

#[derive(Clone)]
pub struct InputFile {
    pub path: PathBuf,
    pub access: Access,
    /// The length when it was found. No more is read, so that a live log gives one consistent state.
    pub len: u64,
    pub modified: i64,
    /// Its device and inode, which stay the same when it is renamed.
    pub identity: Option<(u64, u64)>,
}

impl InputFile {
    pub fn name(&self) -> String {
        self.path.to_string_lossy().into_owned()
    }

    pub fn standard_input() -> Self {
        Self::new("-".into(), Access::StandardInput, None)
    }

    fn new(path: PathBuf, access: Access, metadata: Option<&Metadata>) -> Self {
        let now = || std::time::UNIX_EPOCH.elapsed().map_or(0, |age| age.as_micros() as i64);
        Self {
            len: metadata.filter(|_| access == Access::File).map_or(0, Metadata::len),
            modified: metadata.map_or_else(now, |metadata| metadata.mtime() * 1_000_000 + metadata.mtime_nsec() / 1000),
            identity: metadata.map(|metadata| (metadata.dev(), metadata.ino())),
            path,
            access,
        }
    }
}

#[derive(Default)]
struct Found {
    files: Vec<InputFile>,
    /// Links such as W&B's `latest-run` lead to what is already there.
    seen: HashSet<(u64, u64)>,
}

pub fn discover(paths: &[PathBuf]) -> Result<Vec<InputFile>, Error> {
    let mut found = Found::default();
    for path in paths {
        if path == Path::new("-") {
            found.files.push(InputFile::standard_input());
            continue;
        }
        match path.metadata() {
            Ok(metadata) if !metadata.is_dir() && !metadata.is_file() => {
                found.add(path.clone(), Access::Pipe, &metadata)
            }
            Ok(_) => found.walk(path),
            Err(error) => {
                let matches: Vec<PathBuf> =
                    glob::glob(&path.to_string_lossy()).into_iter().flatten().flatten().collect();
                if matches.is_empty() {
                    return Err(Error::Path(path.clone(), error));
                }
                matches.iter().for_each(|path| found.walk(path));
            }
        }
    }
    Ok(found.files)
}

impl Found {
    fn add(&mut self, path: PathBuf, access: Access, metadata: &Metadata) {
        if self.seen.insert((metadata.dev(), metadata.ino())) {
            self.files.push(InputFile::new(path, access, Some(metadata)));
        }
    }

    fn walk(&mut self, root: &Path) {
        let mut entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        while let Some(entry) = entries.next() {
            let (path, metadata) = match entry {
                Ok(entry) => (entry.path().to_owned(), entry.path().metadata()),
                Err(error) => (
                    error.path().unwrap_or(root).to_owned(),
                    Err(error.into_io_error().unwrap_or_else(|| io::Error::other("a loop"))),
                ),
            };
            let unread = |status, why: &str| Access::None(status, why.into());
            match metadata {
                Ok(metadata) if metadata.is_dir() => {
                    if path.ends_with(".git") || !self.seen.insert((metadata.dev(), metadata.ino())) {
                        entries.skip_current_dir();
                    }
                }
                Ok(metadata) if metadata.is_file() => self.add(path, Access::File, &metadata),
                // Opening a FIFO would wait for a writer.
                Ok(metadata) => self.add(path, unread(Status::Skipped, "skipped: not a regular file"), &metadata),
                Err(error) => {
                    let access = match path.is_symlink() && error.kind() != io::ErrorKind::PermissionDenied {
                        true => unread(Status::Skipped, "skipped: a link that loops or leads nowhere"),
                        false => unread(Status::Failed, &error.to_string()),
                    };
                    self.files.push(InputFile::new(path, access, None));
                }
            }
        }
    }
}
