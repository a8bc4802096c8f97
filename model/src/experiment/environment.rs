//! What follows `--under`: layers of isolation joined by `+`.

use std::str::FromStr;

use crate::text::{clean, nearest, parse_bytes};

const LAYERS: [&str; 14] = [
    "host",
    "seccomp",
    "spec-allow",
    "no-spec-allow",
    "ssbd",
    "stibp",
    "cpus",
    "memory",
    "bwrap",
    "runc",
    "runsc",
    "docker",
    "podman",
    "wrap",
];
/// Their values may hold a `+`, which ends them only before the name of a layer.
const FREE_FORM: [&str; 4] = ["seccomp:", "docker:", "podman:", "wrap:"];
/// The kernel's shortest quota is 1 ms of a 100 ms period.
const CPUS: std::ops::RangeInclusive<f64> = 0.01..=100_000.0;
/// As in Docker. Less would kill a runtime before the command began.
const LEAST_MEMORY: u64 = 6 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Environment {
    /// As it was typed.
    pub name: String,
    pub sandbox: Option<Sandbox>,
    pub seccomp: Option<ProfileSource>,
    /// Overrides the profile's own flag.
    pub spec_allow: Option<bool>,
    pub ssbd: bool,
    pub stibp: bool,
    pub cpus: Option<f64>,
    pub memory_bytes: Option<u64>,
    /// Words that go before the command.
    pub wrapper: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Sandbox {
    Bwrap,
    Runc,
    Runsc { platform: Option<String> },
    Image(Image),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    /// `docker` or `podman`.
    pub engine: String,
    pub name: String,
    pub options: Vec<String>,
}

impl Image {
    /// Whether the run options hold this one, as `--user X`, `--user=X`, `-u X` or `-uX`.
    pub fn has_option(&self, spellings: &[&str]) -> bool {
        let is = |word: &str, option: &str| {
            word.strip_prefix(option).is_some_and(|rest| option.len() == 2 || rest.is_empty() || rest.starts_with('='))
        };
        self.options.iter().any(|word| spellings.iter().any(|option| is(word, option)))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum ProfileSource {
    Default,
    File(String),
}

impl FromStr for Environment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut environment = Self { name: clean(text.trim()), ..Self::default() };
        let mut seen = Vec::new();
        let mut rest = Some(text);
        while let Some(text) = rest.map(str::trim) {
            let (name, value);
            (name, value, rest) = first_layer(text);
            if seen.contains(&name) {
                return Err(format!("`{name}` is given twice"));
            }
            environment.add(&name, value)?;
            seen.push(name);
        }
        if environment.spec_allow.is_some() && environment.seccomp.is_none() {
            return Err("SPEC_ALLOW is a flag of a seccomp filter: write seccomp+spec-allow".to_owned());
        }
        Ok(environment)
    }
}

/// Its name, its value, and the text after it.
fn first_layer(text: &str) -> (String, Option<&str>, Option<&str>) {
    let name_of = |text: &str| text.split([':', '+']).next().unwrap_or_default().trim().to_lowercase();
    let starts_layer = |text: &str| LAYERS.contains(&&*name_of(text));
    let first_word = name_of(text).split_whitespace().next().map(str::to_owned).unwrap_or_default();
    let bare_wrapper = name_of(text).contains([' ', '/']) && !LAYERS.contains(&&*first_word);
    let free = bare_wrapper || FREE_FORM.iter().any(|start| text.to_lowercase().starts_with(start));
    let end = text.match_indices('+').map(|(at, _)| at).find(|at| !free || starts_layer(&text[at + 1..]));
    let (layer, rest) = end.map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])));
    match bare_wrapper {
        true => ("wrap".to_owned(), Some(layer), rest),
        false => (name_of(layer), layer.split_once(':').map(|(_, value)| value.trim()), rest),
    }
}

