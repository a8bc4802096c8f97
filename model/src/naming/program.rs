//! Recognises sandboxes, VMMs and runtimes' helpers by their executable and command line.

use std::net::IpAddr;

use super::{is_hex, is_number};

/// Strings are as the process gave them: pass one through [`super::label`] before showing it.
#[derive(Clone, Debug, PartialEq)]
pub enum Program {
    /// gVisor's kernel.
    Sentry {
        id: Option<String>,
        platform: Option<String>,
    },
    Gofer,
    Bubblewrap,
    QemuUser,
    Vmm {
        vmm: &'static str,
        name: Option<String>,
    },
    /// containerd's, which runs in its container's bundle.
    Shim {
        id: String,
        is_kata: bool,
    },
    Conmon {
        id: String,
        name: Option<String>,
        bundle: Option<String>,
    },
    /// runc or the like, staying in the foreground as its container's parent.
    Runtime {
        runtime: &'static str,
        id: String,
    },
    NetworkHelper(Served),
    Dockerd {
        data_root: Option<String>,
        config_file: Option<String>,
    },
}

/// How a network helper names the container that it serves.
#[derive(Clone, Debug, PartialEq)]
pub enum Served {
    Process(u32),
    NamespaceFile(String),
    Address(IpAddr),
}

const VMMS: [(&str, &str); 9] = [
    ("qemu-system", "qemu"),
    ("qemu-kvm", "qemu"),
    ("kvm", "qemu"),
    ("firecracker", "firecracker"),
    ("cloud-hypervisor", "cloud-hypervisor"),
    ("crosvm", "crosvm"),
    ("stratovirt", "stratovirt"),
    ("lkvm", "kvmtool"),
    ("VBoxHeadless", "virtualbox"),
];

const QEMU_TARGETS: [&str; 20] = [
    "aarch64",
    "alpha",
    "arm",
    "cris",
    "hexagon",
    "hppa",
    "i386",
    "loongarch",
    "m68k",
    "microblaze",
    "mips",
    "nios2",
    "or1k",
    "ppc",
    "riscv",
    "s390x",
    "sh4",
    "sparc",
    "x86_64",
    "xtensa",
];

const RUNTIMES: [&str; 4] = ["runc", "crun", "youki", "runsc"];

impl Program {
    /// Whether a process of this `comm` is worth a look before it has used any CPU time.
    pub fn is_suggested_by(comm: &str) -> bool {
        let starts = [
            "runsc",
            "gvisor",
            "bwrap",
            "qemu",
            "firecracker",
            "cloud-hyperviso",
            "crosvm",
            "stratovirt",
            "VBoxHeadless",
            "slirp4netns",
            "pasta",
            "docker-proxy",
            "dockerd",
        ];
        matches!(comm, "exe" | "kvm" | "lkvm") || starts.iter().any(|start| comm.starts_with(start))
    }

    /// `executable` is a file's name. The arguments are fetched only where they matter.
    pub fn recognise(executable: &str, arguments: impl FnOnce() -> Vec<String>) -> Option<Self> {
        let is = |name: &str| {
            executable.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '.']))
        };
        // Through binfmt_misc the command line is the emulated program's.
        let emulated = executable.strip_prefix("qemu-");
        if emulated.is_some_and(|target| QEMU_TARGETS.iter().any(|known| target.starts_with(known))) {
            return Some(Self::QemuUser);
        }
        if is("bwrap") || is("flatpak-bwrap") {
            return Some(Self::Bubblewrap);
        }
        let vmm = VMMS.iter().find(|(name, _)| if *name == "kvm" { executable == "kvm" } else { is(name) });
        let runtime = RUNTIMES.into_iter().find(|runtime| is(runtime));
        let others =
            ["gvisor_sentry", "containerd-shim", "conmon", "slirp4netns", "pasta", "passt", "docker-proxy", "dockerd"];
        if vmm.is_none() && runtime.is_none() && !executable.contains("runsc") && !others.into_iter().any(is) {
            return None;
        }
        let line = Line(arguments());
        let owned = |names: &[&str]| line.option(names).map(str::to_owned);
        Some(match line.0.first()?.as_str() {
            "runsc-sandbox" => Self::Sentry { id: line.last_word(), platform: owned(&["platform"]) },
            "runsc-gofer" => Self::Gofer,
            _ if is("containerd-shim") => Self::Shim { id: owned(&["id"])?, is_kata: executable.contains("kata") },
            _ if is("conmon") => {
                Self::Conmon { id: owned(&["c", "cid"])?, name: owned(&["n", "name"]), bundle: owned(&["b", "bundle"]) }
            }
            _ if is("dockerd") => {
                Self::Dockerd { data_root: owned(&["data-root", "graph", "g"]), config_file: owned(&["config-file"]) }
            }
            _ if is("docker-proxy") => {
                Self::NetworkHelper(Served::Address(line.option(&["container-ip"])?.parse().ok()?))
            }
            _ if is("slirp4netns") || is("pasta") || is("passt") => Self::NetworkHelper(line.served()?),
            _ => match (vmm, runtime) {
                (Some((_, vmm)), _) => Self::Vmm { vmm, name: line.vm_name() },
                (_, runtime) => Self::Runtime { runtime: runtime?, id: line.started_container()? },
            },
        })
    }
}

struct Line(Vec<String>);

impl Line {
    /// The value of `-name value`, `--name value` or `--name=value`.
    fn option(&self, names: &[&str]) -> Option<&str> {
        self.0.iter().enumerate().skip(1).find_map(|(index, word)| {
            let option = word.strip_prefix('-')?.trim_start_matches('-');
            match option.split_once('=') {
                Some((name, value)) => names.contains(&name).then_some(value),
                None => self.0.get(index + 1).filter(|_| names.contains(&option)).map(String::as_str),
            }
        })
    }

