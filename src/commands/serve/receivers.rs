//! Where alerts go: stdout, webhooks and Alertmanagers. Notes for stderr take the same road.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use boxtop_model::alerts::{Event, Status};
use jiff::Timestamp;
use serde_json::json;
use ureq::Agent;
use ureq::http::Uri;
use ureq::tls::{PemItem, RootCerts, TlsConfig};

use super::exposition::format::{bounded, identity_labels};
use super::queue::{Failure, Limits, Queue};
use crate::output;

const LIMITS: Limits = Limits { capacity: 4096, batch: 1, patience: Duration::from_secs(300) };
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const LAST_WORDS: Duration = Duration::from_secs(3);
/// Alertmanager keeps no alerts across a restart, and expects to hear of them again and again.
const REPEAT_EVERY: Duration = Duration::from_secs(60);
/// Alertmanager ends an alert by itself this long after boxtop last spoke of it.
const VALID_FOR: Duration = Duration::from_secs(300);
const ALERTS_PATH: &str = "/api/v2/alerts";

#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Receivers")]
pub struct ReceiverArgs {
    /// POST each alert as JSON to this URL; repeatable. Other users can read a token on the command line
    #[arg(long, env = "BOXTOP_WEBHOOK", hide_env_values = true, value_delimiter = ' ', value_name = "URL")]
    pub webhook: Vec<String>,
    /// Send alerts to this Alertmanager, such as http://localhost:9093; repeatable
    #[arg(long, env = "BOXTOP_ALERTMANAGER", hide_env_values = true, value_delimiter = ' ', value_name = "URL")]
    pub alertmanager: Vec<String>,
    /// Trust these certificate authorities, in PEM, in place of the public ones
    #[arg(long, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
}

pub struct Receivers {
    stderr: Queue,
    /// stdout and the webhooks.
    plain: Vec<Queue>,
    alertmanagers: Vec<Queue>,
    repeated: Instant,
    valid_for: Duration,
}

impl Receivers {
    pub fn start(args: &ReceiverArgs, interval: Duration) -> Result<Self> {
        let stderr = Queue::start("stderr".into(), Limits { capacity: 256, ..LIMITS }, |notes| {
            notes.iter().for_each(output::note);
            Ok(())
        })?;
        let stdout = Queue::start("stdout".into(), LIMITS, |lines| {
            output::print(lines.join("\n") + "\n").map_err(|_| Failure::Permanent)
        })?;
        let agent = agent(args.ca_file.as_deref())?;
        let mut plain = vec![stdout];
        for (name, url) in named("webhook", &args.webhook) {
            let mut post = Post::new(&name, url, &agent, &stderr)?;
            plain.push(Queue::start(name, LIMITS, move |events| post.send(&events[0]))?);
        }
        let mut alertmanagers = Vec::new();
        for (name, url) in named("alertmanager", &args.alertmanager) {
            let url = format!("{}{ALERTS_PATH}", url.trim_end_matches('/').trim_end_matches(ALERTS_PATH));
            let mut post = Post::new(&name, &url, &agent, &stderr)?;
            let deliver = move |alerts: &[Arc<str>]| post.send(&format!("[{}]", alerts.join(",")));
            alertmanagers.push(Queue::start(name, Limits { batch: 64, ..LIMITS }, deliver)?);
        }
        Ok(Self { stderr, plain, alertmanagers, repeated: Instant::now(), valid_for: VALID_FOR.max(interval * 3) })
    }

    pub fn note(&self, message: impl Display) {
        self.stderr.offer(message.to_string());
    }

    pub fn send(&self, event: &Event) {
        let line: Arc<str> = serde_json::to_string(event).unwrap_or_default().into();
        self.plain.iter().for_each(|queue| queue.offer(line.clone()));
        self.tell_alertmanagers(event);
    }

    pub fn repeat<'a>(&mut self, firing: impl Iterator<Item = &'a Event>) {
        if self.repeated.elapsed() >= REPEAT_EVERY {
            self.repeated = Instant::now();
            firing.for_each(|event| self.tell_alertmanagers(event));
        }
    }

    fn tell_alertmanagers(&self, event: &Event) {
        self.alertmanagers.iter().for_each(|queue| queue.offer(alertmanager_json(event, self.valid_for)));
    }

    pub fn queues(&self) -> impl Iterator<Item = &Queue> {
        self.plain.iter().chain(&self.alertmanagers).chain([&self.stderr])
    }

    /// Gives what is queued a last, short chance.
    pub fn drain(&self) {
        let deadline = Instant::now() + LAST_WORDS;
        for queue in self.plain.iter().chain(&self.alertmanagers) {
            match queue.drain(deadline) {
                0 => {}
                left => self.note(format_args!("{}: stopping with messages undelivered: {left}", queue.name)),
            }
        }
        self.stderr.drain(Instant::now() + LAST_WORDS / 3);
    }
}

