//! Finds the lines worth parsing, at a cost that does not depend on how many kinds there are.
//!
//! Wherever a trigger of seven bytes stands, it covers a whole word of a grid of four-byte words, and one of eleven bytes
//! covers a pair. So the search looks each word up once, in one table, and checks a trigger only where its pair is found.
//! The vectorised searchers in `aho-corasick` stop at 64 literals, and there are over twice as many.

use foldhash::HashMap;

const WORD: usize = 4;

/// The bucket of triggers that are too short for a pair. Every word closes it.
const LONE: u8 = 8;

/// One bit for each byte.
type ByteSet = [u64; 4];

struct Trigger<T> {
    bytes: Vec<ByteSet>,
    target: T,
}

pub struct Triggers<T> {
    triggers: Vec<Trigger<T>>,
    /// For each hash of a word, the buckets in which it opens a pair (high half) and closes one (low half).
    filter: Box<[u8; 1 << 16]>,
    /// For each word, the triggers that hold it and where.
    words: HashMap<u32, Vec<(usize, usize)>>,
}

#[derive(Clone, Copy)]
pub struct Hit<T> {
    pub start: usize,
    pub end: usize,
    pub target: T,
}

#[inline(always)]
fn slot(word: [u8; WORD]) -> usize {
    (u32::from_le_bytes(word).wrapping_mul(0x9e37_79b1) >> 16) as usize
}

