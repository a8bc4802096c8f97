//! The manual's reference of the findings.

use super::{RULES, Rule};
use crate::ledger::IDLE_CORES;
use crate::text::percent;

/// `docs/findings.md`.
pub fn reference() -> String {
    let index: String = RULES
        .iter()
        .map(|rule| format!("| [`{0}`](#{0}) | {1} | {2} |\n", rule.id, rule.title, percent(rule.floor)))
        .collect();
    let sections: String = RULES.iter().copied().map(section).collect();
    format!(
        "<!-- Generated from model/src/findings/rules by `UPDATE_DOCS=1 cargo test --test findings reference`. -->\n\
         # Findings\n\n\
         These are the causes that `boxtop explain`, the terminal UI and `boxtop export` can name. \
         [From a slow container to a fix](slow-container.md) shows how to read one.\n\n\
         A cause is raised when it takes at least its floor of the workload's non-idle thread time, the lower end of \
         its 95% interval is at least half of that, and it amounts to {IDLE_CORES} cores. Where two causes claim the \
         same time, the earlier in this table gets it.\n\n\
         | Id | It loses time to | Floor |\n|---|---|---|\n{index}{sections}"
    )
}

fn section(rule: &Rule) -> String {
    let fix = &rule.fix;
    let settings: String = fix.settings().map(|(runtime, setting)| format!("- {runtime}: {setting}\n")).collect();
    let gap = if settings.is_empty() { "" } else { "\n" };
    format!(
        "\n## {}\n\n{}\n\n**Fix.** {}\n{gap}{settings}\nThis gives up {}.\n",
        rule.id, rule.about, fix.advice, fix.gives_up
    )
}
