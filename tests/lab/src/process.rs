//! A child process that is read with a timeout and killed on drop.

use std::borrow::BorrowMut;
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::{PATIENCE, wait_for};

pub struct Process {
    child: Child,
    label: String,
    lines: Receiver<Vec<u8>>,
    stderr: fs::File,
}

/// Runs a command to its end, with an empty stdin.
#[track_caller]
pub fn run(command: impl BorrowMut<Command>) -> Finished {
    Process::spawn(command).finish()
}

impl Process {
    /// Takes over the command's stdin, stdout and stderr.
    #[track_caller]
    pub fn spawn(mut command: impl BorrowMut<Command>) -> Self {
        let command = command.borrow_mut();
        let label = format!("{command:?}");
        let stderr = tempfile::Builder::new().append(true).tempfile().expect("make a file for stderr").into_file();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.try_clone().expect("share stderr"));
        let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot start {label}: {error}"));
        let mut stdout = BufReader::new(child.stdout.take().expect("stdout is piped"));
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            let mut line = Vec::new();
            while stdout.read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
                let _ = sender.send(std::mem::take(&mut line));
            }
        });
        Self { child, label, lines, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The next line of stdout, without its newline.
    #[track_caller]
    pub fn line(&mut self) -> String {
        match self.lines.recv_timeout(PATIENCE) {
            Ok(line) => String::from_utf8_lossy(&line).trim_end_matches('\n').to_owned(),
            Err(error) => panic!("no line from {} ({error}); its stderr:\n{}", self.label.clone(), self.stderr()),
        }
    }

    /// The lines that have come and are not yet read.
    pub fn pending_lines(&mut self) -> Vec<String> {
        self.lines.try_iter().map(|line| String::from_utf8_lossy(&line).trim_end_matches('\n').to_owned()).collect()
    }

    /// Waits until a workload started with `--wait` has set itself up.
    #[track_caller]
    pub fn ready(&mut self) -> &mut Self {
        assert_eq!(self.line(), "ready");
        self
    }

    /// Lets a workload started with `--wait` begin.
    pub fn go(&mut self) -> &mut Self {
        self.child.stdin.as_mut().expect("stdin is open").write_all(b"\n").expect("write to the workload");
        self
    }

    /// Sends a signal such as `libc::SIGINT`.
    pub fn signal(&mut self, signal: i32) {
        if self.is_running() {
            let signal = Signal::from_named_raw(signal).expect("a signal's number");
            kill_process(Pid::from_child(&self.child), signal).expect("signal the child");
        }
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().expect("ask after the child").is_none()
    }

    /// All that it has written to stderr so far.
    pub fn stderr(&mut self) -> String {
        let mut bytes = Vec::new();
        self.stderr.rewind().and_then(|()| self.stderr.read_to_end(&mut bytes)).expect("read stderr");
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Closes its stdin and waits for it to end.
    #[track_caller]
    pub fn finish(&mut self) -> Finished {
        drop(self.child.stdin.take());
        let status = wait_for(&format!("the end of {}", self.label), || self.child.try_wait().expect("wait"));
        let mut stdout = Vec::new();
        loop {
            match self.lines.recv_timeout(PATIENCE) {
                Ok(line) => stdout.extend(line),
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => panic!("{} left a process that holds its stdout", self.label),
            }
        }
        Finished { status, stdout: String::from_utf8_lossy(&stdout).into_owned(), stderr: self.stderr() }
    }

    /// Sends SIGTERM and waits for it to end.
    #[track_caller]
    pub fn stop(&mut self) -> Finished {
        self.signal(libc::SIGTERM);
        self.finish()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    /// What `Process::line` had not taken.
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Asserts that it exited with 0.
    #[track_caller]
    pub fn success(self) -> Self {
        assert!(self.status.success(), "{}\nstdout:\n{}\nstderr:\n{}", self.status, self.stdout, self.stderr);
        self
    }

    /// Its stdout as one JSON value, after any `ready` line.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(self.stdout.trim_start_matches("ready\n"))
            .unwrap_or_else(|error| panic!("stdout is not JSON ({error}): {self:#?}"))
    }
}