impl<T: Copy> Triggers<T> {
    /// In a pattern, `#` stands for any digit and `{abc}` for one of those bytes.
    pub fn new(patterns: impl IntoIterator<Item = (&'static str, T)>) -> Self {
        let mut all = Self { triggers: Vec::new(), filter: Box::new([LONE; 1 << 16]), words: HashMap::default() };
        for (index, (pattern, target)) in patterns.into_iter().enumerate() {
            let bytes = byte_sets(pattern);
            let covered = if bytes.len() >= 3 * WORD - 1 { 2 } else { 1 };
            let windows = 0..(bytes.len() + 2).saturating_sub((covered + 1) * WORD);
            let costs: Vec<u64> = bytes.windows(WORD).map(commonness).collect();
            let cost = |first: usize| costs[first..first + covered * WORD].iter().sum::<u64>();
            let first = windows.min_by_key(|&first| cost(first));
            let first = first.unwrap_or_else(|| panic!("the trigger {pattern:?} is shorter than seven bytes"));
            let bucket = if covered == 2 { 1 << (index % 3) } else { LONE };
            for offset in first..first + WORD {
                for word in spellings(&bytes[offset..offset + WORD]) {
                    all.filter[slot(word.to_le_bytes())] |= bucket << 4;
                    all.words.entry(word).or_default().push((index, offset));
                }
                for word in (covered == 2).then(|| spellings(&bytes[offset + WORD..][..WORD])).into_iter().flatten() {
                    all.filter[slot(word.to_le_bytes())] |= bucket;
                }
            }
            all.triggers.push(Trigger { bytes, target });
        }
        all
    }

    /// Calls `visit` with each trigger in `text` until it returns something.
    #[inline]
    pub fn find<R>(&self, text: &[u8], visit: impl FnMut(Hit<T>) -> Option<R>) -> Option<R> {
        self.find_from(text, 0, visit)
    }

    /// No trigger lies wholly before this offset, and one probably covers it.
    #[inline(always)]
    pub fn first_sign(&self, text: &[u8]) -> usize {
        self.candidate(text.as_chunks::<WORD>().0).map_or(text.len(), |index| index * WORD)
    }

    /// `find`, going on from `first_sign`.
    #[inline]
    pub fn find_from<R>(&self, text: &[u8], sign: usize, mut visit: impl FnMut(Hit<T>) -> Option<R>) -> Option<R> {
        let words = text.as_chunks::<WORD>().0;
        let mut next = sign / WORD;
        loop {
            let index = next + self.candidate(&words[next..])?;
            next = index + 1;
            // Padding is made of the spaces and dots that triggers hold, but no trigger lies deep within it.
            let padding = words[next..].iter().take_while(|&&word| word == words[index]).count();
            next += padding.saturating_sub(1);
            for &(trigger, offset) in self.words.get(&u32::from_le_bytes(words[index])).map_or(&[][..], Vec::as_slice) {
                let Trigger { bytes, target } = &self.triggers[trigger];
                let Some(start) = (index * WORD).checked_sub(offset) else { continue };
                let end = start + bytes.len();
                if text.get(start..end).is_some_and(|text| text.iter().zip(bytes).all(holds))
                    && let Some(result) = visit(Hit { start, end, target: *target })
                {
                    return Some(result);
                }
            }
        }
    }

    /// The first word that may open a pair which its neighbour closes.
    #[inline(never)]
    fn candidate(&self, words: &[[u8; WORD]]) -> Option<usize> {
        let entry = |word: &[u8; WORD]| u64::from(self.filter[slot(*word)]);
        let (groups, rest) = words.as_chunks::<8>();
        let mut opened = 0;
        for (group, words) in groups.iter().enumerate() {
            // Laid end to end, one word's openings lie beside the next word's closings.
            let entries = words.iter().rev().fold(0, |entries, word| entries << 8 | entry(word));
            let pairs = entries & (entries << 4 | opened) & 0x0f0f_0f0f_0f0f_0f0f;
            if pairs != 0 {
                return Some(group * 8 + pairs.trailing_zeros() as usize / 8 - 1);
            }
            opened = entries >> 60;
        }
        let closes = |entry: u64| std::mem::replace(&mut opened, entry >> 4) & entry != 0;
        let closing = rest.iter().map(entry).chain([u64::from(LONE)]).position(closes)?;
        Some(groups.len() * 8 + closing - 1)
    }
}

#[inline(always)]
fn holds((&byte, set): (&u8, &ByteSet)) -> bool {
    set[usize::from(byte >> 6)] >> (byte & 63) & 1 == 1
}

fn byte_sets(pattern: &str) -> Vec<ByteSet> {
    let set_of = |byte: u8| if byte == b'#' { 0x3ff_u128 << b'0' } else { 1 << byte };
    let mut bytes = pattern.bytes();
    let mut sets = Vec::new();
    while let Some(byte) = bytes.next() {
        let set = match byte {
            b'{' => bytes.by_ref().take_while(|&byte| byte != b'}').fold(0, |set, byte| set | set_of(byte)),
            _ => set_of(byte),
        };
        sets.push([set as u64, (set >> 64) as u64, 0, 0]);
    }
    sets
}

fn members(set: &ByteSet) -> impl Iterator<Item = u8> + use<> {
    let set = u128::from(set[1]) << 64 | u128::from(set[0]);
    let rest = std::iter::successors(Some(set), |set| Some(set & set.wrapping_sub(1)));
    rest.take_while(|&set| set != 0).map(|set| set.trailing_zeros() as u8)
}

fn spellings(sets: &[ByteSet]) -> Vec<u32> {
    let extend = |words: Vec<u32>, set| {
        words.iter().flat_map(|word| members(set).map(move |byte| word << 8 | u32::from(byte))).collect()
    };
    sets.iter().rev().fold(vec![0], extend)
}

/// Roughly how often a word turns up in a log.
fn commonness(word: &[ByteSet]) -> u64 {
    const EVERYWHERE: &[u8] =
        b"     NCCL INFO nranks [Rank rank=0 /torch/distributed/checkpoint.py: UserWarning: of the \
        DeepSpeed version training iteration embedding collective process loss_scale saved error: 0000";
    let of_byte = |byte| match byte {
        b' ' | b'e' | b't' | b'i' | b'o' | b'n' | b'r' | b'a' | b's' => 6,
        b'a'..=b'z' | b'.' | b':' | b'0'..=b'9' => 3,
        _ => 1,
    };
    let is_everywhere = EVERYWHERE.windows(WORD).any(|known| known.iter().zip(word).all(holds));
    word.iter().map(|set| members(set).map(of_byte).sum::<u64>()).product::<u64>() + 5000 * u64::from(is_everywhere)
}

#[test]
fn the_search_agrees_with_a_regex() {
    let patterns = ["ab ab #", "{ab}bbb ab", "aaaaaaab ab b"];
    let oracles =
        ["^ab ab [0-9]", "^[ab]bbb ab", "^aaaaaaab ab b"].map(|regex| regex::bytes::Regex::new(regex).unwrap());
    let triggers = Triggers::new(patterns.into_iter().zip(0..));
    let mut random = fastrand::Rng::with_seed(2);
    let mut total = 0;
    for _ in 0..500 {
        let text = (0..random.usize(..40))
            .map(|_| ["ab ", "bb", "aaaa", "b", "7", "é", "aaaab ab b"][random.usize(..7)])
            .collect::<String>();
        let (text, mut found, mut expected) = (text.as_bytes(), Vec::new(), Vec::new());
        triggers.find(text, |hit| {
            found.push((hit.start, hit.target));
            None::<()>
        });
        for start in 0..text.len() {
            expected
                .extend((0..3).filter(|&which| oracles[which].is_match(&text[start..])).map(|which| (start, which)));
        }
        found.sort_unstable();
        total += found.len();
        assert_eq!(found, expected);
    }
    assert!(total > 50);
}
