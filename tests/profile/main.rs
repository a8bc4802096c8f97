//! `boxtop profile` and the always-on stacks, against programs whose profiles are known.

mod command;
mod distribution;
mod live;
mod recorded;
mod support;
mod symbols;
