//! Work counters: how much each workload got done while it was measured.

use std::pin::pin;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use boxtop_model::compare::{Side, mean};
use boxtop_model::syscall::Abi;
use boxtop_model::target::Target;
use boxtop_model::text::truncate;
use boxtop_model::{Figure, Syscall};
use futures_util::future::try_join_all;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

const READ_EVERY: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(10);
const LONGEST_OUTPUT: u64 = 4096;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Counting work")]
pub struct WorkArgs {
    /// Show the ledger for each call of this syscall, such as write or sendto,writev
    #[arg(long = "work", value_name = "SYSCALL", value_delimiter = ',', value_parser = syscall_name)]
    syscalls: Vec<String>,
    /// Or for each unit of a running total that this shell command prints. Give it once, to be run with $BOXTOP_TARGET
    /// set to each target, or once for each target in their order
    #[arg(long = "work-command", value_name = "COMMAND", conflicts_with = "syscalls")]
    commands: Vec<String>,
}

fn syscall_name(text: &str) -> Result<String, String> {
    let name = text.trim().to_lowercase();
    let known = [Abi::X86_64, Abi::X86, Abi::Arm64, Abi::Arm].iter().any(|abi| Syscall::named(*abi, &name).is_some());
    known.then_some(name).ok_or("no syscall has this name; for a command, use --work-command".to_owned())
}

#[derive(Clone, Copy)]
struct Reading {
    at: Instant,
    total: f64,
}

impl WorkArgs {
    pub fn has_commands(&self) -> bool {
        !self.commands.is_empty()
    }

    /// Reads the commands' totals until `measuring` ends. Gives a rate for each target, or none without commands.
    pub async fn count_during<T>(
        &self,
        targets: &[Target],
        measuring: impl Future<Output = Result<T>>,
    ) -> Result<(T, Vec<Figure>)> {
        if !self.has_commands() {
            return Ok((measuring.await?, Vec::new()));
        }
        ensure!(
            [1, targets.len()].contains(&self.commands.len()),
            "give --work-command once, or once for each of the {} targets",
            targets.len()
        );
        let read_all = || try_join_all(targets.iter().zip(self.commands.iter().cycle()).map(|(it, cmd)| read(cmd, it)));
        let mut measuring = pin!(measuring);
        let mut rounds = Vec::new();
        let polling = async {
            loop {
                rounds.push(read_all().await?);
                sleep(READ_EVERY).await;
            }
        };
        let measured = tokio::select! {
            biased;
            measured = &mut measuring => measured,
            failed = polling => failed,
        }?;
        let last = read_all().await?;
        // A sliver of an interval would pass for a swing in the rate.
        if rounds.len() > 1 && last[0].at - rounds[rounds.len() - 1][0].at < READ_EVERY / 2 {
            rounds.pop();
        }
        rounds.push(last);
        let rate_of = |(index, target)| {
            let readings: Vec<_> = rounds.iter().map(|round| round[index]).collect();
            rate(&readings).with_context(|| format!("the work counter of {target}"))
        };
        Ok((measured, targets.iter().enumerate().map(rate_of).collect::<Result<_>>()?))
    }

    pub fn assign(&self, sides: &mut [Side], rates: Vec<Figure>) {
        for (side, rate) in sides.iter_mut().zip(rates) {
            side.work = Some(rate);
        }
        for side in sides.iter_mut().filter(|_| !self.syscalls.is_empty()) {
            side.work = Some(side.rate_of_work(&self.syscalls));
        }
    }
}

async fn read(command: &str, target: &Target) -> Result<Reading> {
    let running = async {
        let mut child = Command::new("sh")
            .args(["-c", command])
            .env("BOXTOP_TARGET", target.to_string())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let mut output = Vec::new();
        child.stdout.take().context("it has no stdout")?.take(LONGEST_OUTPUT).read_to_end(&mut output).await?;
        let at = Instant::now();
        let status = child.wait().await?;
        ensure!(status.success(), "it ended with {status}");
        Ok(Reading { at, total: total(&String::from_utf8_lossy(&output))? })
    };
    let reading = timeout(PATIENCE, running).await.unwrap_or_else(|_| Err(anyhow!("it took more than {PATIENCE:?}")));
    reading.with_context(|| format!("--work-command `{command}`"))
}

/// The one number in the output, so that `total_commands_processed:1234` needs no `cut`.
fn total(output: &str) -> Result<f64> {
    let words = output.split(|it: char| it.is_whitespace() || matches!(it, ':' | '=' | '\u{feff}'));
    let mut numbers = words.filter_map(|word| word.parse().ok()).filter(|number: &f64| number.is_finite());
    match (numbers.next(), numbers.next()) {
        (Some(total), None) => Ok(total),
        _ => bail!("it must print one number, and printed `{}`", truncate(output.trim(), 60)),
    }
}

fn rate(readings: &[Reading]) -> Result<Figure> {
    let between = |from: &Reading, to: &Reading| (to.total - from.total) / (to.at - from.at).as_secs_f64();
    let rates: Vec<_> = readings.windows(2).map(|pair| between(&pair[0], &pair[1])).collect();
    ensure!(rates.iter().all(|rate| *rate >= 0.0), "it fell, so it is no running total");
    let [first, .., last] = readings else { bail!("it took longer to read than --duration") };
    let whole = between(first, last);
    // One interval says nothing of how the rate swings.
    Ok(Figure::around(whole, mean(&rates).margin().unwrap_or(whole)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_total_may_have_a_label() {
        let printed = ["\u{feff}12\r\n", "total_commands_processed:12\r\n", "http2_requests{code=\"200\"} 1.2e1"];
        assert!(printed.iter().all(|output| total(output).unwrap() == 12.0));
        assert!(["", "none", "1 2", "nan"].iter().all(|output| total(output).is_err()));
    }

    #[test]
    fn a_rate_is_as_uncertain_as_it_is_unsteady() {
        let start = Instant::now();
        let of = |totals: &[f64]| {
            let reading = |(second, &total)| Reading { at: start + Duration::from_secs(second), total };
            rate(&(0..).zip(totals).map(reading).collect::<Vec<_>>())
        };
        assert_eq!(of(&[0.0, 100.0, 200.0, 300.0]).unwrap().bounds(), Some((100.0, 100.0)));
        assert!(of(&[0.0, 50.0, 200.0, 300.0]).unwrap().bounds().unwrap().1 > 200.0);
        assert!(of(&[0.0, 100.0, 50.0]).is_err());
    }

    #[test]
    fn fuzz_totals() {
        boxtop_fuzz::text(&["total_commands_processed:1234\r\n"], |output| {
            total(output).inspect(|it| assert!(it.is_finite())).is_ok()
        });
    }
}
