//! `  name ........ value`: the argument dumps of GPT-NeoX, Megatron and DeepSpeed.

use crate::limits::{NAME_BYTES, TEXT_BYTES};
use crate::tables::Facts;
use crate::text::cursor::{Cursor, letters_and};

/// Long names have fewer dots, or none. The parser offers such lines when they follow one that has this trigger.
pub const TRIGGERS: &[&str] = &[" ......"];

#[cfg(test)]
pub const EXAMPLES: &[super::Example] = &[
    ("  seq_length ...................... 4096........................updated", 1),
    ("  save ............................................ /ckpt/CUDA out of memory", 1),
    (
        "[2031-03-02 10:00:01,250] [INFO] [config.py:964:print]   world_size ................... 4\n[2031-03-02 10:00:01,250] [INFO] [config.py:964:print]   gradient_accumulation_steps .. 8\n[2031-03-02 10:00:01,250] [INFO] [config.py:964:print]   train_micro_batch_size_per_gpu  2",
        3,
    ),
    ("fused_adam ............. [NO] ....... [OKAY]", 0),
];

fn is_name_byte(byte: u8) -> bool {
    static IN_NAME: [bool; 256] = letters_and(b"0123456789_-/");
    IN_NAME[usize::from(byte)]
}

/// The name in `...  name `. Dumps indent it, which tells them from DeepSpeed's report of its operators.
pub fn name_before(text: &[u8]) -> Option<&[u8]> {
    let text = text.strip_suffix(b" ")?;
    let len = text.iter().rev().take(NAME_BYTES).take_while(|&&byte| is_name_byte(byte)).count();
    let (before, name) = text.split_at(text.len() - len);
    (len > 0 && before.ends_with(b"  ")).then_some(name)
}

/// `gap` is the space behind the name. Returns whether the line has the trigger.
pub fn parse(record: &[u8], gap: usize, line: i32, facts: &mut Facts) -> Option<bool> {
    const NEOX_COLUMN: usize = 60;
    let name = name_before(record.get(..=gap)?)?;
    let mut cursor = Cursor::new(&record[gap + 1..]);
    let dots = cursor.take_while(|byte| byte == b'.').len();
    let mut value = cursor.rest.trim_ascii();
    (cursor.spaces() > 0 || value.is_empty()).then_some(())?;
    // NeoX pads the value with dots to a column, then says where it came from. A long value runs into that word.
    if let Some(padded) = value.strip_suffix(b"updated").or_else(|| value.strip_suffix(b"default"))
        && (padded.ends_with(b".") || name.len() + dots + padded.len() >= NEOX_COLUMN)
    {
        value = padded;
    }
    if value.ends_with(b"..") || value.len() < cursor.rest.trim_ascii().len() {
        value = &value[..value.iter().rposition(|&byte| byte != b'.').map_or(0, |last| last + 1)];
    }
    facts.push(Some(line), name, &value[..value.len().min(TEXT_BYTES)]);
    Some(dots >= 6)
}

/// Where the name of a line that follows a dump's line would end.
pub fn gap(record: &[u8], message: impl FnOnce() -> usize) -> Option<usize> {
    let dotted = memchr::memchr_iter(b'.', record).find(|&dot| dot > 0 && record[dot - 1] == b' ');
    dotted.map(|dot| dot - 1).or_else(|| {
        let mut cursor = Cursor::new(&record[message()..]);
        cursor.eat(b"  ")?;
        let name = cursor.take_while(is_name_byte);
        (name.len() > 24 && cursor.rest.starts_with(b"  ")).then_some(record.len() - cursor.rest.len())
    })
}
