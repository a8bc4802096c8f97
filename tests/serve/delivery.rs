use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use boxtop_lab::*;

use crate::daemon::{Daemon, RulesFile, rule, throttled};

/// A webhook that gives these statuses and then 200, and passes on what it accepted.
pub fn webhook(statuses: &'static [u16]) -> (String, Receiver<Value>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hook/secret-token", listener.local_addr().unwrap());
    let (sender, accepted) = mpsc::channel();
    thread::spawn(move || {
        for (stream, status) in listener.incoming().zip(statuses.iter().chain(std::iter::repeat(&200))) {
            let mut stream = BufReader::new(stream.unwrap());
            let headers = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let length =
                headers.filter_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok()).max();
            let Ok(body) = serde_json::from_reader(stream.by_ref().take(length.unwrap_or(0))) else { continue };
            _ = write!(stream.get_mut(), "HTTP/1.1 {status} X\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
            if *status == 200 && sender.send(body).is_err() {
                break;
            }
        }
    });
    (url, accepted)
}

#[test]
fn a_webhook_is_retried_in_order_and_a_refusal_is_counted() {
    require_root!();
    let (spinner, cgroup) = throttled("hooked");
    let ((busy, accepted), (refusing, _kept)) = (webhook(&[503, 429]), webhook(&[404, 302]));
    let rules = rule(&cgroup, "metric = 'threads'; above = 0");
    let mut daemon = Daemon::start(&rules, &format!("--webhook {busy} --webhook {refusing}"));
    let firing = daemon.event();
    drop(spinner);
    let resolved = daemon.event();
    assert_eq!([&firing["status"], &resolved["status"]], ["firing", "resolved"]);
    assert_eq!([(); 2].map(|()| accepted.recv_timeout(PATIENCE).unwrap()), [firing, resolved]);

    let count = |receiver, outcome| daemon.series(&[&format!(r#"receiver="{receiver}",outcome="{outcome}""#)]);
    wait_until("the counts", || [count("webhook", "sent"), count("webhook2", "dropped")] == [Some(2.0); 2]);
    assert_eq!([count("webhook", "retried"), count("webhook2", "retried")], [Some(2.0), Some(0.0)]);
    let shown = daemon.metrics() + &daemon.process.stop().success().stderr;
    assert!(shown.contains("webhook2: cannot deliver: 404") && !shown.contains("secret-token"));
}

#[test]
fn a_full_stdout_and_dead_receivers_stall_neither_measuring_nor_a_working_webhook_nor_the_exit() {
    require_root!();
    let (_spinner, cgroup) = throttled("stalled");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (working, accepted) = webhook(&[]);
    // Far more than a pipe holds.
    let long_alert = |number| {
        rule(&cgroup, &format!("name = {number}; metric = 'threads'; above = 0; fix = '{}'", "x".repeat(20_000)))
    };
    let rules = RulesFile::new((0..20).map(long_alert).collect::<String>());
    let fifo = rules.folder.path().join("stdout");
    run(Command::new("mkfifo").arg(&fifo)).success();
    let silent_url = format!("http://{}", silent.local_addr().unwrap());
    let process = Process::spawn(
        Command::new("sh")
            .args(["-c", r#"exec "$@" 1<>"$0""#])
            .args([&fifo, &boxtop_path()])
            .args(Daemon::COMMAND.split(' '))
            .args(["--webhook", &silent_url, "--webhook", &working, "--alertmanager", &silent_url, "--rules"])
            .arg(&rules.path)
            .env("NO_PROXY", "127.0.0.1"),
    );
    let mut daemon = Daemon::watch(process, rules);
    (0..20).for_each(|_| drop(accepted.recv_timeout(PATIENCE).unwrap()));
    daemon.measure(1.0);
    assert!(daemon.series(&[r#"receiver="stdout",outcome="sent""#]).unwrap() < 20.0);
    let stderr = daemon.process.stop().success().stderr;
    assert!(stderr.contains("webhook: stopping with messages undelivered: 20"), "{stderr}");
}

#[test]
fn what_cannot_work_is_refused_at_the_start() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for (arguments, message) in [
        ("--listen 0 --webhook localhost:1/hook".to_owned(), "webhook: expected an http:// or https:// URL"),
        ("--listen 0 --ca-file /dev/null".to_owned(), "no PEM certificate"),
        (format!("--listen {}", taken.local_addr().unwrap()), "cannot listen on 127.0.0.1"),
    ] {
        let refused = run(boxtop(&format!("serve {arguments}")));
        assert!(refused.status.code() == Some(2) && refused.stderr.contains(message), "{refused:?}");
    }
}
