//! A profile summed by function and by module.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Event, Frame, FrameKind, Module, Profile, Stack};
use crate::figure::Z_95;

#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    pub frame: Arc<Frame>,
    /// The share of the profile in which it was the innermost frame.
    pub own: f64,
    /// The share in which it was anywhere on the stack.
    pub total: f64,
}

/// A function's own share in a profile and in its baseline.
#[derive(Clone, Debug, PartialEq)]
pub struct Growth {
    pub frame: Arc<Frame>,
    pub share: f64,
    pub baseline_share: f64,
    /// Half the 95% interval of [`Self::change`].
    pub margin: f64,
}

impl Growth {
    pub fn change(&self) -> f64 {
        self.share - self.baseline_share
    }

    pub fn is_beyond_noise(&self) -> bool {
        self.change().abs() > self.margin
    }
}

/// Two builds of a program have the same functions in different modules.
fn key(frame: &Frame) -> (&str, FrameKind) {
    (&frame.name, frame.kind)
}

impl Profile {
    /// A stack's frames down to the one that its weight is charged to. Every sleep ends in the scheduler, so it is
    /// charged to the user code that went to sleep.
    fn charged<'a>(&self, stack: &'a Stack) -> &'a [Arc<Frame>] {
        let frames = stack.frames();
        let sleeper = || frames.iter().rposition(|frame| matches!(frame.kind, FrameKind::User | FrameKind::Jit));
        (self.event == Event::OffCpu).then(sleeper).flatten().map_or(frames, |last| &frames[..=last])
    }

    /// Largest own share first.
    pub fn functions(&self) -> Vec<Function> {
        let mut sums = HashMap::new();
        for (index, (stack, weight)) in self.stacks.iter().enumerate() {
            let share = self.share(weight.amount);
            for (depth, frame) in self.charged(stack).iter().rev().enumerate() {
                if depth > 0 && matches!(frame.kind, FrameKind::Process | FrameKind::Marker) {
                    continue;
                }
                let blank = || (Function { frame: frame.clone(), own: 0.0, total: 0.0 }, usize::MAX);
                let (function, last_stack) = sums.entry(key(frame)).or_insert_with(blank);
                // A recursive function counts once in a stack.
                if std::mem::replace(last_stack, index) != index {
                    function.total += share;
                    function.own += if depth == 0 { share } else { 0.0 };
                }
            }
        }
        let mut functions: Vec<_> = sums.into_values().map(|(function, _)| function).collect();
        functions.sort_unstable_by(|a, b| {
            b.own.total_cmp(&a.own).then(b.total.total_cmp(&a.total)).then(key(&a.frame).cmp(&key(&b.frame)))
        });
        functions
    }

    /// Every function that ran on either side, from the one that grew most to the one that shrank most.
    /// Empty if either side is.
    pub fn growth(&self, baseline: &Self) -> Vec<Growth> {
        if self.is_empty() || baseline.is_empty() {
            return Vec::new();
        }
        let mut shares = HashMap::<_, (_, [f64; 2])>::new();
        for (side, profile) in [self, baseline].into_iter().enumerate() {
            for (leaf, weight) in
                profile.stacks.iter().filter_map(|(stack, weight)| Some((profile.charged(stack).last()?, weight)))
            {
                shares.entry(key(leaf)).or_insert((leaf, [0.0; 2])).1[side] += profile.share(weight.amount);
            }
        }
        // Agresti and Caffo's interval, which holds for the few samples of a rare function too.
        let variance = |share: f64, profile: &Self| {
            let samples = profile.total.samples as f64;
            let share = (share * samples + 1.0) / (samples + 2.0);
            share * (1.0 - share) / (samples + 2.0)
        };
        let growth = |(frame, [share, baseline_share]): (&Arc<Frame>, [f64; 2])| {
            let margin = Z_95 * (variance(share, self) + variance(baseline_share, baseline)).sqrt();
            Growth { frame: frame.clone(), share, baseline_share, margin }
        };
        let mut all: Vec<_> = shares.into_values().map(growth).collect();
        all.sort_unstable_by(|a, b| b.change().total_cmp(&a.change()).then(key(&a.frame).cmp(&key(&b.frame))));
        all
    }

    /// The files whose code was running, each with its share of the whole profile, largest first.
    pub fn hot_modules(&self) -> Vec<(Arc<Module>, f64)> {
        let mut shares = HashMap::<&Arc<Module>, f64>::new();
        for (stack, weight) in &self.stacks {
            if let Some(module) = stack.leaf().and_then(|leaf| leaf.module.as_ref()) {
                *shares.entry(module).or_default() += self.share(weight.amount);
            }
        }
        let mut modules: Vec<_> = shares.into_iter().map(|(module, share)| (module.clone(), share)).collect();
        modules.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        modules
    }
}