/// A URL may hold a secret, so logs and labels call it `webhook`, `webhook2` and so on.
fn named<'a>(kind: &'a str, urls: &'a [String]) -> impl Iterator<Item = (String, &'a str)> {
    let name = move |number| if number == 1 { kind.to_owned() } else { format!("{kind}{number}") };
    (1..).map(name).zip(urls.iter().map(|url| url.trim()).filter(|url| !url.is_empty()))
}

fn agent(ca_file: Option<&Path>) -> Result<Agent> {
    let read = |path: &Path| {
        let pem = std::fs::read(path)?;
        let certificate = |item| if let Ok(PemItem::Certificate(it)) = item { Some(it) } else { None };
        let certificates: Vec<_> = ureq::tls::parse_pem(&pem).filter_map(certificate).collect();
        ensure!(!certificates.is_empty(), "it holds no PEM certificate");
        Ok(RootCerts::from(certificates))
    };
    let roots = ca_file.map(|path| read(path).with_context(|| path.display().to_string())).transpose()?;
    let config = Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(roots.unwrap_or(RootCerts::WebPki)).build())
        .timeout_global(Some(REQUEST_TIMEOUT))
        .http_status_as_error(false)
        // A redirected POST arrives as a GET with no alert in it.
        .max_redirects(0)
        .user_agent(concat!("boxtop/", env!("CARGO_PKG_VERSION")));
    Ok(config.build().into())
}

struct Post {
    name: String,
    url: Uri,
    agent: Agent,
    stderr: Queue,
    failing: bool,
}

impl Post {
    fn new(name: &str, url: &str, agent: &Agent, stderr: &Queue) -> Result<Self> {
        let is_http = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.host() != Some("");
        let url =
            url.parse().ok().filter(is_http).with_context(|| format!("{name}: expected an http:// or https:// URL"))?;
        Ok(Self { name: name.to_owned(), url, agent: agent.clone(), stderr: stderr.clone(), failing: false })
    }

    /// Says when the receiver fails and when it is back, not at each try.
    fn send(&mut self, body: &str) -> Result<(), Failure> {
        let response = self.agent.post(&self.url).content_type("application/json").send(body);
        let trouble = match response.map(|response| response.status()) {
            Ok(status) if status.is_success() => None,
            Ok(status) if matches!(status.as_u16(), 408 | 429 | 500..) => {
                Some((status.to_string(), Failure::Transient))
            }
            Ok(status) => Some((status.to_string(), Failure::Permanent)),
            Err(error) => Some((error.to_string(), Failure::Transient)),
        };
        if std::mem::replace(&mut self.failing, trouble.is_some()) != trouble.is_some() {
            let news =
                trouble.as_ref().map_or("delivering again".to_owned(), |(why, _)| format!("cannot deliver: {why}"));
            self.stderr.offer(format!("{}: {news}", self.name));
        }
        trouble.map_or(Ok(()), |(_, failure)| Err(failure))
    }
}

fn alertmanager_json(event: &Event, valid_for: Duration) -> String {
    let alert = &event.alert;
    let own = [("alertname", &*alert.rule), ("severity", alert.severity.into()), ("host", &event.host)];
    let workload = identity_labels(&alert.workload);
    let labels = own.into_iter().chain(workload.iter().map(|(name, value)| (*name, &**value)));
    let labels: BTreeMap<_, _> =
        labels.filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name, bounded(value))).collect();
    let texts = [("summary", &alert.summary), ("evidence", &alert.evidence), ("fix", &alert.fix)];
    let annotations: BTreeMap<_, _> = texts.into_iter().chain(event.reason.iter().map(|why| ("reason", why))).collect();
    let end = match event.status {
        Status::Firing => format!("{:.3}", Timestamp::now() + valid_for),
        Status::Resolved => event.time.clone(),
    };
    // It refuses an end before the start, which a clock that was set back would give.
    json!({"labels": labels, "annotations": annotations, "startsAt": event.since, "endsAt": end.max(event.since.clone())}).to_string()
}
