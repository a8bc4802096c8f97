//! Which workloads a rule applies to.

use strum::{EnumString, VariantNames};

use crate::Identity;

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Field {
    Name,
    Kind,
    Pod,
    Image,
    Runtime,
    Unit,
    Cgroup,
}

/// Every field must match one of its patterns.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selector(pub(super) Vec<(Field, Vec<String>)>);

impl Selector {
    pub fn matches(&self, identity: &Identity) -> bool {
        self.0.iter().all(|(field, patterns)| patterns.iter().any(|pattern| field.matches(pattern, identity)))
    }

    /// Whether it picks workloads out, as against taking all of some sort.
    pub(super) fn is_specific(&self) -> bool {
        self.0.iter().any(|(field, patterns)| {
            !matches!(field, Field::Kind | Field::Runtime) && !patterns.iter().any(|pattern| pattern == "*")
        })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(field, _)| *field == Field::Name).flat_map(|(_, names)| names).map(String::as_str)
    }
}

impl Field {
    fn matches(self, pattern: &str, identity: &Identity) -> bool {
        let is = |text: &str| wildcard(pattern, text);
        match self {
            Self::Name => is(&identity.name),
            Self::Kind => is(&identity.kind.to_string()),
            Self::Pod => identity.pod.as_deref().is_some_and(|pod| tails(pod).any(is)),
            Self::Image => {
                identity.image.as_deref().is_some_and(|image| tails(image).chain(tails(untagged(image))).any(is))
            }
            Self::Runtime => identity.runtime.as_deref().is_some_and(is),
            Self::Unit => identity.unit.as_deref().is_some_and(is),
            Self::Cgroup => is(&identity.cgroup),
        }
    }
}

/// `a/b/c`, `b/c` and `c`: people leave out a pod's namespace and an image's registry.
fn tails(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| Some(path.split_once('/')?.1))
}

fn untagged(image: &str) -> &str {
    let name = image.rfind('/').unwrap_or(0);
    image[name..].find([':', '@']).map_or(image, |tag| &image[..name + tag])
}

/// `*` stands for any text. Never backtracks, since workloads choose their own names.
pub(super) fn wildcard(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    inside.and_then(|text| middle.split('*').try_fold(text, |text, piece| Some(text.split_once(piece)?.1))).is_some()
}
