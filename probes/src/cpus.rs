//! The machine's CPUs, and the kernel's totals for them.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result};

/// A list such as `0-3,8`.
pub fn parse_list(list: &str) -> Vec<u32> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').filter_map(range).flatten().collect()
}

pub fn online() -> Result<Vec<u32>> {
    const LIST: &str = "/sys/devices/system/cpu/online";
    Ok(parse_list(&fs::read_to_string(LIST).with_context(|| format!("cannot read {LIST}"))?))
}

/// The slower cores of a hybrid CPU; none where all are alike.
pub fn efficiency_cores(online: &[u32]) -> BTreeSet<u32> {
    if let Ok(list) = fs::read_to_string("/sys/devices/cpu_atom/cpus") {
        return parse_list(&list).into_iter().collect();
    }
    let capacity = |cpu: &u32| {
        let text = fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/cpu_capacity")).ok()?;
        text.trim().parse::<u32>().ok()
    };
    let fastest = online.iter().filter_map(capacity).max().unwrap_or(0);
    online.iter().filter(|cpu| capacity(cpu).is_some_and(|capacity| capacity < fastest * 3 / 4)).copied().collect()
}

/// Nanoseconds since boot, summed over CPUs.
#[derive(Clone, Copy, Default)]
pub struct Times {
    pub busy: u64,
    pub idle: u64,
    pub irq: u64,
    pub steal: u64,
}

impl Times {
    pub fn read() -> Result<Self> {
        let stat = fs::read_to_string("/proc/stat").context("cannot read /proc/stat")?;
        let tick_ns = 1_000_000_000 / rustix::param::clock_ticks_per_second();
        let fields = stat.split_whitespace().skip(1).map_while(|field| field.parse::<u64>().ok());
        let times: Vec<_> = fields.map(|ticks| ticks * tick_ns).collect();
        let [user, nice, system, idle, iowait, irq, softirq, steal] =
            *times.first_chunk().context("/proc/stat is cut short")?;
        Ok(Self { busy: user + nice + system + irq + softirq, idle: idle + iowait, irq, steal })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn lists_hold_ranges_and_single_cpus() {
        assert_eq!(super::parse_list("0-2,8,10-11\n"), [0, 1, 2, 8, 10, 11]);
        assert_eq!(super::parse_list("\n"), [0u32; 0]);
    }
}