impl Environment {
    fn add(&mut self, name: &str, value: Option<&str>) -> Result<(), String> {
        let words = |text| shlex::split(text).ok_or(format!("`{name}` has a quote that is not closed"));
        match (name, value.filter(|value| !value.is_empty())) {
            ("seccomp", Some(file)) => self.seccomp = Some(ProfileSource::File(file.to_owned())),
            ("cpus", Some(cores)) => {
                let cores = cores.parse().ok().filter(|cores| CPUS.contains(cores));
                self.cpus = Some(cores.ok_or("`cpus` takes a number of cores from 0.01, as in cpus:0.5")?);
            }
            ("memory", Some(size)) => {
                // As in Docker, `64m` and `64MB` are binary too.
                let bytes = parse_bytes(size, 1024.0).filter(|bytes| *bytes >= LEAST_MEMORY);
                self.memory_bytes = Some(bytes.ok_or("`memory` takes a size from 6M, as in memory:256M")?);
            }
            ("wrap", Some(command)) => {
                self.wrapper =
                    Some(words(command)?).filter(|words| !words.is_empty()).ok_or("`wrap` has no command")?;
            }
            ("docker" | "podman", Some(rest)) => {
                let words = words(rest)?;
                let (image, options) = words
                    .split_first()
                    .filter(|(image, _)| !image.starts_with('-'))
                    .ok_or(format!("the image comes before its options, as in '{name}:ruby:3 --cpus 0.5'"))?;
                self.enclose(Sandbox::Image(Image {
                    engine: name.into(),
                    name: image.clone(),
                    options: options.into(),
                }))?;
            }
            ("runsc", platform) => self.enclose(Sandbox::Runsc { platform: platform.map(str::to_lowercase) })?,
            ("cpus" | "memory" | "wrap" | "docker" | "podman", None) => {
                return Err(format!(
                    "`{name}` needs a value: cpus:N, memory:SIZE, wrap:COMMAND, docker:IMAGE, podman:IMAGE"
                ));
            }
            _ if !LAYERS.contains(&name) => return Err(unknown(name)),
            _ if value.is_some() => return Err(format!("`{name}:` is followed by nothing that it takes")),
            ("seccomp", _) => self.seccomp = Some(ProfileSource::Default),
            ("spec-allow" | "no-spec-allow", _) if self.spec_allow.is_some() => {
                return Err("give spec-allow or no-spec-allow, not both".to_owned());
            }
            ("spec-allow" | "no-spec-allow", _) => self.spec_allow = Some(name == "spec-allow"),
            ("ssbd", _) => self.ssbd = true,
            ("stibp", _) => self.stibp = true,
            ("bwrap", _) => self.enclose(Sandbox::Bwrap)?,
            ("runc", _) => self.enclose(Sandbox::Runc)?,
            _ => {}
        }
        Ok(())
    }

    fn enclose(&mut self, sandbox: Sandbox) -> Result<(), String> {
        match self.sandbox.replace(sandbox) {
            None => Ok(()),
            Some(_) => Err("an environment takes one of bwrap, runc, runsc, docker and podman".to_owned()),
        }
    }

    pub fn image(&self) -> Option<&Image> {
        if let Some(Sandbox::Image(image)) = &self.sandbox { Some(image) } else { None }
    }

    pub fn is_gvisor(&self) -> bool {
        matches!(self.sandbox, Some(Sandbox::Runsc { .. }))
    }
}

fn unknown(name: &str) -> String {
    let hint = match nearest(name, LAYERS).first() {
        Some(layer) if !name.is_empty() => format!("did you mean `{layer}`?"),
        _ => format!("the layers are {}.", LAYERS.join(", ")),
    };
    format!("`{}` is no environment; {hint} A wrapper is written wrap:COMMAND", clean(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Environment {
        text.parse().unwrap()
    }

    #[test]
    fn layers_combine() {
        let all = parse("RunSC:ptrace + seccomp:a+b.json+spec-allow+cpus:0.5+memory:64M+ssbd");
        assert_eq!(all.sandbox, Some(Sandbox::Runsc { platform: Some("ptrace".into()) }));
        assert_eq!((all.seccomp, all.spec_allow), (Some(ProfileSource::File("a+b.json".into())), Some(true)));
        assert_eq!((all.cpus, all.memory_bytes, all.ssbd, all.stibp), (Some(0.5), Some(64 << 20), true, false));
    }

    #[test]
    fn an_image_keeps_its_tag_and_options() {
        let environment = parse("docker:ruby:3 -e 'A=b c+d' --user=5+cpus:2");
        let image = environment.image().unwrap();
        assert_eq!((&*image.name, environment.cpus), ("ruby:3", Some(2.0)));
        assert_eq!(image.options, ["-e", "A=b c+d", "--user=5"]);
        assert!(image.has_option(&["--user", "-u"]) && !image.has_option(&["--use", "-w"]));
    }

    #[test]
    fn a_command_line_is_a_wrapper() {
        assert_eq!(parse("nice -n +5").wrapper, ["nice", "-n", "+5"]);
        assert_eq!(parse("seccomp+./vm a:b").wrapper, ["./vm", "a:b"]);
        assert_eq!(parse("wrap:bwrap --bind / /+cpus:1").wrapper, ["bwrap", "--bind", "/", "/"]);
    }

    #[test]
    fn mistakes_are_named() {
        for (text, cause) in [
            ("secomp", "`seccomp`"),
            ("seccomp+cpu:1", "`cpus`"),
            ("host+", "the layers are"),
            ("cpus:0", "from 0.01"),
            ("cpus:nan", "from 0.01"),
            ("memory:64", "from 6M"),
            ("cpus:1+cpus:2", "twice"),
            ("runc+bwrap", "one of"),
            ("spec-allow", "seccomp+spec-allow"),
            ("docker:", "needs a value"),
            ("docker:--rm x", "image comes"),
            ("seccomp:", "nothing that it takes"),
            ("runc:x", "nothing that it takes"),
            ("wrap:sh 'x", "quote"),
        ] {
            let error = text.parse::<Environment>().unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
