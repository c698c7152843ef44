//! torch's store-based barrier, which every rank passes once for each process group.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::RankLimit;
use crate::tables::{Barriers, Origin, Phase};
use crate::text::cursor::{Cursor, starts_like, value_of};

pub const TRIGGERS: &[&str] = &["Added key:{ \n\r}", ": Completed", "Waiting in store", "Timed out initializing"];

#[cfg(test)]
pub const EXAMPLES: &[super::Example] = &[
    ("INFO:root:Added key: store_based_barrier_key:9 to store for rank: 41", 1),
    ("Added key: store_based_barrier_key:5be1a0 to store for rank: 41", 1),
    ("Rank 41: Completed store-based barrier for 48 nodes.", 1),
    (
        "Rank 4: Completed store-based barrier for key:store_based_barrier_key:9 with 48 nodes.Added key: store_based_barrier_key:10 to store for rank: 7",
        2,
    ),
    (
        "Waiting in store based barrier to initialize process group for rank: 4, key: store_based_barrier_key:9 (world_size=48, worker_count=40, timeout=0:30:00)",
        1,
    ),
    (
        "Waiting in store based barrier to initialize process group for 10.0 secondsrank: 4, key: store_based_barrier_key:9 (world_size=48, num_workers_joined=40, timeout=0:30:00 error=wait timeout after 10000ms)",
        1,
    ),
    (
        "RuntimeError: Timed out initializing process group in store based barrier on rank: 4, for key: store_based_barrier_key:9 (world_size=48, worker_count=47, timeout=0:30:00)",
        1,
    ),
    (
        "torch.distributed.DistStoreError: Timed out initializing process group in store based barrier on rank 4, for key: store_based_barrier_key:9 (world_size=48, num_workers_joined=47, timeout=1 day, 0:00:00)",
        1,
    ),
    (
        "[03/02/31 10:00:01] INFO     Added key:          distributed_c10d.py:228\n     store_based_barrier_key:1 to store\n     for rank: 3",
        1,
    ),
    ("Epoch 3: Completed in 4 s", 0),
];

struct Message {
    phase: Phase,
    key: Option<i64>,
    world_size: Option<i64>,
    arrived: Option<i64>,
}

/// The two common messages, on one line. Leaves the cursor behind the message.
#[inline(always)]
pub fn parse(cursor: &mut Cursor, origin: &Origin, barriers: &mut Barriers, ranks: &mut RankLimit) -> Option<()> {
    if cursor.eat(b"Added key: store_based_barrier_key:").is_some() {
        let key = cursor.uint();
        cursor.eat(b" to store for rank: ")?;
        let rank = last_number(cursor)?.and_then(|rank| ranks.admit(rank));
        push(
            Message { phase: Phase::Added, key, world_size: None, arrived: None },
            &Origin { rank, ..*origin },
            barriers,
            ranks,
        );
    } else {
        cursor.eat(b": Completed store-based barrier for key:store_based_barrier_key:")?;
        let key = cursor.uint();
        cursor.eat(b" with ")?;
        let world_size = cursor.uint();
        cursor.eat(b" nodes.")?;
        push(Message { phase: Phase::Completed, key, world_size, arrived: None }, origin, barriers, ranks);
    }
    Some(())
}

/// A number that ends its message. Digits of the next record can be glued to it, and then it may be unknown.
#[inline(always)]
fn last_number(cursor: &mut Cursor) -> Option<Option<i64>> {
    let mut digits = *cursor;
    let value = cursor.uint()?;
    if !matches!(cursor.peek(), b'-' | b':' | b'/') {
        return Some(Some(value));
    }
    let len = digits.rest.len() - cursor.rest.len();
    let own = (starts_like(cursor.rest, b"-00-00") && len > 4).then(|| digits.take(len - 4));
    *cursor = digits;
    Some(own.map(value_of))
}

