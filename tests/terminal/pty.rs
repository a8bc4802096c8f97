//! A program in a pseudo-terminal, and the screen that a terminal would make of its output.

use std::io::{Read, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

const PATIENCE: Duration = Duration::from_secs(60);

/// The terminal's end of the line. Once it is dropped, the program's next write hangs the line up.
pub struct Line {
    pub master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    display: Receiver<Vec<u8>>,
}

pub struct Pty {
    pub line: Option<Line>,
    pub child: Box<dyn Child + Send + Sync>,
    pub terminal: vt100::Parser,
    /// Every byte that the program wrote.
    pub output: Vec<u8>,
}

impl Pty {
    pub fn spawn(mut command: CommandBuilder, cols: u16, rows: u16) -> Self {
        let pair = native_pty_system().openpty(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        command.env("TERM", "xterm-256color");
        let child = pair.slave.spawn_command(command).unwrap();
        let (mut reader, keyboard) = (pair.master.try_clone_reader().unwrap(), pair.master.take_writer().unwrap());
        let (sender, display) = mpsc::channel();
        std::thread::spawn(move || {
            let mut bytes = vec![0; 1 << 16];
            while let Ok(length @ 1..) = reader.read(&mut bytes)
                && sender.send(bytes[..length].to_vec()).is_ok()
            {}
        });
        let line = Some(Line { master: pair.master, keyboard, display });
        Self {
            line,
            child,
            terminal: vt100::Parser::new(rows.try_into().unwrap(), cols.try_into().unwrap(), 0),
            output: Vec::new(),
        }
    }

    pub fn press(&mut self, keys: &str) {
        self.line.as_mut().unwrap().keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn text(&self) -> String {
        self.terminal.screen().rows(0, u16::MAX).map(|row| row.trim_end().to_owned() + "\n").collect()
    }

    /// Takes in the next piece of output. `Disconnected` means that the program has closed the terminal.
    pub fn read(&mut self, limit: Duration) -> Result<(), RecvTimeoutError> {
        let bytes = self.line.as_ref().unwrap().display.recv_timeout(limit)?;
        self.terminal.process(&bytes);
        self.output.extend(bytes);
        Ok(())
    }

    /// Returns the screen once it is as wanted.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, wanted: impl Fn(&str) -> bool) -> String {
        let deadline = Instant::now() + PATIENCE;
        while !wanted(&self.text()) {
            let left = deadline.saturating_duration_since(Instant::now());
            assert!(!left.is_zero() && self.read(left).is_ok(), "never saw {what}; the screen is:\n{}", self.text());
        }
        self.text()
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> String {
        self.wait_until(text, |screen| screen.contains(text))
    }

    /// Reads to the end of its output, and returns its exit status.
    #[track_caller]
    pub fn finish(&mut self) -> u32 {
        let deadline = Instant::now() + PATIENCE;
        while self.line.is_some() && self.read(PATIENCE).is_ok() && Instant::now() < deadline {}
        loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                return status.exit_code();
            }
            assert!(Instant::now() < deadline, "it did not end; the screen is:\n{}", self.text());
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}
