//! Plants each cause of slowness with a real workload, and runs healthy ones that must raise nothing.
//!
//! `scripts/acceptance` repeats these, and runs the ignored ones, which compare costs with the truth.

mod commands;
mod controls;
mod costs;
mod cpu;
mod guests;
mod judge;
mod sandboxes;
mod scenes;
mod syscalls;
mod waits;

#[test]
fn the_reference_is_current() {
    let (path, reference) = (boxtop_lab::repository().join("docs/findings.md"), boxtop_model::findings::reference());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &reference).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == reference, "run this test with UPDATE_DOCS=1");
}
