//! `boxtop check` and `boxtop serve` on real workloads, with a real Prometheus and a real Alertmanager.

mod check;
mod daemon;
mod delivery;
mod endpoints;
mod fleet;
