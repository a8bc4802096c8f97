//! Sampled call stacks, and the views made from them.

mod flame;
mod functions;
mod packed;
mod stack;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::AddAssign;

pub use flame::{Flame, Node, NodeId};
pub use functions::{Function, Growth};
pub use packed::{Damaged, Dictionary, Packer, Row, Unpacker};
use serde::{Deserialize, Serialize};
pub use stack::{Frame, FrameKind, Module, Stack};
use strum::{Display, EnumString, VariantNames};

use crate::text::Unit;
use crate::{PartId, Workload};

/// Distinct stacks that a [`Stacks`] holds before it sums up the lightest.
pub const MAX_STACKS: usize = 100_000;

/// What a profile weighs. Recordings store variants by position: add at the end.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Display,
    EnumString,
    VariantNames,
    Serialize,
    Deserialize,
)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Event {
    #[default]
    Cpu,
    /// Time asleep.
    OffCpu,
    BranchMisses,
    CacheMisses,
    PageFaults,
}

impl Event {
    pub fn names() -> &'static [&'static str] {
        Self::VARIANTS
    }

    /// Times are always sampled; counts only in a live profile.
    pub fn is_time(self) -> bool {
        matches!(self, Self::Cpu | Self::OffCpu)
    }

    pub fn unit(self) -> Unit {
        if self.is_time() { Unit::Nanoseconds } else { Unit::Count }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Weight {
    /// Nanoseconds or events.
    pub amount: u64,
    /// The observations that `amount` rests on.
    pub samples: u64,
}

impl Weight {
    pub fn one(amount: u64) -> Self {
        Self { amount, samples: 1 }
    }
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.amount = self.amount.saturating_add(other.amount);
        self.samples = self.samples.saturating_add(other.samples);
    }
}

/// The weight of each stack of each part. Totals stay whole however many stacks are summed up.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stacks {
    parts: HashMap<(PartId, Event), HashMap<Stack, Weight>>,
    len: usize,
}

impl Stacks {
    pub fn add(&mut self, part: PartId, event: Event, stack: Stack, weight: Weight) {
        self.insert(part, event, stack, weight);
        // Each part and event needs one stack, however light.
        if self.len > MAX_STACKS + 2 * self.parts.len() {
            self.shrink(MAX_STACKS / 2);
        }
    }

    fn insert(&mut self, part: PartId, event: Event, stack: Stack, weight: Weight) {
        let stacks = self.parts.entry((part, event)).or_default();
        *stacks.entry(stack).or_insert_with(|| {
            self.len += 1;
            Weight::default()
        }) += weight;
    }

    pub fn absorb(&mut self, later: &Self) {
        later.iter().for_each(|(part, event, stack, weight)| self.add(part, event, stack.clone(), weight));
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = (PartId, Event, &Stack, Weight)> {
        self.parts.iter().flat_map(|((part, event), stacks)| {
            stacks.iter().map(move |(stack, weight)| (*part, *event, stack, *weight))
        })
    }

    pub fn retain(&mut self, wanted: impl Fn(PartId, Event) -> bool) {
        self.parts.retain(|(part, event), _| wanted(*part, *event));
        self.len = self.parts.values().map(HashMap::len).sum();
    }

    /// Keeps the most often seen stacks, about `limit` in all. The others go under `[other stacks]`, with their
    /// innermost frame while there is room, so that the top functions stay right.
    pub fn shrink(&mut self, limit: usize) {
        let other = Frame::other_stacks();
        let leaf_only = |stack: &Stack| Stack::new([other.clone()].into_iter().chain(stack.leaf().cloned()));
        let nothing = Stack::new([other.clone()]);
        self.sum_up(limit, limit / 2, &|stack| if *stack == nothing { nothing.clone() } else { leaf_only(stack) });
        self.sum_up(limit, limit, &|_| nothing.clone());
    }

    fn sum_up(&mut self, limit: usize, kept: usize, summary: &dyn Fn(&Stack) -> Stack) {
        if self.len <= limit {
            return;
        }
        let mut all: Vec<_> =
            self.iter().map(|(part, event, stack, weight)| (part, event, stack.clone(), weight)).collect();
        all.select_nth_unstable_by_key(kept, |(part, event, stack, weight)| {
            (Reverse(weight.samples), Reverse(weight.amount), stack.fingerprint(), *part, *event)
        });
        *self = Self::default();
        for (rank, (part, event, stack, weight)) in all.into_iter().enumerate() {
            self.insert(part, event, if rank < kept { stack } else { summary(&stack) }, weight);
        }
    }

    /// The stacks of a workload's own parts.
    pub fn profile(&self, workload: &Workload, event: Event) -> Profile {
        let own = workload.parts.iter().filter(|(_, part)| !part.role.is_outside());
        let stacks = own.filter_map(|(id, _)| self.parts.get(&(*id, event))).flatten();
        Profile::new(event, stacks.map(|(stack, weight)| (stack.clone(), *weight)))
    }
}

/// One workload's stacks for one event.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub event: Event,
    /// Distinct, heaviest first.
    pub stacks: Vec<(Stack, Weight)>,
    pub total: Weight,
}

impl Profile {
    pub fn new(event: Event, stacks: impl IntoIterator<Item = (Stack, Weight)>) -> Self {
        let mut total = Weight::default();
        let mut merged = HashMap::<Stack, Weight>::new();
        for (stack, weight) in stacks {
            total += weight;
            *merged.entry(stack).or_default() += weight;
        }
        let mut stacks: Vec<_> = merged.into_iter().collect();
        stacks.sort_unstable_by_key(|(stack, weight)| (Reverse(weight.amount), stack.fingerprint()));
        Self { event, stacks, total }
    }

    /// From lines such as `main;work 20`, where each unit of the number is one sample of a millisecond. For examples.
    pub fn from_folded(event: Event, text: &str) -> Self {
        let parse = |line: &str| {
            let (names, samples) = line.trim().rsplit_once(' ')?;
            let samples: u64 = samples.parse().ok()?;
            Some((Stack::from_folded(names), Weight { amount: samples.saturating_mul(1_000_000), samples }))
        };
        Self::new(event, text.lines().filter_map(parse))
    }

    pub fn is_empty(&self) -> bool {
        self.total.amount == 0
    }

    pub fn share(&self, amount: u64) -> f64 {
        amount as f64 / self.total.amount.max(1) as f64
    }

    /// The share of the weight whose outer callers are unknown.
    pub fn cut_short_share(&self) -> f64 {
        let cut = self.stacks.iter().filter(|(stack, _)| stack.is_cut_short());
        self.share(cut.map(|(_, weight)| weight.amount).fold(0, u64::saturating_add))
    }
}
