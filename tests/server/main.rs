//! `rushlight serve` with tiny, on a free port of loopback. Each test waits for answers, so none depends on speed.

mod access;
mod audio_api;
mod client;
mod limits;
mod realtime;
#[path = "../support/samples.rs"]
mod samples;
mod wyoming;
