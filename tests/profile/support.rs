use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use boxtop_lab::*;

/// Microseconds that one sample of a live profile stands for.
pub const SAMPLE_US: f64 = 1e6 / 199.0;
pub const WITHOUT_FRAME_POINTERS: &str = "-O2 -fomit-frame-pointer";

/// Compiles a file of `programs/` into `folder`.
pub fn compile(source: &str, flags: &str, folder: &Path) -> PathBuf {
    let (name, language) = source.split_once('.').unwrap();
    let (program, source) = (folder.join(name), repository().join("tests/profile/programs").join(source));
    let mut compiler = Command::new(if language == "c" { "cc" } else { "c++" });
    compiler.args(["-Wall", "-Werror", "-pthread", "-o"]).args([&program, &source]).args(flags.split_whitespace());
    run(compiler).success();
    program
}

pub fn command(program: impl AsRef<OsStr>, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments);
    command
}

/// A program in a cgroup of its own, once it has said that it is ready.
pub struct Running {
    pub process: Process,
    pub cgroup: Cgroup,
}

impl Running {
    pub fn start(program: impl AsRef<OsStr>, arguments: &[&str]) -> Self {
        let cgroup = Cgroup::new("profiled");
        let mut process = cgroup.spawn(command(program, arguments));
        process.ready();
        Self { process, cgroup }
    }

    pub fn profile(&self, samples: usize) -> Folded {
        Folded::of(&self.cgroup, "", samples as f64 * SAMPLE_US)
    }
}

#[derive(Debug, Default)]
pub struct Folded(pub Vec<(String, f64)>);

impl Folded {
    pub fn parse(text: &str) -> Self {
        let line = |line: &str| line.rsplit_once(' ').map(|(stack, value)| (stack.to_owned(), value.parse().unwrap()));
        Self(text.lines().map(|text| line(text).unwrap()).collect())
    }

    /// Live profiles, until they weigh `total` together.
    pub fn of(cgroup: &Cgroup, options: &str, total: f64) -> Self {
        let mut all = Self::default();
        wait_until("enough samples", || {
            let finished = run(boxtop(&format!("profile {} --duration 600ms -o - {options}", cgroup.target())));
            if !finished.stderr.contains(" sample of `") {
                all.0.extend(Self::parse(&finished.success().stdout).0);
            }
            all.total() >= total
        });
        all
    }

    pub fn total(&self) -> f64 {
        self.0.iter().map(|(_, value)| value).sum()
    }

    pub fn share_where(&self, wanted: impl Fn(&str) -> bool) -> f64 {
        self.0.iter().filter(|(stack, _)| wanted(stack)).map(|(_, value)| value).sum::<f64>() / self.total()
    }

    pub fn share(&self, part: &str) -> f64 {
        self.share_where(|stack| stack.contains(part))
    }

    #[track_caller]
    pub fn assert_mostly(&self, part: &str) {
        assert!(self.share(part) > 0.7, "{part} is not in most of {self:#?}");
    }

    /// `known` spends three quarters in `heavy`. The margin is four standard deviations, and a little for the rest.
    #[track_caller]
    pub fn assert_known_shares(&self, samples: f64) {
        let margin = 0.03 + 4.0 * (0.75 * 0.25 / samples).sqrt();
        assert!((self.share(";outer;heavy") - 0.75).abs() < margin, "{self:#?}");
        assert!((self.share(";outer;light") - 0.25).abs() < margin, "{self:#?}");
    }
}
