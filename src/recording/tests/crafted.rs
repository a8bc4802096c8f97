//! Recordings may come from anywhere, and a crafted one has the right checksums.

use boxtop_model::Report;
use boxtop_model::export::Document;
use boxtop_model::profile::Event;

use super::incident;
use crate::recording::codec::{Decoder, Encoder, Packed};

const SAMPLES: usize = 3;

#[test]
fn fuzz_chunks() {
    let mut encoder = Encoder::default();
    incident::samples()[150..][..SAMPLES].iter().for_each(|sample| encoder.put(sample, &|id| id).unwrap());
    let piece = encoder.take_piece().unwrap();
    let unpack = |packed: &[u8]| -> Vec<Vec<u8>> {
        postcard::from_bytes::<Vec<&[u8]>>(packed).unwrap().iter().map(|it| zstd::decode_all(*it).unwrap()).collect()
    };
    let pack = |streams: &[Vec<u8>]| {
        let frames = streams.iter().map(|stream| zstd::bulk::compress(stream, -5).unwrap());
        postcard::to_stdvec(&Vec::from_iter(frames)).unwrap()
    };
    let (samples, stacks) = (unpack(&piece.samples), unpack(&piece.stacks));
    let whole = [&samples[..], &stacks].concat();
    // The first byte picks the stream that the rest replaces.
    let examples: Vec<_> = (0u8..).zip(&whole).map(|(index, stream)| [&[index], &stream[..]].concat()).collect();
    boxtop_fuzz::bytes(&examples, |input| {
        let Some((index, stream)) = input.split_first() else { return false };
        let mut streams = whole.clone();
        streams[usize::from(*index) % whole.len()] = stream.to_vec();
        let (of_samples, of_stacks) = streams.split_at(samples.len());
        let piece = Packed { samples: pack(of_samples), stacks: pack(of_stacks) };
        let decoded = Decoder::new(&[piece], 0, SAMPLES as u64, true).and_then(|mut it| it.sum(0, SAMPLES));
        let Ok(report) = decoded.map(Report::new) else { return false };
        report.workloads.iter().for_each(|workload| drop(report.stacks.profile(workload, Event::Cpu)));
        !serde_json::to_string(&Document::new(&report.span, &report.workloads)).unwrap().contains("\\u001b")
    });
}
