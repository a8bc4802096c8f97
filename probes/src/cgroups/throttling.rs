//! Quotas and what they took. A quota on a parent shows only in the parent's files, which many workloads share.

use boxtop_model::settings::Quota;
use boxtop_model::{Key, Usage};
use rustc_hash::FxHashMap;

use super::files::{field, number};
use super::{Cgroup, CgroupIds, Cgroups, Files, Hierarchy};
use crate::gain::gain;

const KEYS: [Key; 3] = [Key::ThrottledNs, Key::ThrottledPeriods, Key::QuotaPeriods];
type Counts = [u64; KEYS.len()];

#[derive(Default)]
struct Level {
    read_in_slot: u64,
    quota: Option<Quota>,
    /// They stand still while nothing below it runs, so an old reading serves as well as the last slot's.
    totals: Option<Counts>,
    gain: Option<Counts>,
}

#[derive(Default)]
pub struct Throttling {
    levels: FxHashMap<Cgroup, Box<Level>>,
}

fn lineage(cgroups: &Cgroups, ids: &CgroupIds) -> impl Iterator<Item = Cgroup> {
    cgroups.controlling(ids, Hierarchy::Cpu).into_iter().flat_map(|own| cgroups.lineage(own))
}

impl Throttling {
    /// The tightest quota over these threads, and this slot's throttling at the level that had most, if known.
    pub fn read(&mut self, cgroups: &Cgroups, files: &mut Files, ids: &CgroupIds) -> (Option<Quota>, Option<Usage>) {
        let (mut tightest, mut most) = (None::<Quota>, Some(Counts::default()));
        for cgroup in lineage(cgroups, ids) {
            let fresh = || Level { totals: cgroups.is_new(cgroup).then(Counts::default), ..Level::default() }.into();
            let level = self.levels.entry(cgroup).or_insert_with(fresh);
            if level.read_in_slot != files.slot {
                level.read(cgroups, files, cgroup);
            }
            most = most.zip(level.gain).map(|(most, gain)| std::array::from_fn(|index| most[index].max(gain[index])));
            if level.quota.as_ref().is_some_and(|quota| tightest.as_ref().is_none_or(|other| quota.cores < other.cores))
            {
                tightest.clone_from(&level.quota);
            }
        }
        (tightest, most.map(|most| KEYS.into_iter().zip(most).collect()))
    }

    /// These threads ran and were not read, so the next gain would cover more than one slot.
    pub fn lapse(&mut self, cgroups: &Cgroups, files: &Files, ids: &CgroupIds) {
        for cgroup in lineage(cgroups, ids) {
            let level = self.levels.entry(cgroup).or_default();
            level.totals.take_if(|_| level.read_in_slot != files.slot);
        }
    }

    pub fn forget_removed(&mut self, cgroups: &Cgroups) {
        self.levels.retain(|cgroup, _| cgroups.is_known(*cgroup));
    }
}

impl Level {
    fn read(&mut self, cgroups: &Cgroups, files: &mut Files, cgroup: Cgroup) {
        let was_read = std::mem::replace(&mut self.read_in_slot, files.slot) != 0;
        if !cgroups.exists(cgroup) {
            self.gain = (was_read && self.quota.is_none()).then(Counts::default);
            return;
        }
        let Some((quota_us, period_us)) = quota(cgroups, files, cgroup) else {
            // A quota that is set later starts from what was last counted.
            self.totals.get_or_insert_default();
            (self.quota, self.gain) = (None, Some(Counts::default()));
            return;
        };
        let path = self.quota.take().map_or_else(|| cgroups.path(cgroup), |quota| quota.cgroup);
        self.quota = Some(Quota { cores: quota_us as f64 / period_us as f64, period_us, cgroup: path });
        let totals = files.read(cgroups, cgroup, "cpu.stat").and_then(|stat| {
            let throttled_ns = field(stat, "throttled_usec").map(|us| us * 1000).or(field(stat, "throttled_time"));
            Some([throttled_ns?, field(stat, "nr_throttled")?, field(stat, "nr_periods")?])
        });
        let before = std::mem::replace(&mut self.totals, totals);
        self.gain = before.zip(totals).and_then(|(before, now)| gain(before, now));
    }
}

/// Microseconds in each period, and the period.
fn quota(cgroups: &Cgroups, files: &mut Files, cgroup: Cgroup) -> Option<(u64, u64)> {
    if cgroup.is_v2() {
        let (quota, period) = files.read(cgroups, cgroup, "cpu.max")?.split_once(' ')?;
        return Some((number(quota)?, number(period)?));
    }
    let quota = number(files.read(cgroups, cgroup, "cpu.cfs_quota_us")?)?;
    Some((quota, number(files.read(cgroups, cgroup, "cpu.cfs_period_us")?)?))
}
