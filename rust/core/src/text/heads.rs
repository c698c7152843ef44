//! Remembers the heads of recent records, so that the next record of the same shape needs no search and no peeling.
//! This is only a shortcut: it gives what `triggers` and `envelope` would.

use super::envelope::Envelope;
use crate::families::Family;

const LANE: usize = 32;
const LANES: usize = 6;
const SLOTS: usize = 64;

/// The start of a line, up to the end of its trigger, with any digit standing for all digits.
pub struct Head {
    /// Each byte must lie between `lowest` and `lowest + range`, which compiles to a few vector instructions.
    lowest: [[u8; LANE]; LANES],
    range: [[u8; LANE]; LANES],
    lanes: usize,
    /// The slot of the head that followed this one last time.
    next: usize,
    pub trigger: usize,
    pub family: Family,
    pub envelope: Envelope,
}

impl Head {
    #[inline(always)]
    fn matches(&self, text: &[u8]) -> bool {
        let Some(text) = text.get(..self.lanes * LANE) else { return false };
        let mut lanes = text.as_chunks::<LANE>().0.iter().zip(&self.lowest).zip(&self.range);
        lanes.all(|((text, lowest), range)| {
            let excess = |at: usize| text[at].wrapping_sub(lowest[at]).saturating_sub(range[at]);
            std::array::from_fn::<_, { LANE / 2 }, _>(|at| excess(at) | excess(at + LANE / 2)) == [0; LANE / 2]
        })
    }
}

pub struct Heads {
    slots: [Option<Box<Head>>; SLOTS],
    last: usize,
}

impl Default for Heads {
    fn default() -> Self {
        Self { slots: [const { None }; SLOTS], last: 0 }
    }
}

fn slot_of(trigger: usize, family: Family) -> usize {
    (trigger + 11 * family as usize) % SLOTS
}

impl Heads {
    /// The head that came next last time, if `text` starts with it.
    #[inline(always)]
    pub fn predicted(&mut self, text: &[u8]) -> Option<&Head> {
        let slot = self.slots[self.last % SLOTS].as_ref()?.next % SLOTS;
        let head = self.slots[slot].as_deref().filter(|head| head.matches(text))?;
        self.last = slot;
        Some(head)
    }

    /// The predicted head and its start, if it starts a line of `text` and has its trigger at `word`.
    #[inline(always)]
    pub fn predicted_around(&mut self, text: &[u8], word: usize) -> Option<(usize, &Head)> {
        const NEWLINES: u128 = u128::from_le_bytes([b'\n'; 16]);
        const LOW_BITS: u128 = u128::from_le_bytes([0x7f; 16]);
        let slot = self.slots[self.last % SLOTS].as_ref()?.next % SLOTS;
        let window = word.checked_sub(self.slots[slot].as_ref()?.trigger + 16)?;
        let bytes = u128::from_le_bytes(*text[window..].first_chunk()?) ^ NEWLINES;
        let newlines = !((bytes & LOW_BITS).wrapping_add(LOW_BITS) | bytes | LOW_BITS);
        let start = window + 16 - (std::num::NonZero::new(newlines)?.leading_zeros() / 8) as usize;
        Some((start, self.predicted(&text[start..])?))
    }

    /// The head that `text` starts with, given where a trigger of `family` was found.
    #[inline(always)]
    pub fn known(&mut self, text: &[u8], trigger: usize, family: Family) -> Option<&Head> {
        let slot = slot_of(trigger, family);
        self.slots[slot].as_ref().filter(|head| head.matches(text))?;
        self.follow(slot);
        self.slots[slot].as_deref()
    }

    pub fn remember(&mut self, head: &[u8], trigger: usize, family: Family, envelope: Envelope) {
        if head.len() > LANE * LANES {
            return;
        }
        let (mut lowest, mut range) = ([[0; LANE]; LANES], [[u8::MAX; LANE]; LANES]);
        for ((&byte, lowest), range) in head.iter().zip(lowest.as_flattened_mut()).zip(range.as_flattened_mut()) {
            (*lowest, *range) = if byte.is_ascii_digit() { (b'0', 9) } else { (byte, 0) };
        }
        let (slot, lanes) = (slot_of(trigger, family), head.len().div_ceil(LANE));
        self.slots[slot] = Some(Box::new(Head { lowest, range, lanes, next: slot, trigger, family, envelope }));
        self.follow(slot);
    }

    #[inline(always)]
    fn follow(&mut self, slot: usize) {
        if let Some(last) = &mut self.slots[self.last % SLOTS] {
            last.next = slot;
        }
        self.last = slot;
    }
}
