//! Profiles in pprof's format: the messages of `profile.proto`, gzipped.

use std::collections::HashMap;
use std::io::Write;

use boxtop_model::Identity;
use boxtop_model::profile::{Event, Frame, FrameKind, Module, Profile};
use boxtop_model::report::Span;
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

/// One file for profiles of `event`. Each sample is labelled with its workload's name, kind, image and pod.
pub fn encode<'a>(
    span: &Span,
    event: Event,
    profiles: impl IntoIterator<Item = (&'a Identity, &'a Profile)>,
) -> Vec<u8> {
    let mut builder = Builder::new(span, event);
    profiles.into_iter().for_each(|(identity, profile)| builder.add(identity, profile, None));
    builder.finish()
}

/// As `pprof -diff_base -normalize` saves it: the baseline is labelled, scaled to the same total, and negative.
pub fn encode_diff(span: &Span, subject: (&Identity, &Profile), baseline: (&Identity, &Profile)) -> Vec<u8> {
    let mut builder = Builder::new(span, subject.1.event);
    builder.add(subject.0, subject.1, None);
    builder.add(baseline.0, baseline.1, Some(subject.1));
    builder.finish()
}

#[derive(Default)]
struct Builder<'a> {
    document: Document,
    strings: HashMap<String, i64>,
    mappings: HashMap<&'a Module, u64>,
    locations: HashMap<&'a Frame, u64>,
}

impl<'a> Builder<'a> {
    fn new(span: &Span, event: Event) -> Self {
        let mut builder = Self::default();
        builder.string("");
        let unit = if event.is_time() { "nanoseconds" } else { "count" };
        let types = [("samples", "count"), (&event.to_string().replace('-', "_"), unit)];
        let types = types.map(|(name, unit)| ValueType { name: builder.string(name), unit: builder.string(unit) });
        builder.document.period_type = Some(types[1]);
        builder.document.sample_types = types.to_vec();
        builder.document.duration_nanos = span.ns as i64;
        builder.document.time_nanos = (span.end.as_nanosecond() - i128::from(span.ns)) as i64;
        builder
    }

    fn string(&mut self, text: &str) -> i64 {
        *self.strings.entry(text.to_owned()).or_insert_with(|| {
            self.document.strings.push(text.to_owned());
            self.document.strings.len() as i64 - 1
        })
    }

    fn add(&mut self, identity: &Identity, profile: &'a Profile, baseline_of: Option<&Profile>) {
        let kind = identity.kind.to_string();
        let labels = [
            ("workload", Some(&*identity.name)),
            ("kind", Some(&kind)),
            ("image", identity.image.as_deref()),
            ("pod", identity.pod.as_deref()),
            ("pprof::base", baseline_of.map(|_| "true")),
        ];
        let labels: Vec<_> = labels.into_iter().filter_map(|(key, text)| Some(self.label(key, text?))).collect();
        for (stack, weight) in &profile.stacks {
            let values = match baseline_of {
                None => vec![weight.samples as i64, weight.amount as i64],
                Some(subject) => [subject.total.samples, subject.total.amount]
                    .map(|total| -(profile.share(weight.amount) * total as f64).round() as i64)
                    .to_vec(),
            };
            let (process, code): (Vec<_>, Vec<_>) =
                stack.frames().iter().partition(|frame| frame.kind == FrameKind::Process);
            let process = process.first().map(|frame| self.label("process", &frame.name));
            let locations = code.into_iter().rev().map(|frame| self.location(frame)).collect();
            let labels = labels.iter().copied().chain(process).collect();
            self.document.samples.push(Sample { locations, values, labels });
        }
    }

    fn label(&mut self, key: &str, text: &str) -> Label {
        Label { key: self.string(key), text: self.string(text) }
    }

    fn location(&mut self, frame: &'a Frame) -> u64 {
        if let Some(id) = self.locations.get(frame) {
            return *id;
        }
        let id = self.locations.len() as u64 + 1;
        self.locations.insert(frame, id);
        let mapping = frame.module.as_deref().map_or(0, |module| self.mapping(module));
        // With no system name, a reader does not try to demangle the name again.
        let name = self.string(&frame.name);
        self.document.functions.push(Function { id, name });
        self.document.locations.push(Location { id, mapping, lines: vec![Line { function: id }] });
        id
    }

    fn mapping(&mut self, module: &'a Module) -> u64 {
        if let Some(id) = self.mappings.get(module) {
            return *id;
        }
        let id = self.mappings.len() as u64 + 1;
        self.mappings.insert(module, id);
        let (path, build_id) = (self.string(&module.path), self.string(module.build_id.as_deref().unwrap_or_default()));
        self.document.mappings.push(Mapping { id, path, build_id, has_functions: true });
        id
    }

    fn finish(self) -> Vec<u8> {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(&self.document.encode_to_vec()).and_then(|()| gzip.finish()).expect("writing to memory")
    }
}

#[derive(Message)]
struct Document {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(int64, tag = "9")]
    time_nanos: i64,
    #[prost(int64, tag = "10")]
    duration_nanos: i64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
}

#[derive(Clone, Copy, Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    name: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Label>,
}

#[derive(Clone, Copy, Message)]
struct Label {
    #[prost(int64, tag = "1")]
    key: i64,
    #[prost(int64, tag = "2")]
    text: i64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "5")]
    path: i64,
    #[prost(int64, tag = "6")]
    build_id: i64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
}
