//! Where a profile is written, and in which format.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::output;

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

    /// Fails before any time is spent on measuring.
    pub fn check(&self) -> Result<()> {
        self.path.as_deref().map_or(Ok(()), |path| draft(path).map(drop))
    }

    /// An earlier file is replaced only by a whole new one.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        let Some(path) = &self.path else { return Ok(output::print(bytes)?) };
        let mut draft = draft(path)?;
        draft.write_all(bytes).and_then(|()| Ok(draft.persist(path).map(drop)?)).with_context(|| cannot_write(path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn draft(path: &Path) -> Result<NamedTempFile> {
    let existing = path.metadata().ok();
    ensure!(existing.as_ref().is_none_or(|found| found.is_file()), "{}: it is not a plain file", cannot_write(path));
    let permissions = existing.map_or(Permissions::from_mode(0o666), |found| found.permissions());
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // The error would name the draft, of which the user knows nothing.
    let draft = tempfile::Builder::new()
        .permissions(permissions)
        .tempfile_in(folder)
        .map_err(|error| std::io::Error::from(error.kind()));
    draft.with_context(|| cannot_write(path))
}
