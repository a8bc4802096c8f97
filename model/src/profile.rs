//! Sampled call stacks.

use std::collections::HashMap;
use std::sync::Arc;

use crate::PartId;

/// Frame names, outermost first.
pub type Stack = Arc<[Arc<str>]>;

/// Nanoseconds spent in each stack of each part.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stacks(pub HashMap<(PartId, Stack), u64>);

impl Stacks {
    pub fn absorb(&mut self, later: &Self) {
        for (stack, weight) in &later.0 {
            *self.0.entry(stack.clone()).or_default() += weight;
        }
    }
}
