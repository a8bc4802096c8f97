//! A workload in a few lines: what it is, where its time goes, and why it is slow.

use boxtop_model::findings::{Diagnosis, Finding};
use boxtop_model::text::{Unit, percent};
use boxtop_model::{Identity, Workload};
use ratatui::text::{Line, Span};

use crate::theme;
use crate::widgets::text::{self, flow, gap, muted, wrap};
use crate::widgets::{bars, rule};

pub fn facts(identity: &Identity) -> Vec<String> {
    let Identity { kind, runtime, sandbox, image, pod, .. } = identity;
    let pid = identity.pid.map(|pid| format!("pid {pid}"));
    [kind.to_string()].into_iter().chain([runtime, sandbox, image, pod, &pid].into_iter().flatten().cloned()).collect()
}

/// The lines of its ledger that hold half a percent or more, each with its share.
pub fn ledger_legend(workload: &Workload, width: usize, colour: bool) -> Vec<Line<'static>> {
    let ledger = workload.ledger();
    let total = bars::total(&ledger);
    let shares = ledger.into_iter().map(|(line, cores)| (line, cores.times(1.0 / total)));
    let item = |(line, share)| bars::legend(line, colour) + gap(1) + text::figure(Unit::Share, &share);
    flow(shares.filter(|(_, share)| share.value() >= Some(0.005)).map(item), width)
}

/// Its headline, its evidence and its fix.
pub fn finding(finding: &Finding, width: usize) -> [Vec<Line<'static>>; 3] {
    let interval =
        finding.cost_interval.map(|[low, high]| format!(", {} to {} of its time", percent(low), percent(high)));
    let note = interval.unwrap_or(if finding.cost_share.is_none() { ", cost not measured" } else { "" }.to_owned());
    [
        vec![text::headline(finding) + muted(format!("  {}{note}", finding.id))],
        wrap(gap(text::COST_WIDTH), &finding.evidence, theme::PLAIN, width),
        wrap(
            Span::styled(format!("{:>1$} ", "fix", text::COST_WIDTH - 1), theme::HEADING),
            &finding.fix,
            theme::PLAIN,
            width,
        ),
    ]
}

pub fn page(workload: &Workload, baseline: Option<&Workload>, width: usize, colour: bool) -> Vec<Line<'static>> {
    let ledger = workload.ledger();
    let total = bars::total(&ledger);
    let mut lines = vec![rule("Time spent", &format!("{total:.2} cores, running and waiting"), width)];
    lines.push(bars::stacked(&ledger, total, width, colour));
    lines.extend(ledger_legend(workload, width, colour));

    let diagnosis = Diagnosis::of(workload, baseline);
    let against = baseline.map(|baseline| format!("against {}", baseline.identity.name));
    lines.extend([Line::default(), rule("Findings", against.as_deref().unwrap_or("costliest first"), width)]);
    for found in &diagnosis.findings {
        lines.extend(finding(found, width).into_iter().flatten().chain([Line::default()]));
    }
    if diagnosis.findings.is_empty() {
        let verdict = if workload.is_idle() { "None: it is idle." } else { "None: no known cause is slowing it down." };
        lines.extend([verdict.into(), Line::default()]);
    }
    let mut remark = |label: &str, text: &str, style| {
        if !text.is_empty() {
            lines.extend(wrap(Span::styled(format!("{label:<12}"), theme::COLUMN), text, style, width));
        }
    };
    diagnosis.notes.iter().for_each(|note| remark("note", note, theme::PLAIN));
    remark("in both", &diagnosis.shared.join(", "), theme::PLAIN);
    remark("ruled out", &diagnosis.checked.join(", "), theme::MUTED);
    let unchecked: Vec<_> = diagnosis.not_checked.iter().map(|(id, reason)| format!("{id} ({reason})")).collect();
    remark("not checked", &unchecked.join(", "), theme::MUTED);
    lines
}
