use boxtop_lab::*;

use crate::{row, total, watch};

#[test]
fn a_busy_process_in_a_login_session_gets_a_row() {
    require_root!();
    let session = Cgroup::new("user-1000.slice/session-3.scope");
    let busy = session.spawn(load("spin"));
    let seen = row(&mut watch(), "the process", |row| row["pid"] == busy.pid());
    assert_eq!(
        (&seen["kind"], &seen["name"], &seen["cgroup"]),
        (&json!("process"), &json!("load"), &json!(session.path()))
    );
}

#[test]
fn top_processes_come_busiest_first() {
    require_root!();
    let service = Cgroup::new("mixed.service");
    let (busy, light) = (service.spawn(load("spin")), service.spawn(load("burst --burst 1000")));
    let seen = row(&mut Export::start(""), "both processes", |row| {
        row["cgroup"] == service.path() && row["processes"][1].is_object()
    });
    assert_eq!([&seen["processes"][0]["pid"], &seen["processes"][1]["pid"]], [busy.pid(), light.pid()]);
}

#[test]
fn the_rows_add_up_to_the_machine() {
    require_root!();
    let busy_seconds = || {
        let stat = std::fs::read_to_string("/proc/stat").unwrap();
        let ticks: Vec<f64> = stat.split_whitespace().skip(1).take(7).map(|ticks| ticks.parse().unwrap()).collect();
        (ticks.iter().sum::<f64>() - ticks[3] - ticks[4]) / 100.0
    };
    let cgroup = Cgroup::new("busy");
    let _process = cgroup.spawn(load("getppid"));
    let mut export = Export::start("");
    let (began, before) = (std::time::Instant::now(), busy_seconds());
    let reports: Vec<_> = (0..2).flat_map(|_| export.catch_up()).collect();
    let machine = (busy_seconds() - before) / began.elapsed().as_secs_f64();
    let in_rows = total(&reports, "cpu_cores", |_| true) + total(&reports, "outside_cpu_cores", |_| true);
    let rows = in_rows / reports.iter().map(Report::seconds).sum::<f64>();
    assert!((rows / machine - 1.0).abs() < 0.25, "rows hold {rows} of the machine's {machine} busy cores");
    assert!(reports[0].by_name("interrupts").is_some());
}
