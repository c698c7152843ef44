//! A cursor over bytes, so that a parser reads like the line it parses.

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub rest: &'a [u8],
}

/// Whether `text` starts like `form`, in which `0` stands for any digit.
pub fn starts_like(text: &[u8], form: &[u8]) -> bool {
    let fits = |(&byte, &wanted): (&u8, &u8)| if wanted == b'0' { byte.is_ascii_digit() } else { byte == wanted };
    text.len() >= form.len() && text.iter().zip(form).all(fits)
}

/// The value of a run of digits. One too long for 64 bits gives the largest value.
#[inline(always)]
pub fn value_of(digits: &[u8]) -> i64 {
    if digits.len() > 18 {
        return i64::MAX;
    }
    digits.iter().fold(0, |value, digit| value * 10 + i64::from(digit & 15))
}

/// A table that says of each byte whether it is a letter or one of `others`.
pub const fn letters_and(others: &[u8]) -> [bool; 256] {
    let (mut table, mut at) = ([false; 256], 0);
    while at < 256 {
        table[at] |= (at as u8).is_ascii_alphabetic();
        if at < others.len() {
            table[others[at] as usize] = true;
        }
        at += 1;
    }
    table
}

pub fn is_line_end(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn new(rest: &'a [u8]) -> Self {
        Self { rest }
    }

    /// The next byte. The end of the input reads as the end of a line.
    #[inline(always)]
    pub fn peek(&self) -> u8 {
        self.rest.first().copied().unwrap_or(b'\n')
    }

    #[inline(always)]
    pub fn take(&mut self, len: usize) -> &'a [u8] {
        let taken;
        (taken, self.rest) = self.rest.split_at(len);
        taken
    }

    #[inline(always)]
    pub fn eat(&mut self, literal: &[u8]) -> Option<()> {
        self.rest = self.rest.strip_prefix(literal)?;
        Some(())
    }

    /// `eat` for a short literal that is only known at run time, where a call to `memcmp` would cost more than the
    /// comparison.
    #[inline(always)]
    pub fn eat_name(&mut self, name: &[u8]) -> Option<()> {
        let (text, rest) = self.rest.split_at_checked(name.len())?;
        let same = match (text.last_chunk::<8>(), name.last_chunk::<8>()) {
            (Some(a), Some(b)) => {
                a == b && text.as_chunks::<8>().0.iter().zip(name.as_chunks::<8>().0).all(|(a, b)| a == b)
            }
            _ => text.iter().zip(name).all(|(a, b)| a == b),
        };
        same.then(|| self.rest = rest)
    }

    #[inline(always)]
    pub fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        self.take(self.rest.iter().position(|&byte| !wanted(byte)).unwrap_or(self.rest.len()))
    }

    #[inline(always)]
    pub fn spaces(&mut self) -> usize {
        self.take_while(|byte| byte == b' ' || byte == b'\t').len()
    }

    /// A `|`, with any spaces around it.
    #[inline(always)]
    pub fn bar(&mut self) -> Option<()> {
        let mut next = *self;
        next.spaces();
        next.eat(b"|")?;
        next.spaces();
        *self = next;
        Some(())
    }

    #[inline(always)]
    pub fn digits(&mut self) -> Option<&'a [u8]> {
        Some(self.take_while(|byte| byte.is_ascii_digit())).filter(|digits| !digits.is_empty())
    }

    #[inline(always)]
    pub fn uint(&mut self) -> Option<i64> {
        let (value, count) = self.accumulate(0);
        (count > 0).then_some(if count > 18 { i64::MAX } else { value as i64 })
    }

    #[inline(always)]
    fn accumulate(&mut self, mut value: u64) -> (u64, usize) {
        let before = self.rest.len();
        while let [byte @ b'0'..=b'9', rest @ ..] = self.rest {
            value = value.wrapping_mul(10).wrapping_add(u64::from(byte - b'0'));
            self.rest = rest;
        }
        (value, before - self.rest.len())
    }

    #[inline(always)]
    pub fn padded_float(&mut self) -> Option<f64> {
        while self.eat(b" ").is_some() {}
        self.float()
    }

    #[inline(always)]
    pub fn float(&mut self) -> Option<f64> {
        const POWERS: [f64; 16] =
            [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
        // Up to 15 digits and a power of ten are both exact, so one division rounds correctly.
        let mut short = *self;
        let (whole, before) = short.accumulate(0);
        let (digits, after) = if short.eat(b".").is_some() { short.accumulate(whole) } else { (whole, 0) };
        let is_exact = before > 0 && before + after <= 15;
        if is_exact && !matches!(short.peek(), b'e' | b'E' | b'-') {
            *self = short;
            return Some(digits as i64 as f64 / POWERS[after & 15]);
        }
        // Megatron's form of a loss or a learning rate only moves the point.
        if is_exact && let [b'E', sign @ (b'+' | b'-'), b'0', digit @ b'0'..=b'9', b' ', ..] = *short.rest {
            let exponent = usize::from(digit - b'0');
            if let Some(power) = POWERS.get(if sign == b'-' { after + exponent } else { after.wrapping_sub(exponent) })
            {
                self.rest = &short.rest[4..];
                return Some(digits as i64 as f64 / power);
            }
        }
        if !matches!(self.peek(), b'0'..=b'9' | b'-' | b'+' | b'.' | b'n' | b'N' | b'i' | b'I') {
            return None;
        }
        let (value, len) = any_float(self.rest)?;
        self.take(len);
        Some(value)
    }
}

#[inline(never)]
fn any_float(text: &[u8]) -> Option<(f64, usize)> {
    let (value, len) = fast_float2::parse_partial::<f64, _>(text).ok()?;
    let (number, rest) = text.split_at(len);
    if starts_like(rest, b"-00-00") {
        // Another record's date is glued to the number, which has swallowed its year.
        let number = number.get(..len.checked_sub(4)?)?;
        return Some((fast_float2::parse(number).ok()?, number.len()));
    }
    // `info` and `nano` are words.
    let is_word = !value.is_finite() && rest.first().is_some_and(u8::is_ascii_alphabetic);
    (!is_word).then_some((value, len))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_agree_with_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let value = random.f64() * 10_f64.powi(random.i32(-9..19)) * if random.u8(..8) == 0 { -1.0 } else { 1.0 };
            let places = random.usize(..19);
            let text = match random.u8(..3) {
                0 => format!("{value:.places$}"),
                1 => format!("{value:.places$E}"),
                _ => format!("{:.places$}E{:+03}", 10.0 * random.f64(), random.i32(-12..12)),
            };
            let line = format!("{text} | next");
            let mut cursor = Cursor::new(line.as_bytes());
            assert_eq!(cursor.float(), text.parse().ok(), "{text}");
            assert_eq!(cursor.rest, b" | next");
        }
    }

    #[test]
    fn words_and_glued_dates_are_not_part_of_a_number() {
        assert_eq!(Cursor::new(b"info").float(), None);
        assert_eq!(Cursor::new(b"-inf |").float(), Some(f64::NEG_INFINITY));
        assert_eq!(Cursor::new(b"4.402031-01-08 06:51:24").float(), Some(4.4));
        assert_eq!(Cursor::new(b"2031-01-08").float(), None);
    }
}
