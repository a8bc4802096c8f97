//! Compiles each `workloads/*.c` to a static program, which then runs in any container or guest.

use std::path::PathBuf;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=workloads");
    let programs = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let compiler = cc::Build::new().opt_level(2).get_compiler();
    for entry in fs::read_dir("workloads").expect("list workloads") {
        let source = entry.expect("list workloads").path();
        if source.extension().is_some_and(|extension| extension == "c") {
            let status = compiler
                .to_command()
                .args(["-static", "-Wall", "-Wextra", "-Werror", "-pthread", "-o"])
                .arg(programs.join(source.file_stem().expect("a file name")))
                .arg(&source)
                .status()
                .expect("run the C compiler");
            assert!(status.success(), "{} does not compile", source.display());
        }
    }
}
