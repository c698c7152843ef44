//! Finds timestamps and turns them into microseconds, in whatever zone they were written.

use super::cursor::{starts_like, value_of};

const SECOND: i64 = 1_000_000;
pub const DAY: i64 = 86_400 * SECOND;
/// glog leaves out the year. Such a time stays in this leap year until the store knows a better one.
const NO_YEAR: i64 = 4;

#[derive(Clone, Copy, PartialEq, Debug)]
enum Date {
    YearFirst,
    MonthFirst,
    ShortYear,
    Yearless,
}

/// Where the parts of a timestamp are in a line.
#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Stamp {
    form: Date,
    pub start: usize,
    clock: usize,
    /// How many digits of the fraction count.
    places: usize,
    pub end: usize,
}

impl Stamp {
    /// The stamp whose `HH:MM:SS` is at `clock`.
    fn around(text: &[u8], clock: usize) -> Option<Self> {
        const DATES: [(&[u8], Date); 6] = [
            (b"0000-00-00", Date::YearFirst),
            (b"0000/00/00", Date::YearFirst),
            (b"00/00/0000", Date::MonthFirst),
            (b"00/00/00", Date::ShortYear),
            (b"0000", Date::Yearless),
            (b"000", Date::Yearless),
        ];
        let (separator, before) = text[..clock].split_last()?;
        if !starts_like(&text[clock..], b"00:00:00") || !b" T_".contains(separator) {
            return None;
        }
        let (start, form) = DATES.iter().find_map(|&(date, form)| {
            let start = before.len().checked_sub(date.len())?;
            let has_level = matches!(before[..start], [.., b'V' | b'I' | b'W' | b'E' | b'C' | b'F']);
            (starts_like(&before[start..], date) && (form != Date::Yearless || has_level)).then_some((start, form))
        })?;
        let digits = match &text[clock + 8..] {
            [b'.' | b',', fraction @ ..] => fraction.iter().take_while(|byte| byte.is_ascii_digit()).count(),
            _ => 0,
        };
        // c10 takes its nine digits from the monotonic clock, so they say nothing of the wall clock.
        let places = if form == Date::Yearless && digits == 9 { 0 } else { digits.min(6) };
        Some(Self { form, start, clock, places, end: clock + 8 + usize::from(digits > 0) + digits })
    }

    /// Every stamp in `text` from `from` on.
    pub fn all(text: &[u8], from: usize) -> impl Iterator<Item = Self> {
        memchr::memchr_iter(b':', &text[from..])
            .filter_map(move |colon| Self::around(text, (from + colon).checked_sub(2)?))
    }

    /// The stamp that starts exactly at `start`.
    pub fn at(text: &[u8], start: usize) -> Option<Self> {
        [11, 9, 5, 4].iter().find_map(|date| {
            Self::around(text, Some(start + date).filter(|&clock| clock < text.len())?)
                .filter(|stamp| stamp.start == start)
        })
    }
}

#[derive(Default)]
pub struct Clock {
    /// The start of the last stamp, which covers its date, hour and minute, and the time of that minute.
    minute: Option<([u8; 16], Option<i64>)>,
    pub first_dated: Option<i64>,
    pub has_yearless: bool,
}

impl Clock {
    #[inline(always)]
    pub fn read(&mut self, text: &[u8], stamp: &Stamp) -> Option<i64> {
        const SCALE: [i64; 8] = [0, 100_000, 10_000, 1000, 100, 10, 1, 0];
        let minute = match (&self.minute, text[stamp.start..].first_chunk()) {
            (Some((known, minute)), Some(start)) if known == start => *minute,
            (_, start) => {
                let minute = self.read_minute(text, stamp);
                self.minute = start.map(|start| (*start, minute));
                minute
            }
        }?;
        let seconds = &text[stamp.clock + 6..stamp.end];
        let fraction = match *seconds {
            [_, _, _, a, b, c] => value_of(&[a, b, c]),
            _ => seconds.get(3..3 + stamp.places).map_or(0, value_of),
        };
        Some(minute + value_of(&seconds[..2]) * SECOND + fraction * SCALE[stamp.places & 7])
    }

    #[cold]
    fn read_minute(&mut self, text: &[u8], stamp: &Stamp) -> Option<i64> {
        let date = &text[stamp.start..stamp.clock - 1];
        let number = |from: usize, to: usize| value_of(&date[from..to]);
        let (year, month, day) = match stamp.form {
            Date::YearFirst => (number(0, 4), number(5, 7), number(8, 10)),
            Date::MonthFirst => (number(6, 10), number(0, 2), number(3, 5)),
            Date::ShortYear => (2000 + number(6, 8), number(0, 2), number(3, 5)),
            Date::Yearless => (NO_YEAR, value_of(date) / 100, value_of(date) % 100),
        };
        let (hour, minute) = (value_of(&text[stamp.clock..][..2]), value_of(&text[stamp.clock + 3..][..2]));
        let is_dated = stamp.form != Date::Yearless;
        if !(1..=12).contains(&month) || !(1..=31).contains(&day) || hour > 23 || minute > 59 || is_dated && year < 1970
        {
            return None;
        }
        let time = midnight(year, month, day) + (hour * 60 + minute) * 60 * SECOND;
        self.first_dated = self.first_dated.or(is_dated.then_some(time));
        self.has_yearless |= !is_dated;
        Some(time)
    }
}

fn midnight(year: i64, month: i64, day: i64) -> i64 {
    // Counting from March puts the leap day at the end of the year.
    let (year, month) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    (year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 719_469) * DAY
}

/// Moves a time that was logged without a year to the year that brings it nearest to `reference`.
pub fn with_year(time: i64, reference: i64) -> i64 {
    if time >= 0 {
        return time;
    }
    let month = if time < midnight(NO_YEAR, 3, 1) { 1 } else { 3 };
    let year = 1970 + reference / (DAY / 400 * 146_097);
    let candidates = (year - 1..=year + 1).map(|year| time - midnight(NO_YEAR, month, 1) + midnight(year, month, 1));
    candidates.min_by_key(|candidate| (candidate - reference).abs()).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(text: &str) -> Option<i64> {
        Clock::default().read(text.as_bytes(), &Stamp::all(text.as_bytes(), 0).next()?)
    }

    #[test]
    fn every_spelling_gives_the_same_instant() {
        let noon = 1_709_208_000 * SECOND;
        for text in ["2024-02-29 12:00:00", "x [2024/02/29T12:00:00]", "02/29/2024 12:00:00", "[02/29/24 12:00:00]"] {
            assert_eq!(time(text), Some(noon), "{text}");
        }
        assert_eq!(time("2024-02-29 12:00:01,25"), Some(noon + 1_250_000));
        assert_eq!(time("2024-02-29T12:00:00.123456789Z"), Some(noon + 123_456));
        assert_eq!(time("[E229 12:00:00.999999999").map(|time| with_year(time, noon - 9 * DAY)), Some(noon));
        assert_eq!(time("2024-13-01 12:00:00"), None);
        assert_eq!(time("step 4150 09:12:40"), None);
    }

    #[test]
    fn a_missing_year_follows_new_year() {
        let eve = time("2030-12-31 23:59:00").unwrap();
        assert_eq!(time("W0101 00:01:00.000000").map(|time| with_year(time, eve)), time("2031-01-01 00:01:00"));
    }
}
