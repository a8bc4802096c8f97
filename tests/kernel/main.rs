//! What depends on the kernel and the CPU. `scripts/guests` runs these again in each guest kernel.

mod counters;
mod doctor;
mod hotplug;
mod speculation;
mod vm_exits;

use std::{env, fs};

/// What `scripts/guests` knows of the guest that it booted.
fn expected(what: &str) -> Option<String> {
    env::var(format!("BOXTOP_EXPECTED_{what}")).ok()
}

fn vulnerability(name: &str) -> String {
    fs::read_to_string(format!("/sys/devices/system/cpu/vulnerabilities/{name}")).unwrap_or_default().trim().to_owned()
}
