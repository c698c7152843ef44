//! Finds the lines worth parsing, at a cost that does not depend on how many kinds there are.
//!
//! A trigger is at least seven bytes long, so wherever it stands it covers a whole word of any grid of four-byte words.
//! The search therefore reads the text a word at a time and asks one table whether any trigger holds that word. The
//! vectorised searchers in `aho-corasick` stop at 64 literals, and slow down well before that.

use foldhash::HashMap;

const WORD: usize = 4;

/// One bit for each ASCII byte.
type ByteSet = u128;

struct Trigger<T> {
    bytes: Vec<ByteSet>,
    target: T,
}

pub struct Triggers<T> {
    triggers: Vec<Trigger<T>>,
    filter: Box<[bool; 1 << 16]>,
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
        let mut all = Self { triggers: Vec::new(), filter: Box::new([false; 1 << 16]), words: HashMap::default() };
        for (pattern, target) in patterns {
            let bytes = byte_sets(pattern);
            let windows = 0..(bytes.len() + 2).saturating_sub(2 * WORD);
            let rarest = windows.min_by(|&a, &b| commonness(&bytes[a..]).total_cmp(&commonness(&bytes[b..])));
            let first = rarest.unwrap_or_else(|| panic!("the trigger {pattern:?} is shorter than seven bytes"));
            for offset in first..first + WORD {
                for word in spellings(&bytes[offset..offset + WORD]) {
                    all.filter[slot(word.to_le_bytes())] = true;
                    all.words.entry(word).or_default().push((all.triggers.len(), offset));
                }
            }
            all.triggers.push(Trigger { bytes, target });
        }
        all
    }

    /// Calls `visit` with each trigger in `text` until it returns something.
    #[inline]
    pub fn find<R>(&self, text: &[u8], mut visit: impl FnMut(Hit<T>) -> Option<R>) -> Option<R> {
        let words = text.as_chunks::<WORD>().0;
        let mut next = 0;
        loop {
            let index = next + self.candidate(&words[next..])?;
            next = index + 1;
            for &(trigger, offset) in self.words.get(&u32::from_le_bytes(words[index])).map_or(&[][..], Vec::as_slice) {
                let Trigger { bytes, target } = &self.triggers[trigger];
                let Some(start) = (index * WORD).checked_sub(offset) else { continue };
                let end = start + bytes.len();
                let holds = |(&byte, set): (&u8, &ByteSet)| byte < 128 && set >> byte & 1 == 1;
                if text.get(start..end).is_some_and(|text| text.iter().zip(bytes).all(holds))
                    && let Some(result) = visit(Hit { start, end, target: *target })
                {
                    return Some(result);
                }
            }
        }
    }

    #[inline(always)]
    fn candidate(&self, words: &[[u8; WORD]]) -> Option<usize> {
        let (groups, rest) = words.as_chunks::<8>();
        for (group, words) in groups.iter().enumerate() {
            if let Some(index) = words.iter().position(|&word| self.filter[slot(word)]) {
                return Some(group * 8 + index);
            }
        }
        rest.iter().position(|&word| self.filter[slot(word)]).map(|index| groups.len() * 8 + index)
    }
}

fn byte_sets(pattern: &str) -> Vec<ByteSet> {
    let set_of = |byte: u8| if byte == b'#' { 0x3ff << b'0' } else { 1 << byte };
    let mut bytes = pattern.bytes();
    let mut sets = Vec::new();
    while let Some(byte) = bytes.next() {
        sets.push(match byte {
            b'{' => bytes.by_ref().take_while(|&byte| byte != b'}').fold(0, |set, byte| set | set_of(byte)),
            _ => set_of(byte),
        });
    }
    sets
}

fn members(set: ByteSet) -> impl Iterator<Item = u8> {
    let rest = std::iter::successors(Some(set), |set| Some(set & set.wrapping_sub(1)));
    rest.take_while(|&set| set != 0).map(|set| set.trailing_zeros() as u8)
}

fn spellings(sets: &[ByteSet]) -> Vec<u32> {
    let extend = |words: Vec<u32>, &set| {
        words.iter().flat_map(|word| members(set).map(move |byte| word << 8 | u32::from(byte))).collect()
    };
    sets.iter().rev().fold(vec![0], extend)
}

/// Roughly how often the first four words of `sets` turn up in a log.
fn commonness(sets: &[ByteSet]) -> f32 {
    let of_byte = |byte| match byte {
        b' ' | b'e' | b't' | b'i' | b'o' | b'n' | b'r' | b'a' | b's' => 6.0,
        b'a'..=b'z' | b'.' | b':' | b'0'..=b'9' => 3.0,
        _ => 1.0,
    };
    let of_word = |word: &[ByteSet]| word.iter().map(|&set| members(set).map(of_byte).sum::<f32>()).product::<f32>();
    sets.windows(WORD).take(WORD).map(of_word).sum()
}

#[test]
fn the_search_agrees_with_a_regex() {
    let patterns = ["ab ab #", "{ab}bbb ab", "aaaaaaab b"];
    let oracles = ["^ab ab [0-9]", "^[ab]bbb ab", "^aaaaaaab b"].map(|regex| regex::bytes::Regex::new(regex).unwrap());
    let triggers = Triggers::new(patterns.into_iter().zip(0..));
    let mut random = fastrand::Rng::with_seed(2);
    let mut total = 0;
    for _ in 0..500 {
        let text = (0..random.usize(..40))
            .map(|_| ["ab ", "bb", "aaaa", "b", "7", "é"][random.usize(..6)])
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
