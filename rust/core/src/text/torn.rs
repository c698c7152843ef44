//! A last line without a newline is mostly whole, as in a paste. But a kill can cut it in the middle of a number, which
//! would then be read as a smaller one.

use memchr::memmem::rfind;

/// How much of `line` can be trusted, given the line before it.
pub fn whole_part(line: &[u8], previous: &[u8]) -> usize {
    let digits = line.iter().rev().take_while(|byte| byte.is_ascii_digit() || **byte == b'.').count();
    let (before, number) = line.split_at(line.len() - digits);
    let is_torn = if before.ends_with(b"to store for rank: ") {
        // In a rank's own log, the line before names it in full.
        let named = [b"Rank ", number].concat();
        rfind(previous, &named).is_some_and(|at| previous.get(at + named.len()).is_some_and(u8::is_ascii_digit))
    } else {
        // Timers have two decimals.
        before.ends_with(b": ")
            && rfind(before, b"time (ms) |").is_some()
            && !matches!(number, [.., b'.', _, _] | [.., b'.', _, _, _])
    };
    if is_torn { before.len() } else { line.len() }
}

#[test]
fn a_number_that_was_cut_short_is_dropped() {
    let kept = |line: &'static str, previous: &str| &line[..whole_part(line.as_bytes(), previous.as_bytes())];
    assert_eq!(kept("time (ms) | fwd: 4.25 | bwd: 15", ""), "time (ms) | fwd: 4.25 | bwd: ");
    assert_eq!(kept("time (ms) | fwd: 4.25", ""), "time (ms) | fwd: 4.25");
    assert_eq!(kept("to store for rank: 22", "Rank 224: Completed"), "to store for rank: ");
    assert_eq!(kept("to store for rank: 224", "Rank 224: Completed"), "to store for rank: 224");
}
