//! Stacks as plain data, with each module, frame and stack written once for many samples.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Event, Frame, FrameKind, Module, Stack, Stacks, Weight};
use crate::PartId;

/// Modules, frames and stacks, numbered on from those of the dictionaries before it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dictionary {
    modules: Vec<Module>,
    frames: Vec<(String, FrameKind, Option<u32>)>,
    stacks: Vec<Vec<u32>>,
}

impl Dictionary {
    pub fn is_empty(&self) -> bool {
        self.stacks.is_empty()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub part: PartId,
    pub event: Event,
    pub stack: u32,
    pub weight: Weight,
}

/// Remembers every stack that it has packed: start a new one to bound that.
#[derive(Default)]
pub struct Packer {
    modules: HashMap<Arc<Module>, u32>,
    frames: HashMap<Arc<Frame>, u32>,
    stacks: HashMap<Stack, u32>,
    fresh: Dictionary,
}

/// The number of `key`, and whether it is new.
fn number<K: Clone + Eq + Hash>(numbers: &mut HashMap<K, u32>, key: &K) -> (u32, bool) {
    let next = numbers.len() as u32;
    let number = *numbers.entry(key.clone()).or_insert(next);
    (number, number == next)
}

impl Packer {
    pub fn pack(&mut self, stacks: &Stacks) -> Vec<Row> {
        let mut entries: Vec<_> = stacks.iter().collect();
        entries.sort_unstable_by_key(|(part, event, stack, _)| (*part, *event, stack.fingerprint()));
        let row = |(part, event, stack, weight)| Row { part, event, stack: self.stack(stack), weight };
        entries.into_iter().map(row).collect()
    }

    /// What the rows packed since the last call need, besides the earlier dictionaries.
    pub fn take_dictionary(&mut self) -> Dictionary {
        std::mem::take(&mut self.fresh)
    }

    fn stack(&mut self, stack: &Stack) -> u32 {
        let (number, new) = number(&mut self.stacks, stack);
        if new {
            let frames = stack.frames().iter().map(|frame| self.frame(frame)).collect();
            self.fresh.stacks.push(frames);
        }
        number
    }

    fn frame(&mut self, frame: &Arc<Frame>) -> u32 {
        let (number, new) = number(&mut self.frames, frame);
        if new {
            let module = frame.module.as_ref().map(|module| self.module(module));
            self.fresh.frames.push((frame.name.to_string(), frame.kind, module));
        }
        number
    }

    fn module(&mut self, module: &Arc<Module>) -> u32 {
        let (number, new) = number(&mut self.modules, module);
        self.fresh.modules.extend(new.then(|| Module::clone(module)));
        number
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a stack refers to something that is not in its dictionary")]
pub struct Damaged;

#[derive(Default)]
pub struct Unpacker {
    modules: Vec<Arc<Module>>,
    frames: Vec<Arc<Frame>>,
    stacks: Vec<Stack>,
}

fn look_up<T: Clone>(table: &[T], number: u32) -> Result<T, Damaged> {
    table.get(number as usize).cloned().ok_or(Damaged)
}

impl Unpacker {
    /// Takes a packer's dictionaries in their order. Names are cleaned again, since anyone may have written them.
    pub fn extend(&mut self, dictionary: Dictionary) -> Result<(), Damaged> {
        self.modules
            .extend(dictionary.modules.iter().map(|module| Module::new(&module.path, module.build_id.as_deref())));
        for (name, kind, module) in dictionary.frames {
            let module = module.map(|number| look_up(&self.modules, number)).transpose()?;
            self.frames.push(Frame::new(name, kind, module));
        }
        for numbers in dictionary.stacks {
            let frames: Result<Vec<_>, _> = numbers.into_iter().map(|number| look_up(&self.frames, number)).collect();
            self.stacks.push(Stack::new(frames?));
        }
        Ok(())
    }

    pub fn unpack(&self, rows: &[Row]) -> Result<Stacks, Damaged> {
        let mut stacks = Stacks::default();
        for row in rows {
            stacks.add(row.part, row.event, look_up(&self.stacks, row.stack)?, row.weight);
        }
        Ok(stacks)
    }
}
