//! Where a command's samples come from.

use std::time::Duration;

use anyhow::Result;
use boxtop_model::Sample;
use boxtop_probes::Options;

use crate::live::{Live, LiveArgs};

#[derive(Clone, Debug, clap::Args)]
pub struct SourceArgs {
    #[command(flatten)]
    pub live: LiveArgs,
}

pub enum Source {
    Live(Live),
}

impl SourceArgs {
    /// `options` apply to a live host; get them from `self.live.options(targets)`.
    pub fn open(&self, options: Options) -> Result<Source> {
        Live::start(options).map(Source::Live)
    }

    /// Consecutive samples that cover `duration`, oldest first, and never none.
    pub async fn measure(&self, mut options: Options, duration: Duration) -> Result<Vec<Sample>> {
        let count = duration.div_duration_f64(options.interval).ceil().max(1.0);
        options.interval = duration.div_f64(count);
        let mut source = self.open(options)?;
        let mut samples = Vec::new();
        while samples.len() < count as usize
            && let Some(sample) = source.next().await?
        {
            samples.push(sample);
        }
        Ok(samples)
    }
}

impl Source {
    /// `None` at the end of a recording.
    pub async fn next(&mut self) -> Result<Option<Sample>> {
        match self {
            Self::Live(live) => live.next().await.map(Some),
        }
    }
}
