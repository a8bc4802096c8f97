//! The state of the screen, and what each command does to it.

use std::sync::Arc;
use std::time::Duration;

use boxtop_model::target::{Target, TargetError};
use boxtop_model::text::clean;
use jiff::tz::TimeZone;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{
    Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui::layout::{Margin, Position, Rect};

use crate::action::{Action, Clock, Seek};
use crate::chrome::{self, Header};
use crate::help::Help;
use crate::keys::{Command, Motion, Scope};
use crate::prompt::{Prompt, Purpose, Typed};
use crate::scene::{Focus, Scene};
use crate::subject::Subject;
use crate::theme;
use crate::views::{Reply, View, compare::Compare, detail::Detail, overview::Overview};
use crate::widgets::{Canvas, bottom_of, text::muted};

pub const MOST_COMPARED: usize = theme::SERIES.len();
/// Seconds that figures can be averaged over. One second holds too few timer samples to show a share well.
const SPANS: [u64; 6] = [1, 2, 5, 10, 30, 60];
const FIRST_SPAN: usize = 2;
const WHEEL_ROWS: isize = 3;

#[derive(Clone, Debug)]
pub struct Config {
    pub colour: bool,
    pub zone: TimeZone,
    /// It shows a recording, not this host.
    pub replay: bool,
    pub exact: bool,
}

pub struct App {
    config: Config,
    scene: Option<Arc<Scene>>,
    clock: Clock,
    span: usize,
    /// The overview, and whatever has been opened from it.
    views: Vec<Box<dyn View>>,
    help: Option<Help>,
    prompt: Option<Prompt>,
    /// Shown until the next key.
    message: Option<String>,
    targets: Vec<(Rect, Command)>,
}

impl App {
    pub fn new(config: Config) -> Self {
        Self {
            config,
            scene: None,
            clock: Clock::default(),
            span: FIRST_SPAN,
            views: vec![Box::new(Overview::default())],
            help: None,
            prompt: None,
            message: None,
            targets: Vec::new(),
        }
    }

    /// Goes to the detail of one target, or the comparison of several. Does nothing before the first scene.
    pub fn open(&mut self, targets: &[Target]) -> Result<(), TargetError> {
        let Some(scene) = self.scene.clone() else { return Ok(()) };
        let mut subjects = Vec::<Subject>::new();
        for target in targets {
            let subject = Subject::named(target, &scene.report)?;
            if subjects.iter().all(|other| other.key() != subject.key()) {
                subjects.push(subject);
            }
        }
        subjects.truncate(MOST_COMPARED);
        match &subjects[..] {
            [] => return Ok(()),
            [subject] => self.views.push(Box::new(Detail::new(subject.clone(), None))),
            _ => self.views.push(Box::new(Compare::new(subjects))),
        }
        self.view().update(&scene);
        Ok(())
    }

    pub fn show(&mut self, scene: Arc<Scene>) {
        self.view().update(&scene);
        self.scene = Some(scene);
    }

    pub fn set_clock(&mut self, clock: Clock) {
        self.clock = clock;
    }

    pub fn say(&mut self, message: impl AsRef<str>) {
        self.message = Some(clean(message.as_ref()));
    }

    /// What the scenes to come must hold.
    pub fn focus(&self) -> Focus {
        let mut focus = Focus { span: Duration::from_secs(SPANS[self.span]), ..Focus::default() };
        self.views[self.views.len() - 1].focus(&mut focus);
        focus
    }

    fn view(&mut self) -> &mut dyn View {
        let top = self.views.len() - 1;
        &mut *self.views[top]
    }

    pub fn handle(&mut self, event: &Event) -> Option<Action> {
        let command = match event {
            // A terminal sends Esc and a key in quick succession as it sends Alt with that key.
            Event::Key(key) if key.modifiers.contains(KeyModifiers::ALT) && matches!(key.code, KeyCode::Char(_)) => {
                self.handle(&Event::Key(KeyCode::Esc.into()));
                return self.handle(&Event::Key(KeyEvent::new(key.code, key.modifiers - KeyModifiers::ALT)));
            }
            Event::Key(key) if key.kind != KeyEventKind::Release => {
                self.message = None;
                match self.prompt.take() {
                    Some(prompt) => return self.answer(prompt, *key),
                    None => self.view().scope().command(*key)?,
                }
            }
            Event::Mouse(mouse) if self.prompt.is_none() => self.clicked(*mouse)?,
            _ => return None,
        };
        self.apply(command)
    }

    fn clicked(&mut self, mouse: MouseEvent) -> Option<Command> {
        let at = Position::new(mouse.column, mouse.row);
        let target = self.targets.iter().rfind(|(area, _)| area.contains(at)).map(|(_, command)| command.clone());
        let command = match mouse.kind {
            MouseEventKind::ScrollDown => Command::Move(Motion::Rows(WHEEL_ROWS)),
            MouseEventKind::ScrollUp => Command::Move(Motion::Rows(-WHEEL_ROWS)),
            MouseEventKind::Down(MouseButton::Right) => Command::Back,
            MouseEventKind::Down(MouseButton::Left) => target?,
            MouseEventKind::Drag(MouseButton::Left) => {
                target.filter(|command| matches!(command, Command::Seek(Seek::Fraction(_))))?
            }
            _ => return None,
        };
        self.message = None;
        Some(command)
    }

    fn answer(&mut self, mut prompt: Prompt, key: KeyEvent) -> Option<Action> {
        let typed = prompt.press(key);
        let text = if typed == Typed::Cancelled { String::new() } else { prompt.text.trim().to_owned() };
        let purpose = prompt.purpose;
        self.prompt = (typed == Typed::More).then_some(prompt);
        match purpose {
            Purpose::Find if key.code == KeyCode::Down => self.apply(Command::Move(Motion::Rows(1))),
            Purpose::Find if key.code == KeyCode::Up => self.apply(Command::Move(Motion::Rows(-1))),
            Purpose::Find => self.apply(Command::Find(text)),
            _ if typed == Typed::More || text.is_empty() => None,
            Purpose::Jump => Some(Action::Seek(Seek::To(text))),
            Purpose::SaveRecording => Some(Action::SaveRecording { path: text }),
            Purpose::SaveJson => {
                let scene = self.scene.clone()?;
                Some(Action::SaveJson { path: text, document: self.view().json(&scene) })
            }
        }
    }

    fn ask(&mut self, purpose: Purpose, question: &'static str, text: String) {
        self.prompt = Some(Prompt { purpose, question, text });
    }

    fn file_name(&self, extension: &str) -> String {
        let time = self.scene.as_ref().map_or(self.clock.last, |scene| scene.report.span.end);
        format!("boxtop-{}.{extension}", time.to_zoned_datetime(self.config.zone.clone()).strftime("%Y%m%d-%H%M%S"))
    }

    fn apply(&mut self, command: Command) -> Option<Action> {
        match (command, &mut self.help) {
            (Command::Quit, _) => return Some(Action::Quit),
            (Command::Suspend, _) => return Some(Action::Suspend),
            (Command::Redraw, _) => return Some(Action::Redraw),
            (Command::Move(motion), Some(help)) => help.scroll.go(motion),
            (_, Some(_)) => self.help = None,
            (Command::Help, None) => self.help = Some(Help::default()),
            (Command::Seek(seek), _) => return Some(Action::Seek(seek)),
            (Command::Jump, _) => self.ask(Purpose::Jump, "Jump to (10m ago, 03:00, a timestamp)", String::new()),
            (Command::SaveRecording, _) => self.ask(Purpose::SaveRecording, "Save history as", self.file_name("db")),
            (Command::SaveJson, _) => self.ask(Purpose::SaveJson, "Save view as", self.file_name("json")),
            (Command::Smooth(step), _) => self.span = self.span.saturating_add_signed(step).min(SPANS.len() - 1),
            (Command::Exact, _) if self.config.replay => self.say("A recording cannot be traced again"),
            (Command::Exact, _) => {
                self.config.exact ^= true;
                return Some(Action::Exact(self.config.exact));
            }
            (command, _) => return self.apply_in_view(command),
        }
        None
    }

    fn apply_in_view(&mut self, command: Command) -> Option<Action> {
        let Some(scene) = self.scene.clone() else { return (command == Command::Leave).then_some(Action::Quit) };
        match (self.view().apply(command.clone(), &scene), command) {
            (Reply::Open(view), _) => {
                self.views.push(view);
                self.view().update(&scene);
            }
            (Reply::Unused, Command::Back | Command::Leave) if self.views.len() > 1 => {
                self.views.pop();
                self.view().update(&scene);
            }
            (Reply::Unused, Command::Leave) => return Some(Action::Quit),
            (Reply::Say(message), _) => self.say(message),
            (Reply::Ask(question, text), _) => self.ask(Purpose::Find, question, text),
            (Reply::Done | Reply::Unused, _) => {}
        }
        None
    }

    pub fn draw(&mut self, buffer: &mut Buffer) {
        let mut area = buffer.area;
        let mut canvas = Canvas { buffer, targets: Vec::new(), colour: self.config.colour };
        let foot = bottom_of(&mut area, 1);
        let scope = self.view().scope();
        match self.scene.clone() {
            None => canvas.put(area, muted(" boxtop: measuring…")),
            Some(scene) => {
                let span = Duration::from_secs(SPANS[self.span]);
                Header { scene: &scene, config: &self.config, clock: self.clock, span }.draw(&mut canvas, &mut area);
                let area = area.inner(Margin::new(1, 0));
                match self.help.take() {
                    Some(mut help) => {
                        help.draw(&mut canvas, area, scope, self.view().topic(&scene), &scene.report.span);
                        self.help = Some(help);
                    }
                    None => self.view().draw(&mut canvas, area, &scene),
                }
            }
        }
        match (&self.prompt, &self.message) {
            (Some(prompt), _) => prompt.draw(&mut canvas, foot),
            (None, Some(message)) => chrome::message(&mut canvas, foot, message),
            (None, None) => {
                let scope = if self.help.is_some() { Scope::Everywhere } else { scope };
                chrome::key_bar(&mut canvas, foot, scope, &self.config, self.clock);
            }
        }
        self.targets = canvas.targets;
        if !self.config.colour {
            theme::remove_colour(buffer);
        }
    }
}
