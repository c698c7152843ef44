//! One file per family of messages. A family names the triggers that its lines hold, parses such a line into rows, and
//! carries examples. It keeps no state between lines.

pub mod arguments;
pub mod barriers;
pub mod events;
pub mod iterations;
pub mod patterns;
pub mod progress;
pub mod requirements;
mod signatures;
pub mod stragglers;
pub mod timer_blocks;
pub mod timers;

use std::sync::LazyLock;

use crate::text::triggers::Triggers;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Family {
    Timers,
    Barriers,
    Iterations,
    Validation,
    Progress,
    Stragglers,
    TimerBlock,
    RankTimer,
    Arguments,
    Events,
    Raise,
    /// runsift's own output, which quotes records. `watch` often writes into the log that it reads.
    Quotation,
}

/// A family, and for events the row of the signature table.
pub type Target = (Family, usize);

pub static TRIGGERS: LazyLock<Triggers<Target>> = LazyLock::new(|| {
    let families = [
        (Family::Timers, timers::TRIGGERS),
        (Family::Barriers, barriers::TRIGGERS),
        (Family::Iterations, iterations::TRIGGERS),
        (Family::Validation, iterations::VALIDATION_TRIGGERS),
        (Family::Progress, progress::TRIGGERS),
        (Family::Stragglers, stragglers::TRIGGERS),
        (Family::TimerBlock, timer_blocks::TRIGGERS),
        (Family::RankTimer, timer_blocks::RANK_TRIGGERS),
        (Family::Arguments, arguments::TRIGGERS),
        (Family::Raise, events::RAISE_TRIGGERS),
        (Family::Quotation, &["  Evidence: "]),
    ];
    let events =
        signatures::SIGNATURES.iter().enumerate().map(|(row, signature)| ((Family::Events, row), signature.triggers));
    let all = families.into_iter().map(|(family, triggers)| ((family, 0), triggers)).chain(events);
    Triggers::new(all.flat_map(|(target, triggers)| triggers.iter().map(move |&trigger| (trigger, target))))
});

/// Ranks and world sizes, and how many of them were past the limit.
#[derive(Default)]
pub struct RankLimit {
    pub exceeded: u64,
}

impl RankLimit {
    #[inline(always)]
    pub fn admit(&mut self, value: i64) -> Option<i32> {
        let fits = (0..=i64::from(crate::limits::RANKS)).contains(&value);
        if !fits {
            self.exceeded += 1;
        }
        fits.then_some(value as i32)
    }
}

/// A line, and how many rows it gives.
#[cfg(test)]
pub type Example = (&'static str, usize);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::Parser;

    fn examples() -> Vec<(Family, Example)> {
        let families = [
            (Family::Timers, timers::EXAMPLES),
            (Family::Barriers, barriers::EXAMPLES),
            (Family::Iterations, iterations::EXAMPLES),
            (Family::Validation, iterations::VALIDATION_EXAMPLES),
            (Family::Progress, progress::EXAMPLES),
            (Family::Stragglers, stragglers::EXAMPLES),
            (Family::TimerBlock, timer_blocks::EXAMPLES),
            (Family::RankTimer, timer_blocks::RANK_EXAMPLES),
            (Family::Arguments, arguments::EXAMPLES),
            (Family::Raise, events::RAISE_EXAMPLES),
        ];
        let events = signatures::SIGNATURES
            .iter()
            .map(|signature| (Family::Events, (signature.example, usize::from(signature.role.is_some()))));
        families
            .iter()
            .flat_map(|&(family, lines)| lines.iter().map(move |&example| (family, example)))
            .chain(events)
            .collect()
    }

    #[test]
    fn exactly_one_family_claims_each_example() {
        for prefix in ["", "gpu-3: [default1]:", " 12: "] {
            for (family, (example, rows)) in examples() {
                let mut parser = Parser::new(Vec::new());
                parser.feed(example.lines().flat_map(|line| [prefix, line, "\n"]).collect::<String>().as_bytes());
                assert_eq!(parser.rows.len(), rows, "{prefix}{example}");
                parser.claims.dedup();
                assert_eq!(parser.claims, if rows > 0 { vec![family] } else { vec![] }, "{prefix}{example}");
            }
        }
    }
}
