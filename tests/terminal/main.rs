//! The real binary, driven through a pseudo-terminal.

mod live;
mod manners;
mod pty;
mod replay;

use std::path::Path;

use boxtop_lab::boxtop_path;
use portable_pty::CommandBuilder;
use pty::Pty;

/// boxtop with these space-separated arguments, in `folder`.
fn command(arguments: &str, folder: &Path) -> CommandBuilder {
    let mut command = CommandBuilder::new(boxtop_path());
    command.args(arguments.split_whitespace());
    command.cwd(folder);
    command.env("TZ", "UTC");
    command.env_remove("NO_COLOR");
    command
}

fn boxtop(arguments: &str, folder: &Path) -> Pty {
    Pty::spawn(command(arguments, folder), 120, 36)
}

impl Pty {
    /// The time in the header, in seconds since midnight.
    fn clock(screen: &str) -> Option<u32> {
        let time = screen.lines().next()?.split(' ').rfind(|word| word.matches(':').count() == 2)?;
        time.split(':').try_fold(0, |seconds, part| Some(seconds * 60 + part.parse::<u32>().ok()?))
    }

    /// Waits until it ends well, and checks that it left the terminal as a shell needs it.
    #[track_caller]
    fn ends_cleanly(&mut self) {
        assert_eq!(self.finish(), 0, "{}", self.text());
        self.is_restored();
    }

    #[track_caller]
    fn is_restored(&self) {
        let screen = self.terminal.screen();
        assert!(!screen.alternate_screen() && !screen.hide_cursor());
        assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
        let modes = self.line.as_ref().unwrap().master.get_termios().unwrap().local_flags.bits();
        assert_eq!(modes & (libc::ICANON | libc::ECHO), libc::ICANON | libc::ECHO);
    }

    /// Waits until it fails, and returns the one line that it printed.
    #[track_caller]
    fn refusal(&mut self) -> String {
        assert_eq!(self.finish(), 2);
        let output = String::from_utf8(self.output.clone()).unwrap();
        assert!(output.lines().count() == 1 && !output.contains('\x1b'), "{output:?}");
        output
    }
}
