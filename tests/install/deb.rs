use std::fs;
use std::process::Command;

use boxtop_lab::*;
use tempfile::TempDir;

/// Runs in a mount namespace whose system folders are overlays, so the host keeps nothing and starts no service.
const INSTALL: &str = r#"
    set -eu
    for top in usr etc var lib; do
        [ ! -L /$top ] || continue
        mkdir $top $top.work
        mount -t overlay -o lowerdir=/$top,upperdir=$PWD/$top,workdir=$PWD/$top.work overlay /$top
    done
    mount -t tmpfs tmpfs /run
    dpkg --no-triggers --path-include='*' --install boxtop_*.deb >&2
    test -L /etc/systemd/system/multi-user.target.wants/boxtop.service
    id boxtop >&2
    systemd-analyze verify boxtop.service 2>&1 | grep boxtop >&2 && exit 1
    man boxtop-serve | grep -q -e --alertmanager
    bash -c '. /usr/share/bash-completion/completions/boxtop
        COMP_WORDS=(boxtop ser) COMP_CWORD=1; _boxtop boxtop ser boxtop; test "${COMPREPLY[*]}" = serve'
    /usr/bin/boxtop check --validate --rules /etc/boxtop/rules.toml >&2
    cp /usr/share/boxtop/export.schema.json .
    /usr/bin/boxtop export --count 1

    echo '# mine' >>/etc/boxtop/rules.toml
    dpkg --no-triggers --install boxtop_*.deb >&2
    grep -q '# mine' /etc/boxtop/rules.toml
    dpkg --no-triggers --purge boxtop >&2
    test -z "$(find usr etc -name '*boxtop*')"
"#;

#[test]
fn the_package_installs_exports_upgrades_and_purges() {
    require_root!();
    for program in ["dpkg-shlibdeps", "systemd-analyze", "man"] {
        require_program!(program);
    }
    let folder = TempDir::new().unwrap();
    let mut pack = Command::new(repository().join("scripts/package"));
    pack.arg(boxtop_path()).arg(folder.path()).env("DPKG_DEB_COMPRESSOR_TYPE", "none").current_dir(&folder);
    let package = run(pack).success().stdout;
    let contents = run(Command::new("dpkg-deb").args(["--contents", package.trim()])).success().stdout;
    for (mode, path) in [
        ("-rwxr-xr-x", "./usr/bin/boxtop"),
        ("-rw-------", "./etc/default/boxtop"),
        ("-rw-r--r--", "/man1/boxtop.1.gz"),
        ("-rw-r--r--", "/zsh/vendor-completions/_boxtop"),
        ("-rw-r--r--", "/boxtop.fish"),
        ("-rw-r--r--", "/boxtop/grafana-dashboard.json"),
        ("-rw-r--r--", "/doc/boxtop/alerts.md"),
    ] {
        let listed = |line: &str| line.starts_with(&format!("{mode} root/root")) && line.ends_with(path);
        assert!(contents.lines().any(listed), "{mode} {path}:\n{contents}");
    }

    let cgroup = Cgroup::new("installed");
    let _spinner = cgroup.spawn(load("spin"));
    let mut install = Command::new("unshare");
    install.args(["--mount", "--propagation", "private", "sh", "-xc", INSTALL]).current_dir(&folder);
    let report = Report(run(install).success().json());
    assert!(report.amount(cgroup.path(), "cpu_cores") > 0.0, "{}", report.0);
    let schema = serde_json::from_slice(&fs::read(folder.path().join("export.schema.json")).unwrap()).unwrap();
    jsonschema::validate(&schema, &report).unwrap();
}