    fn last_word(&self) -> Option<String> {
        self.0[1..].last().filter(|word| !word.is_empty() && !word.starts_with('-')).cloned()
    }

    /// The id in `run [OPTION...] ID`. After any other verb the last word may be an argument of the workload's.
    fn started_container(&self) -> Option<String> {
        let verb = self.0.iter().find(|word| matches!(word.as_str(), "run" | "restore" | "exec" | "do"))?;
        let takes_value = |word: &String| {
            matches!(word.as_str(), "-b" | "--bundle" | "--pid-file" | "--console-socket" | "--preserve-fds")
        };
        let mut words = &self.0[..];
        while let [.., option, _] = words
            && takes_value(option)
        {
            words = &words[..words.len() - 2];
        }
        let id = words.iter().rfind(|word| !word.starts_with('-'))?;
        (matches!(verb.as_str(), "run" | "restore") && !std::ptr::eq(id, verb)).then(|| id.clone())
    }

    /// QEMU's `-name [guest=]NAME[,...]`, in which a comma is doubled, or Firecracker's `--id`.
    fn vm_name(&self) -> Option<String> {
        let Some(options) = self.option(&["name"]) else {
            return self.option(&["id"]).filter(|id| *id != "anonymous-instance").map(str::to_owned);
        };
        let options = options.replace(",,", "\0");
        let name = options
            .split(',')
            .find_map(|item| item.strip_prefix("guest=").or((!item.contains('=')).then_some(item)))?;
        let name = name.strip_prefix("sandbox-").filter(|id| is_hex(id, 64)).unwrap_or(name);
        (!name.is_empty()).then(|| name.replace('\0', ","))
    }

    /// slirp4netns ends in `PID|PATH DEVICE`; pasta has `--netns PATH` or ends in a pid.
    fn served(&self) -> Option<Served> {
        let positional =
            || self.0[1..].iter().rev().nth(usize::from(self.0[0].contains("slirp4netns"))).map(String::as_str);
        match self.option(&["netns"]).or_else(positional)? {
            pid if is_number(pid) => pid.parse().ok().map(Served::Process),
            path => path.starts_with('/').then(|| Served::NamespaceFile(path.to_owned())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recognise(executable: &str, line: &str) -> Option<Program> {
        Program::recognise(executable, || line.split(' ').map(str::to_owned).collect())
    }

    fn some(text: &str) -> Option<String> {
        Some(text.to_owned())
    }

    #[test]
    fn sandboxes_and_vmms_are_recognised() {
        let vmm = |vmm, name| Some(Program::Vmm { vmm, name });
        assert_eq!(
            recognise("runsc", "runsc-sandbox --platform=kvm boot --bundle=/b --cpu-num 2 web"),
            Some(Program::Sentry { id: some("web"), platform: some("kvm") })
        );
        assert_eq!(recognise("runsc", "runsc-gofer gofer --bundle /b"), Some(Program::Gofer));
        assert_eq!(recognise("qemu-aarch64-static", "/bin/sh"), Some(Program::QemuUser));
        assert_eq!(recognise("qemu-system-x86_64", "qemu -name guest=a,,b,debug-threads=on"), vmm("qemu", some("a,b")));
        assert_eq!(recognise("qemu-kvm", "kvm -id 100 -name mail,process=x"), vmm("qemu", some("mail")));
        assert_eq!(recognise("firecracker-v1.7.0", "firecracker --id vm-42"), vmm("firecracker", some("vm-42")));
        assert_eq!(recognise("cloud-hypervisor", "cloud-hypervisor"), vmm("cloud-hypervisor", None));
    }

    #[test]
    fn helpers_name_what_they_serve() {
        let helper = |served| Some(Program::NetworkHelper(served));
        let file = Served::NamespaceFile("/run/netns/a".into());
        assert_eq!(
            recognise("slirp4netns", "slirp4netns -r 4 --netns-type=path /run/netns/a tap0"),
            helper(file.clone())
        );
        assert_eq!(recognise("slirp4netns", "slirp4netns --mtu 1500 77 tap0"), helper(Served::Process(77)));
        assert_eq!(recognise("passt.avx2", "pasta --config-net --netns /run/netns/a"), helper(file));
        let address = Served::Address([172, 17, 0, 2].into());
        assert_eq!(
            recognise("docker-proxy", "docker-proxy -container-ip 172.17.0.2 -container-port 80"),
            helper(address)
        );
        let shim = Program::Shim { id: "a".into(), is_kata: true };
        assert_eq!(recognise("containerd-shim-kata-v2", "shim -namespace k8s.io -id a"), Some(shim));
        for line in ["runc --root /r run -b /b job", "runc run job --bundle /b", "runc run job --no-pivot"] {
            assert_eq!(recognise("runc", line), Some(Program::Runtime { runtime: "runc", id: "job".into() }), "{line}");
        }
    }

    #[test]
    fn lookalikes_and_workloads_arguments_are_passed_over() {
        for executable in ["qemu-img", "qemu-nbd", "qemu-ga", "kvm-ok", "runcon", "redis-server"] {
            assert_eq!(Program::recognise(executable, || unreachable!()), None, "{executable}");
        }
        for (executable, line) in
            [("runc", "runc exec job run secret"), ("runsc", "runsc do run secret"), ("runsc", "")]
        {
            assert_eq!(recognise(executable, line), None, "{line}");
        }
    }
}
