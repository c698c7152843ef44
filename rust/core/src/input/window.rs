//! The unread part of a stream, in a buffer that is reused from file to file.

use std::io::{self, Read};

use crate::limits::LINE_BYTES;
use crate::text::clean::clean;

/// Small enough to stay in a core's own cache between the read, the cleaning and the parse.
const BLOCK_BYTES: usize = 128 << 10;

pub struct Window<'a> {
    reader: &'a mut dyn Read,
    buffer: &'a mut Vec<u8>,
    start: usize,
    end: usize,
    is_exhausted: bool,
    pub consumed: u64,
    pub long_lines: u64,
    /// What ended the stream early. Everything before it is still served.
    pub error: Option<io::Error>,
}

impl<'a> Window<'a> {
    pub fn new(reader: &'a mut dyn Read, buffer: &'a mut Vec<u8>) -> Self {
        buffer.resize(BLOCK_BYTES, 0);
        buffer.shrink_to_fit();
        Self { reader, buffer, start: 0, end: 0, is_exhausted: false, consumed: 0, long_lines: 0, error: None }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    pub fn consume(&mut self, len: usize) {
        self.start += len;
        self.consumed += len as u64;
    }

    /// Moves what is unread to the front and fills the buffer, which grows if it is full. Returns whether more came.
    pub fn refill(&mut self) -> bool {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        if self.end == self.buffer.len() {
            self.buffer.resize(2 * self.end, 0);
        }
        let before = self.end;
        while !self.is_exhausted && self.end < self.buffer.len() {
            match self.reader.read(&mut self.buffer[self.end..]) {
                Ok(len) => (self.end, self.is_exhausted) = (self.end + len, len == 0),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => (self.error, self.is_exhausted) = (Some(error), true),
            }
        }
        self.end > before
    }

    /// The next whole lines, cleaned, each with its newline, and whether that had to be supplied. A line past the limit
    /// comes as an empty one.
    pub fn lines(&mut self) -> Option<(&[u8], bool)> {
        let mut is_unfinished = false;
        let len = loop {
            if let Some(newline) = memchr::memrchr(b'\n', self.bytes()) {
                break newline + 1;
            }
            if self.bytes().len() >= LINE_BYTES {
                self.skip_line();
                return Some((b"\n", false));
            }
            if !self.refill() {
                // The end of a stream that broke is not the end of a line.
                if self.bytes().is_empty() || self.error.is_some() {
                    return None;
                }
                self.buffer[self.end] = b'\n';
                (self.end, is_unfinished) = (self.end + 1, true);
            }
        };
        let start = self.start;
        self.consume(len);
        let len = clean(&mut self.buffer[start..start + len]);
        self.consumed -= u64::from(is_unfinished);
        Some((&self.buffer[start..start + len], is_unfinished))
    }

    fn skip_line(&mut self) {
        self.long_lines += 1;
        loop {
            let newline = memchr::memchr(b'\n', self.bytes());
            self.consume(newline.map_or(self.bytes().len(), |newline| newline + 1));
            if newline.is_some() || !self.refill() {
                return;
            }
        }
    }
}