/// Every version of every message, in text that went through `squeeze`.
static SQUEEZED: LazyLock<[(Phase, Regex); 4]> = LazyLock::new(|| {
    const KEY: &str = r"store_based_barrier_key:(?<key>\w+?)";
    const COUNTS: &str = r"\(world_size=(?<world>\d+),\w+=(?<arrived>\d+),";
    [
        (Phase::Added, format!(r"Addedkey:{KEY}tostoreforrank:(?<rank>\d+)$")),
        (Phase::Completed, format!(r":Completedstore-basedbarrierfor(?:key:{KEY}with)?(?<world>\d+)nodes")),
        (Phase::Waiting, format!(r"Waitinginstore[\w.]*rank:(?<rank>\d+),key:{KEY}{COUNTS}")),
        (Phase::TimedOut, format!(r"Timedoutinitializing\w*rank:?(?<rank>\d+),forkey:{KEY}{COUNTS}")),
    ]
    .map(|(phase, pattern)| (phase, Regex::new(&format!("(?-u)^{pattern}")).expect("a valid pattern")))
});

/// Appends a fragment of a message without its white space, which wrapping adds and removes at will, and without the
/// `file.py:12` that Rich puts in the right margin.
pub fn squeeze(fragment: &[u8], into: &mut Vec<u8>) {
    const LONGEST: usize = 400;
    let words = fragment[..fragment.len().min(LONGEST)].split(u8::is_ascii_whitespace);
    into.extend(words.filter(|word| !word.windows(4).any(|part| part == b".py:")).flatten());
}

pub fn parse_squeezed(text: &[u8], origin: &Origin, barriers: &mut Barriers, ranks: &mut RankLimit) -> Option<()> {
    let (phase, found) = SQUEEZED.iter().find_map(|(phase, regex)| Some((*phase, regex.captures(text)?)))?;
    // A key that is a hash belongs to a group that synchronises only its members.
    let number = |name| {
        found.name(name).map(|text| text.as_bytes()).filter(|text| text.iter().all(u8::is_ascii_digit)).map(value_of)
    };
    let rank = number("rank").map_or(origin.rank, |rank| ranks.admit(rank));
    let message = Message { phase, key: number("key"), world_size: number("world"), arrived: number("arrived") };
    push(message, &Origin { rank, ..*origin }, barriers, ranks);
    Some(())
}

#[inline(always)]
fn push(message: Message, origin: &Origin, barriers: &mut Barriers, ranks: &mut RankLimit) {
    let row = barriers.commit_one(origin);
    barriers.phase.0.push(message.phase as i8);
    barriers.key.set(row, message.key.and_then(|key| key.try_into().ok()));
    barriers.world_size.set(row, message.world_size.and_then(|size| ranks.admit(size)));
    barriers.arrived.set(row, message.arrived.and_then(|count| ranks.admit(count)));
}

#[test]
fn the_cursor_agrees_with_the_regexes() {
    let mut random = fastrand::Rng::with_seed(4);
    let (mut fast, mut slow, mut ranks) = (Barriers::default(), Barriers::default(), RankLimit::default());
    for _ in 0..1000 {
        let (key, number) = (random.u32(..5000), random.u32(..5000));
        let line = match random.bool() {
            true => format!("Added key: store_based_barrier_key:{key} to store for rank: {number}"),
            false => {
                format!(": Completed store-based barrier for key:store_based_barrier_key:{key} with {number} nodes.")
            }
        };
        let mut squeezed = Vec::new();
        squeeze(line.as_bytes(), &mut squeezed);
        parse(&mut Cursor::new(line.as_bytes()), &Origin::default(), &mut fast, &mut ranks).unwrap();
        parse_squeezed(&squeezed, &Origin::default(), &mut slow, &mut ranks).unwrap();
    }
    let columns =
        |table: &Barriers| [&table.rank, &table.key, &table.world_size].map(|column| column.values().to_vec());
    assert_eq!(columns(&fast), columns(&slow));
}
