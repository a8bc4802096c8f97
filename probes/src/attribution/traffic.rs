//! The traffic of a network namespace, from its `net/dev`.

use boxtop_model::{Key, Usage};

use crate::gain::gain;

/// Each with the columns that it sums.
const COUNTED: [(Key, &[usize]); 5] = [
    (Key::ReceivedBytes, &[0]),
    (Key::ReceivedPackets, &[1]),
    (Key::SentBytes, &[8]),
    (Key::SentPackets, &[9]),
    (Key::DroppedPackets, &[3, 11]),
];

type Totals = [u64; COUNTED.len()];

/// Interfaces, by name. They come and go with their totals, so a sum over all of them would jump.
pub struct Traffic(Box<[(Box<str>, Totals)]>);

impl Traffic {
    pub fn parse(table: &str) -> Self {
        let lines = table.lines().filter_map(|line| line.split_once(':')).filter(|(name, _)| name.trim() != "lo");
        let mut interfaces: Box<[_]> = lines.map(|(name, columns)| (name.trim().into(), totals(columns))).collect();
        interfaces.sort_unstable();
        Self(interfaces)
    }

    /// Of the interfaces that were there all along.
    pub fn since(&self, earlier: &Self) -> Usage {
        let mut sums = Totals::default();
        for (name, now) in &self.0 {
            let before = earlier.0.binary_search_by_key(&name, |(name, _)| name).ok();
            let gained = before.and_then(|at| gain(earlier.0[at].1, *now)).unwrap_or_default();
            sums = std::array::from_fn(|at| sums[at].saturating_add(gained[at]));
        }
        COUNTED.iter().map(|(key, _)| *key).zip(sums).collect()
    }
}

fn totals(columns: &str) -> Totals {
    let counts: Vec<u64> = columns.split_ascii_whitespace().map(|count| count.parse().unwrap_or(0)).collect();
    COUNTED.map(|(_, columns)| columns.iter().filter_map(|at| counts.get(*at)).fold(0, |sum, n| n.saturating_add(sum)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interfaces_that_come_go_reset_or_wrap_leave_the_others_exact() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut received: [Option<u32>; 5] = [None; 5];
        let mut earlier = Traffic::parse("");
        for _ in 0..2000 {
            let mut expected = 0;
            for total in &mut received {
                *total = match (*total, random.u8(..8)) {
                    (_, 0) => None,
                    // A card that is moved into the namespace brings its past along.
                    (None, _) => Some(random.u32(1..)),
                    (Some(1..), 1) => Some(0),
                    (Some(before), _) => {
                        let bytes = random.u32(..1 << 30);
                        let (after, wrapped) = before.overflowing_add(bytes);
                        expected += if wrapped { 0 } else { u64::from(bytes) };
                        Some(after)
                    }
                };
            }
            let line = |(index, total): (usize, &Option<u32>)| Some(format!("eth{index}: {} 0\n", (*total)?));
            let now = Traffic::parse(&received.iter().enumerate().rev().filter_map(line).collect::<String>());
            assert_eq!(now.since(&earlier).get(Key::ReceivedBytes), expected);
            earlier = now;
        }
    }

    #[test]
    fn fuzz_traffic() {
        let earlier = Traffic::parse("lo: 0\neth0: 0\n");
        boxtop_fuzz::text(&["Inter-| Receive\n  lo: 5 5\n  eth0: 10 1 0 2 0 0 0 0 20 3 0 4\n"], |table| {
            let passed = Traffic::parse(table).since(&earlier);
            COUNTED.map(|(key, _)| passed.get(key)) == [10, 1, 20, 3, 6]
        });
    }
}
