//! The HTTP endpoints.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::fmt::Display;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::Listener;
use boxtop_model::export::{Head, Row};
use boxtop_model::profile::Event;
use boxtop_model::target::{Target, TargetError};
use boxtop_model::{Report, SCHEMA_VERSION, Sample, Workload};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::exposition::{Scrape, format};
use super::state::Shared;
use crate::commands::profile::pprof;
use crate::units;

const MOST_CONNECTIONS: usize = 32;
const LONGEST_PROFILE: Duration = Duration::from_secs(120);
const LONGEST_CONNECTION: Duration = Duration::from_secs(150);
const FIRST_SAMPLE_WAIT: Duration = Duration::from_secs(5);
const JSON: &str = "application/json";
const INDEX: &str = "\
/metrics   Prometheus series
/report    the latest report, as a line of `boxtop export`; ?workload=TARGET
/alerts    firing alerts, and what each rule could evaluate
/profile   a pprof profile; ?workload=TARGET &event=cpu|off-cpu &seconds=N
/healthz   200 while samples arrive
";

type Refusal = (StatusCode, String);
type Parameters = Query<HashMap<String, String>>;

pub async fn serve(mut listener: TcpListener, state: Shared) {
    // Early clients wait in the backlog, which serves them better than a 503.
    let mut samples = state.lock().samples.subscribe();
    if !state.lock().is_measuring() {
        drop(timeout(FIRST_SAMPLE_WAIT, samples.recv()).await);
    }
    drop(samples);
    let routes = Router::new()
        .route("/", get(INDEX))
        .route("/metrics", get(metrics))
        .route("/report", get(report))
        .route("/alerts", get(alerts))
        .route("/profile", get(profile))
        .route("/debug/pprof/profile", get(profile))
        .route("/healthz", get(health))
        .fallback((StatusCode::NOT_FOUND, INDEX))
        .with_state(state);
    let mut connections = VecDeque::<JoinHandle<_>>::new();
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        connections.retain(|connection| !connection.is_finished());
        // The oldest gives way, so that clients that hang cannot lock out those that work.
        if connections.len() >= MOST_CONNECTIONS {
            connections.pop_front().inspect(JoinHandle::abort);
        }
        let connection = http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(64 << 10)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone()));
        connections.push_back(tokio::spawn(timeout(LONGEST_CONNECTION, connection)));
        tokio::task::yield_now().await;
    }
}

fn refusal(status: StatusCode, why: impl Display) -> Refusal {
    (status, format!("{why}\n"))
}

fn not_measuring() -> Refusal {
    refusal(StatusCode::SERVICE_UNAVAILABLE, "no recent sample")
}

/// Old figures are refused, since they would pass for current ones.
fn latest<T>(state: &Shared, read: impl FnOnce(&mut super::State) -> Option<T>) -> Result<T, Refusal> {
    let mut state = state.lock();
    state.is_measuring().then(|| read(&mut state)).flatten().ok_or_else(not_measuring)
}

fn stream(content_type: &'static str, pieces: impl Iterator<Item = String> + Send + 'static) -> Response {
    let body = Body::from_stream(futures_util::stream::iter(pieces.map(Ok::<_, Infallible>)));
    ([(CONTENT_TYPE, content_type)], body).into_response()
}

async fn health(State(state): State<Shared>) -> Result<&'static str, Refusal> {
    latest(&state, |_| Some("ok\n"))
}

async fn metrics(State(state): State<Shared>) -> Result<Response, Refusal> {
    Ok(stream(format::CONTENT_TYPE, latest(&state, Scrape::new)?.families()))
}

async fn alerts(State(state): State<Shared>) -> Response {
    let tracker = &state.lock().tracker;
    let firing: Vec<_> = tracker.firing().collect();
    let document = json!({"schema": SCHEMA_VERSION, "alerts": firing, "rules": tracker.coverage()});
    ([(CONTENT_TYPE, JSON)], format!("{document}\n")).into_response()
}

/// A mistyped parameter would otherwise answer for every workload.
fn take<const N: usize>(Query(mut given): Parameters, names: [&str; N]) -> Result<[Option<String>; N], Refusal> {
    let values = names.map(|name| given.remove(name));
    if !given.is_empty() {
        return Err(refusal(StatusCode::BAD_REQUEST, format_args!("the parameters are: {}", names.join(", "))));
    }
    Ok(values)
}

fn chosen(report: &mut Report, target: Option<&str>) -> Result<Vec<Workload>, Refusal> {
    let Some(target) = target else { return Ok(std::mem::take(&mut report.workloads)) };
    match target.parse().and_then(|target: Target| target.resolve(report)) {
        Ok(workload) => Ok(vec![workload]),
        Err(error @ TargetError::Unknown { .. }) => Err(refusal(StatusCode::NOT_FOUND, error)),
        Err(error) => Err(refusal(StatusCode::BAD_REQUEST, error)),
    }
}

/// An export `Document`, written a row at a time.
async fn report(State(state): State<Shared>, parameters: Parameters) -> Result<Response, Refusal> {
    let [target] = take(parameters, ["workload"])?;
    let mut report = latest(&state, super::State::report)?;
    let mut head = serde_json::to_string(&Head::new(&report.span)).unwrap_or_default();
    head.pop();
    let rows = chosen(&mut report, target.as_deref())?.into_iter().enumerate().map(|(index, workload)| {
        let row = serde_json::to_string(&Row::new(&workload)).unwrap_or_default();
        if index == 0 { row } else { format!(",{row}") }
    });
    Ok(stream(JSON, [head + r#","workloads":["#].into_iter().chain(rows).chain(["]}\n".to_owned()])))
}

async fn profile(State(state): State<Shared>, parameters: Parameters) -> Result<Response, Refusal> {
    let [target, event, seconds] = take(parameters, ["workload", "event", "seconds"])?;
    let event = event.map_or(Some(Event::Cpu), |event| event.parse().ok().filter(|event: &Event| event.is_time()));
    let event = event.ok_or_else(|| refusal(StatusCode::BAD_REQUEST, "event is cpu or off-cpu"))?;
    let mut report = latest(&state, super::State::report)?;
    let mut workloads = chosen(&mut report, target.as_deref())?;
    if let Some(seconds) = seconds {
        let length = units::duration(&seconds).ok().filter(|length| *length <= LONGEST_PROFILE);
        let length = length.ok_or_else(|| refusal(StatusCode::BAD_REQUEST, "seconds is above 0 and at most 120"))?;
        drop((report, workloads));
        report = Report::new(coming(&state, length).await.ok_or_else(not_measuring)?);
        workloads = chosen(&mut report, target.as_deref())?;
    }
    let profiles: Vec<_> = workloads.iter().map(|it| (&*it.identity, report.stacks.profile(it, event))).collect();
    let encoded = pprof::encode(&report.span, event, profiles.iter().map(|(identity, profile)| (*identity, profile)));
    Ok(([(CONTENT_TYPE, "application/octet-stream")], encoded).into_response())
}

/// The sum of the next samples, as pprof's `seconds` means it.
async fn coming(state: &Shared, length: Duration) -> Option<Sample> {
    let (mut samples, interval) = {
        let state = state.lock();
        (state.samples.subscribe(), state.interval)
    };
    let mut sum = Sample::clone(&*samples.recv().await.ok()?);
    while Duration::from_nanos(sum.span_ns) + interval / 2 < length {
        sum.absorb(&*samples.recv().await.ok()?);
    }
    Some(sum)
}
