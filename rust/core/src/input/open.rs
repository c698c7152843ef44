//! Opens a file as UTF-8 bytes, whatever its compression and encoding.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Access, Format, HEAD_BYTES, InputFile};
use crate::text::Dialect;

pub fn open(file: &InputFile) -> io::Result<Box<dyn Read>> {
    decode(match file.access {
        Access::File => Box::new(open_range(&file.path, 0..file.len)?),
        Access::StandardInput => Box::new(io::stdin()),
        _ => Box::new(File::open(&file.path)?),
    })
}

fn decode<'a>(mut raw: Box<dyn Read + 'a>) -> io::Result<Box<dyn Read + 'a>> {
    let mut magic = Vec::new();
    raw.by_ref().take(4).read_to_end(&mut magic)?;
    let raw = Cursor::new(magic.clone()).chain(raw);
    let bytes: Box<dyn Read> = match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(raw)),
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            let mut decoder = zstd::Decoder::new(raw)?;
            // Archives made with `--long` need the largest window.
            decoder.window_log_max(31)?;
            Box::new(decoder)
        }
        _ => Box::new(raw),
    };
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)))
}

/// Bytes that were in a file when it was found. It is an error if they are gone.
pub struct Promised(io::Take<File>);

impl Read for Promised {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => Err(io::Error::other("the file shrank while it was read")),
            len => Ok(len),
        }
    }
}

pub fn open_range(path: &Path, range: Range<u64>) -> io::Result<Promised> {
    let mut file = File::open(path)?;
    if range.start > 0 {
        file.seek(SeekFrom::Start(range.start))?;
    }
    Ok(Promised(file.take(range.end - range.start)))
}

/// The dialect of a file whose lines can be read from any offset, because decoding leaves its bytes as they are.
pub fn splittable(file: &InputFile) -> Option<Dialect> {
    (file.access == Access::File).then_some(())?;
    let (mut raw, mut decoded) = (Vec::with_capacity(HEAD_BYTES), Vec::with_capacity(HEAD_BYTES));
    open_range(&file.path, 0..file.len.min(HEAD_BYTES as u64)).ok()?.read_to_end(&mut raw).ok()?;
    decode(Box::new(&raw[..])).ok()?.take(HEAD_BYTES as u64).read_to_end(&mut decoded).ok()?;
    match Format::of(&raw) {
        Format::Lines(dialect) if raw == decoded => Some(dialect),
        _ => None,
    }
}
