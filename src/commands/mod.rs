//! One module for each command.

pub mod ab;
pub mod check;
pub mod compare;
pub mod demo;
pub mod doctor;
pub mod explain;
pub mod export;
pub mod generate;
pub mod profile;
pub mod record;
pub mod replay;
pub mod serve;
pub mod top;
