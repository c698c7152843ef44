//! One thread's share of the input: a whole file, or some whole lines of a plain one.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;

use crate::input::{Access, Format, InputFile, Window, context_before, next_line_start, open, open_range, splittable};
use crate::json;
use crate::tables::{Rows, Status, Summary};
use crate::text::{Dialect, Parser};

pub struct Unit {
    pub source: usize,
    pub file: InputFile,
    pub lines: Option<(Range<u64>, Dialect)>,
}

/// The rows of the next stretch of a file, with lines counted from the start of that stretch.
pub struct Part {
    pub source: usize,
    pub rows: Rows,
    pub summary: Summary,
}

impl Unit {
    /// The units that cover a file.
    pub fn all(source: usize, file: InputFile, chunk_bytes: u64) -> Box<dyn Iterator<Item = Self> + Send> {
        match (file.len > chunk_bytes).then(|| splittable(&file)).flatten() {
            Some(dialect) => Box::new(Self::split(source, 0..file.len, file, dialect, chunk_bytes)),
            None => Box::new(std::iter::once(Self { source, file, lines: None })),
        }
    }

    /// The units that cover `range`, which starts at the start of a line.
    pub fn split(
        source: usize,
        range: Range<u64>,
        file: InputFile,
        dialect: Dialect,
        chunk_bytes: u64,
    ) -> impl Iterator<Item = Self> + Send {
        let Range { mut start, end } = range;
        std::iter::from_fn(move || {
            (start < end).then_some(())?;
            // If the file cannot be read, the unit that covers the rest of it will say why.
            let find_cut = || File::open(&file.path).and_then(|open| next_line_start(&open, start + chunk_bytes, end));
            let cut = if end - start > chunk_bytes { find_cut().unwrap_or(end) } else { end };
            Some(Self { source, file: file.clone(), lines: Some((std::mem::replace(&mut start, cut)..cut, dialect)) })
        })
    }

    /// `emit` returns false when nobody wants more.
    pub fn parse(
        &self,
        parser: &mut Parser,
        buffer: &mut Vec<u8>,
        chunk_bytes: u64,
        emit: &mut dyn FnMut(Part) -> bool,
    ) {
        let mut emit = |mut rows: Rows, summary| {
            rows.set_source(self.source);
            emit(Part { source: self.source, rows, summary })
        };
        let mut summary = Summary::default();
        if let Access::None(status, problem) = &self.file.access {
            summary.note(*status, problem);
        } else {
            match self.open() {
                Ok((mut reader, context)) => {
                    let dialect = self.lines.as_ref().map(|&(_, dialect)| dialect);
                    summary = parse_stream(
                        &mut Window::new(&mut reader, buffer),
                        dialect,
                        &context,
                        parser,
                        chunk_bytes,
                        &mut emit,
                    );
                }
                Err(error) => summary.note(Status::Failed, error),
            }
        }
        if self.file.access == Access::File {
            summary.bytes = self.lines.as_ref().map_or(self.file.len, |(range, _)| range.end - range.start);
        }
        emit(parser.rows.take(), summary);
    }

    fn open(&self) -> io::Result<(Box<dyn Read>, Vec<u8>)> {
        let Some((range, _)) = &self.lines else { return Ok((open(&self.file)?, Vec::new())) };
        let context = context_before(&File::open(&self.file.path)?, range.start)?;
        Ok((Box::new(open_range(&self.file.path, range.clone())?), context))
    }
}

/// Emits rows whenever `chunk_bytes` have been read, and leaves the last ones in the parser.
fn parse_stream(
    window: &mut Window,
    dialect: Option<Dialect>,
    context: &[u8],
    parser: &mut Parser,
    chunk_bytes: u64,
    emit: &mut dyn FnMut(Rows, Summary) -> bool,
) -> Summary {
    window.refill();
    let format = dialect.map_or_else(|| Format::of(window.bytes()), Format::Lines);
    // A unit overshoots to the end of a line, which should not cost a batch of its own.
    let (stride, mut emitted) = (chunk_bytes + chunk_bytes / 2, 0);
    let mut is_due = |consumed: u64| (consumed - emitted >= stride).then(|| emitted = consumed).is_some();
    let mut summary = Summary { format: format.name(), ..Summary::default() };
    match format {
        Format::Binary | Format::Html => summary.note(Status::Skipped, format!("skipped: a {} file", format.name())),
        Format::Json => {
            let mut offer = |rows: &mut Rows, consumed| !is_due(consumed) || emit(rows.take(), Summary::default());
            summary = json::parse_document(window, &mut parser.rows, &mut offer);
        }
        Format::Lines(dialect) => {
            parser.start(dialect, context);
            while let Some((lines, is_unfinished)) = window.lines() {
                if is_unfinished {
                    parser.feed_unfinished(lines)
                } else {
                    parser.feed(lines)
                }
                if is_due(window.consumed) && !emit(parser.rows.take(), parser.tally()) {
                    break;
                }
            }
            summary.extend(parser.tally());
        }
    }
    if let Some(error) = &window.error {
        let is_cut_off = error.kind() == io::ErrorKind::UnexpectedEof;
        summary
            .note(if is_cut_off { Status::Partial } else { Status::Failed }, format!("reading stopped early: {error}"));
    }
    Summary { bytes: window.consumed, long_lines: window.long_lines, ..summary }
}

/// Parses a whole file that is in memory and returns its number of rows: the entry point for fuzzers.
pub fn parse_bytes(mut bytes: &[u8]) -> usize {
    let mut parser = Parser::new(Vec::new());
    let summary =
        parse_stream(&mut Window::new(&mut bytes, &mut Vec::new()), None, b"", &mut parser, 1 << 40, &mut |_, _| true);
    let mut store = crate::tables::Store::new(&[InputFile::standard_input()]);
    let mut rows = parser.rows.take();
    rows.set_source(0);
    store.push(0, rows, summary);
    store.flush(true).iter().flat_map(|(_, batches)| batches).map(|batch| batch.num_rows()).sum()
}
