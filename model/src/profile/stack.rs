//! Frames and stacks. Both are shared, so a copy costs one pointer.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::text::{clean, truncate};

/// Columns of a frame's name or a module's path. Some C++ names run to megabytes.
const MAX_NAME: usize = 400;
const CUT_SHORT: &str = "[cut short]";
const OTHER_STACKS: &str = "[other stacks]";
/// How folded stacks mark a kernel frame.
const KERNEL_SUFFIX: &str = "_[k]";

/// A file of code.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Module {
    /// As the process sees it.
    pub path: String,
    /// In hexadecimal.
    pub build_id: Option<String>,
}

impl Module {
    pub fn new(path: impl AsRef<[u8]>, build_id: Option<&str>) -> Arc<Self> {
        Arc::new(Self { path: safe(path), build_id: build_id.map(safe) })
    }

    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

/// Recordings store variants by position: add at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum FrameKind {
    /// The process's name, which is the outermost frame.
    Process,
    User,
    /// Named by a perf map.
    Jit,
    Kernel,
    /// Stands for what is not known, such as `[cut short]`.
    Marker,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// Safe to show. Without a symbol it is the file and an offset in it.
    pub name: Arc<str>,
    pub kind: FrameKind,
    pub module: Option<Arc<Module>>,
}

fn safe(text: impl AsRef<[u8]>) -> String {
    let text = text.as_ref();
    truncate(&clean(&text[..text.len().min(4 * MAX_NAME + 1)]), MAX_NAME)
}

impl Frame {
    pub fn new(name: impl AsRef<[u8]>, kind: FrameKind, module: Option<Arc<Module>>) -> Arc<Self> {
        Arc::new(Self { name: safe(name).into(), kind, module })
    }

    /// Stands where the outer callers would be.
    pub fn cut_short() -> Arc<Self> {
        Self::new(CUT_SHORT, FrameKind::Marker, None)
    }

    pub fn other_stacks() -> Arc<Self> {
        Self::new(OTHER_STACKS, FrameKind::Marker, None)
    }

    /// As one item of a folded stack, where `;` starts the next, `# ` a comment, and a last number is a weight.
    pub fn folded(&self) -> String {
        let mut name = self.name.trim().replace(';', ":").replace("# ", "#_");
        if let Some((head, number)) = name.rsplit_once(' ')
            && number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
        {
            name = format!("{head}_{number}");
        }
        if name.is_empty() {
            "_".to_owned()
        } else {
            name + if self.kind == FrameKind::Kernel { KERNEL_SUFFIX } else { "" }
        }
    }
}

/// Frames, outermost first: the process, `[cut short]` if callers are missing, user code, kernel code.
#[derive(Clone, Debug)]
pub struct Stack {
    fingerprint: u64,
    frames: Arc<[Arc<Frame>]>,
}

impl Stack {
    pub fn new(frames: impl IntoIterator<Item = Arc<Frame>>) -> Self {
        let frames: Arc<[_]> = frames.into_iter().collect();
        let mut hasher = DefaultHasher::new();
        frames.iter().for_each(|frame| frame.name.hash(&mut hasher));
        Self { fingerprint: hasher.finish(), frames }
    }

    /// From `main;read;vfs_read_[k]`. For examples.
    pub fn from_folded(names: &str) -> Self {
        Self::new(names.split(';').map(|name| match name.strip_suffix(KERNEL_SUFFIX) {
            Some(name) => Frame::new(name, FrameKind::Kernel, None),
            None if name.starts_with('[') => Frame::new(name, FrameKind::Marker, None),
            None => Frame::new(name, FrameKind::User, None),
        }))
    }

    pub fn frames(&self) -> &[Arc<Frame>] {
        &self.frames
    }

    pub fn leaf(&self) -> Option<&Arc<Frame>> {
        self.frames.last()
    }

    pub fn is_cut_short(&self) -> bool {
        self.frames.iter().take(2).any(|frame| frame.kind == FrameKind::Marker && &*frame.name == CUT_SHORT)
    }

    /// Whether any other copy of it exists.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.frames) > 1
    }

    pub(super) fn fingerprint(&self) -> u64 {
        self.fingerprint
    }
}

impl PartialEq for Stack {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
            && (Arc::ptr_eq(&self.frames, &other.frames) || self.frames == other.frames)
    }
}

impl Eq for Stack {}

impl Hash for Stack {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.fingerprint);
    }
}
