//! Times keys on made-up hosts, from the event to the bytes for the terminal. `scripts/bench-tui` runs it.

#[path = "../tests/views/driver.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod driver;
#[path = "../tests/views/node.rs"]
mod node;

use std::time::{Duration, Instant};

use boxtop_model::Kind;
use driver::Driver;
use node::Job;
use ratatui::backend::{Backend, CrosstermBackend};

/// What is done, and its keys. Each leaves the overview as it found it.
const ROUTES: [(&str, &str); 9] = [
    ("move", "jjdGg"),
    ("sort", "NMIP"),
    ("sort by finding", "!P"),
    ("filter", "/job-1\x1b"),
    ("tree", "thlt"),
    ("detail", "\n2j3457jjq"),
    ("compare six", "      cjjjjjjjjjjlbqUg"),
    ("flame", "jjfjjl\n\x1bqg"),
    ("help", "??"),
];
const ROUNDS: usize = 3;
const CALLS: [&str; 12] =
    ["openat", "close", "fstat", "mmap", "munmap", "brk", "poll", "sendto", "recvfrom", "accept4", "lseek", "getpid"];

fn host(workloads: usize, active: usize) -> Driver {
    let kinds = node::jobs();
    let job = |index: usize| {
        let mut job = match index < active {
            true => CALLS.iter().fold(kinds[index % 8].clone(), |job, call| job.calling(call, 900.0, 1200.0)),
            false => Job::new("", Kind::Container, 0.0),
        };
        let name = format!("job-{:x}", index.wrapping_mul(2_654_435_761) % (1 << 32));
        (job.identity.key, job.identity.cgroup) = (format!("container:{name:0>64}"), format!("/jobs/{name}"));
        job.identity.name = name;
        job.in_group(&format!("pod-{}", index / 3))
    };
    let jobs: Vec<_> = (0..workloads).map(job).collect();
    let seconds = if active > 1000 { 6 } else { boxtop_tui::PAST_SAMPLES };
    let mut driver = Driver::new(driver::config(), node::samples(node::host(true), &jobs).take(seconds));
    driver.size = (300, 80);
    driver
}

/// The median over the rounds of the slowest key. Each round has a new scene, in which nothing is cached.
fn slowest(driver: &mut Driver, keys: &str) -> Duration {
    let time = |driver: &mut Driver, key| {
        let before = driver.frame();

        let started = Instant::now();
        driver.app.handle(&driver::key(key));
        CrosstermBackend::new(Vec::new()).draw(before.diff(&driver.frame()).into_iter()).expect("a Vec takes all");
        let took = started.elapsed();
        driver.refocus();
        took
    };
    let round = |_| {
        driver.feed([]);
        keys.chars().map(|key| time(driver, key)).max()
    };
    let mut rounds: Vec<_> = (0..ROUNDS).filter_map(round).collect();
    rounds.sort();
    rounds[ROUNDS / 2]
}

fn main() {
    let sizes = std::env::args().skip(1).filter_map(|size| {
        let (workloads, active) = size.split_once('/')?;
        Some((workloads.parse().ok()?, active.parse().ok()?))
    });
    for (workloads, active) in sizes {
        println!("{workloads} workloads, {active} active, 300 x 80: the slowest key, in ms");
        let mut driver = host(workloads, active);
        for (name, keys) in ROUTES {
            println!("  {name:<16}{:6.1}", slowest(&mut driver, keys).as_secs_f64() * 1e3);
        }
    }
}
