//! A user's own line format: a regex whose named groups become metrics.

use regex::bytes::{CaptureLocations, Regex};

use super::RankLimit;
use crate::Error;
use crate::tables::{Metrics, Origin};
use crate::text::cursor::Cursor;

#[derive(Clone)]
pub struct Pattern {
    regex: Regex,
    groups: CaptureLocations,
}

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self, Error> {
        let refuse = |why: &str| Error::Pattern(format!("the pattern {pattern:?} {why}"));
        let regex = Regex::new(pattern).map_err(|error| {
            let cause = error.to_string();
            refuse(&format!("is not valid: {}", cause.lines().last().unwrap_or("").trim_start_matches("error: ")))
        })?;
        if regex.capture_names().flatten().all(|name| name == "step" || name == "rank") {
            return Err(refuse(r"names no metric: add a group such as (?P<loss>\S+)"));
        }
        Ok(Self { groups: regex.capture_locations(), regex })
    }

    pub fn matches(&mut self, text: &[u8]) -> bool {
        self.regex.captures_read(&mut self.groups, text).is_some()
    }

    /// Records the match that `matches` found in `text`.
    pub fn record(&self, text: &[u8], origin: &Origin, metrics: &mut Metrics, ranks: &mut RankLimit) -> Option<()> {
        let (mut step, mut rank) = (None, origin.rank);
        for (index, name) in self.regex.capture_names().enumerate() {
            let (Some(name), Some((start, end))) = (name, self.groups.get(index)) else { continue };
            match (name, super::progress::number(&mut Cursor::new(text[start..end].trim_ascii()))) {
                (_, None) => {}
                ("step", Some(value)) => step = super::progress::as_step(value),
                ("rank", Some(value)) => rank = ranks.admit(value as i64),
                (_, Some(value)) => metrics.push(name.as_bytes(), value),
            }
        }
        (!metrics.commit_step(step, &Origin { rank, ..*origin }).is_empty()).then_some(())
    }
}
