//! Where a profile is written, and in which format.

use std::path::PathBuf;

use anyhow::Result;

use crate::{files, output};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Svg,
    Folded,
    Pprof,
}

const ENDINGS: [(&str, Format); 5] = [
    (".svg", Format::Svg),
    (".folded", Format::Folded),
    (".collapsed", Format::Folded),
    (".pb.gz", Format::Pprof),
    (".pprof", Format::Pprof),
];

#[derive(Clone, Debug)]
pub struct Destination {
    pub format: Format,
    /// `None` for stdout.
    pub path: Option<PathBuf>,
}

impl Destination {
    pub fn parse(path: PathBuf) -> Result<Self, &'static str> {
        let name = path.to_string_lossy().to_lowercase();
        match ENDINGS.iter().find(|(ending, _)| name.ends_with(ending)) {
            Some((_, format)) => Ok(Self { format: *format, path: Some(path) }),
            None if name == "-" => Ok(Self { format: Format::Folded, path: None }),
            None => Err("expected a name that ends in .svg, .folded or .pb.gz, or - for folded stacks on stdout"),
        }
    }

    pub fn check(&self) -> Result<()> {
        self.path.as_deref().map_or(Ok(()), files::check_writable)
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        match &self.path {
            Some(path) => files::replace(path, bytes),
            None => Ok(output::print(bytes)?),
        }
    }
}
