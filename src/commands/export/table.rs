//! A report as CSV.

use anyhow::Result;
use boxtop_model::{Report, Workload, counter, metrics};

const IDENTITY_COLUMNS: [&str; 13] =
    ["key", "name", "kind", "runtime", "id", "image", "pod", "pod_uid", "group", "unit", "sandbox", "cgroup", "pid"];

pub fn csv(report: &Report, rows: &[Workload], with_header: bool) -> Result<Vec<u8>> {
    let added: Vec<_> = counter::added(&report.span.host).collect();
    let names: Vec<_> =
        metrics::ALL.iter().map(|metric| metric.name).chain(added.iter().map(|(_, name)| &**name)).collect();
    let mut table = csv::Writer::from_writer(Vec::new());
    if with_header {
        table
            .write_record(["time"].iter().chain(&IDENTITY_COLUMNS).chain(&names).chain(&["interval_s", "estimated"]))?;
    }
    let time = report.span.time();
    for row in rows {
        table.write_field(&time)?;
        let identity = serde_json::to_value(&row.identity)?;
        for column in IDENTITY_COLUMNS {
            table.write_field(match &identity[column] {
                serde_json::Value::Null => String::new(),
                // A spreadsheet would run these as a formula.
                serde_json::Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
                    format!("'{text}")
                }
                serde_json::Value::String(text) => text.clone(),
                number => number.to_string(),
            })?;
        }
        let figures = metrics::ALL
            .iter()
            .map(|metric| metric.of(row))
            .chain(added.iter().map(|(event, _)| row.counter_rate(event)));
        let mut estimated = Vec::new();
        for (name, figure) in names.iter().zip(figures) {
            table.write_field(figure.value().map(|value| value.to_string()).unwrap_or_default())?;
            estimated.extend(figure.is_estimate().then_some(*name));
        }
        table.write_record([report.span.seconds().to_string(), estimated.join(" ")])?;
    }
    Ok(table.into_inner()?)
}
