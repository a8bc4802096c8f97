//! Takes the terminal over, and gives it back however the program ends.

use std::io::{self, BufWriter, IsTerminal, Stdout};
use std::mem::ManuallyDrop;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use boxtop_tui::App;
use crossterm::event::{DisableMouseCapture, EnableMouseCapture};
use crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute, style};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use rustix::process::{self, Signal};

const NO_TERMINAL: &str = "this needs a terminal; without one, use `boxtop export`, `explain` or `compare`";
/// Holds a whole frame, so that the terminal gets it in one write.
const FRAME_BYTES: usize = 1 << 17;

static TAKEN: AtomicBool = AtomicBool::new(false);

pub fn check() -> Result<()> {
    ensure!(io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb"), NO_TERMINAL);
    Ok(())
}

pub struct Screen {
    /// Its `drop` would print, and so panic, once the terminal has hung up.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
}

impl Screen {
    pub fn take() -> Result<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                give_back();
                report(panic);
            }));
        });
        let backend = CrosstermBackend::new(BufWriter::with_capacity(FRAME_BYTES, io::stdout()));
        let mut screen = Self { terminal: ManuallyDrop::new(Terminal::new(backend).context(NO_TERMINAL)?) };
        screen.retake().context(NO_TERMINAL)?;
        Ok(screen)
    }

    /// Sets the terminal's modes and forgets what is on it: a shell may have had it in between.
    pub fn retake(&mut self) -> io::Result<()> {
        terminal::disable_raw_mode()?;
        terminal::enable_raw_mode()?;
        if !TAKEN.swap(true, Ordering::SeqCst) {
            execute!(io::stdout(), EnterAlternateScreen)?;
        }
        execute!(io::stdout(), EnableMouseCapture)?;
        // Unlike `clear`, this does not wait for the terminal to say where its cursor is.
        let size = self.terminal.size()?;
        self.terminal.resize(size.into())
    }

    pub fn draw(&mut self, app: &mut App) -> io::Result<()> {
        // A panic that another thread survived has given the terminal back.
        if !TAKEN.load(Ordering::SeqCst) {
            self.retake()?;
        }
        self.terminal.draw(|frame| app.draw(frame.buffer_mut())).map(drop)
    }

    /// Returns when the job is continued.
    pub fn suspend(&mut self) -> io::Result<()> {
        give_back();
        Ok(process::kill_current_process_group(Signal::STOP)?)
    }
}

/// Without a shell to continue it, as under `ssh -t host boxtop`, a stopped job would hang for good.
pub fn has_job_control() -> bool {
    process::getsid(None).is_ok_and(|session| session != process::getpgrp())
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

/// Errors mean that the terminal has gone, and there is nothing to restore.
fn give_back() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        let _ = execute!(io::stdout(), DisableMouseCapture, style::ResetColor, LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use portable_pty::{CommandBuilder, PtySize, native_pty_system};

    const IN_TERMINAL: &str = "BOXTOP_TEST_PANIC";

    /// Runs itself again in a terminal. There a thread panics, and the process ends without unwinding.
    #[test]
    fn a_panic_restores_the_terminal_before_its_message() {
        if std::env::var_os(IN_TERMINAL).is_some() {
            let _screen = super::Screen::take().unwrap();
            let _ = std::thread::spawn(|| panic!("on purpose")).join();
            std::process::exit(0);
        }
        let pty = native_pty_system().openpty(PtySize::default()).unwrap();
        let modes = pty.master.get_termios().unwrap().local_flags;
        let mut command = CommandBuilder::new(std::env::current_exe().unwrap());
        command.args(["--nocapture", "a_panic_restores_the_terminal"]);
        command.env(IN_TERMINAL, "1");
        let mut child = pty.slave.spawn_command(command).unwrap();
        drop(pty.slave);
        let mut output = String::new();
        pty.master.try_clone_reader().unwrap().read_to_string(&mut output).unwrap();
        assert!(child.wait().unwrap().success() && output.contains("\x1b[?1049h"), "{output:?}");

        let mut terminal = vt100::Parser::default();
        terminal.process(output.as_bytes());
        let screen = terminal.screen();
        assert!(!screen.alternate_screen() && screen.contents().contains("on purpose"), "{output:?}");
        assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
        assert_eq!(pty.master.get_termios().unwrap().local_flags, modes);
    }
}
