//! Compiles the BPF programs and generates their Rust skeleton.

use std::path::PathBuf;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arch = match &*std::env::var("CARGO_CFG_TARGET_ARCH")? {
        "x86_64" => "x86",
        "aarch64" => "arm64",
        other => return Err(format!("boxtop runs on x86-64 and arm64, not {other}").into()),
    };
    libbpf_cargo::SkeletonBuilder::new()
        .source("../bpf/boxtop.bpf.c")
        .clang_args(["-Wall", "-Werror", &format!("-D__TARGET_ARCH_{arch}")])
        .build_and_generate(PathBuf::from(std::env::var("OUT_DIR")?).join("boxtop.skel.rs"))?;
    println!("cargo::rerun-if-changed=../bpf");
    Ok(())
}
