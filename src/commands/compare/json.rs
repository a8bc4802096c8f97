//! The parts of a comparison that `compare --json` and `explain --json` share.

use std::borrow::Cow;
use std::collections::BTreeMap;

use boxtop_model::compare::table::Row;
use boxtop_model::compare::{Difference, Verdict};
use boxtop_model::export::Caveats;
use serde::Serialize;

pub type Ratios = BTreeMap<Cow<'static, str>, Ratio>;

/// A figure over the baseline's. An upper bound that is infinite becomes null.
#[derive(Serialize)]
pub struct Ratio {
    ratio: Option<f64>,
    ratio_low: Option<f64>,
    ratio_high: Option<f64>,
    verdict: Verdict,
}

pub fn ratios(rows: &[Row], side: usize) -> Ratios {
    let ratio = |Difference { ratio, verdict }: &Difference| {
        let (ratio_low, ratio_high) = ratio.bounds().unzip();
        Ratio { ratio: ratio.value(), ratio_low, ratio_high, verdict: *verdict }
    };
    rows.iter().map(|row| (row.name.clone(), ratio(&row.cells[side].1))).collect()
}

#[derive(Serialize)]
pub struct Work {
    per_s: Option<f64>,
    /// Each ledger line, and `total`.
    ns_per_unit: BTreeMap<Cow<'static, str>, Option<f64>>,
    #[serde(flatten)]
    caveats: Caveats,
    ratios: Ratios,
}

impl Work {
    pub fn new(rows: &[Row], side: usize) -> Option<Self> {
        let (rate, lines) = rows.split_first()?;
        let mut caveats = Caveats::default();
        let mut note = |row: &Row| caveats.note(row.name.clone(), row.cells[side].0.clone());
        let per_s = note(rate);
        let ns_per_unit = lines.iter().map(|row| (row.name.clone(), note(row))).collect();
        Some(Self { per_s, ns_per_unit, caveats, ratios: ratios(rows, side) })
    }
}
