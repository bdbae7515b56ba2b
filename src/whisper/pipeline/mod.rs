//! From recordings to segments.
//!
//! A reader thread cuts each recording into *passages* that do not depend on each other: stretches of speech
//! of up to 30 s or, with no speech detection, the whole recording. A *walk* takes one passage window by
//! window, retrying those that fail the checks. The *run* batches the walks, and the *ledger* puts their
//! results back in order.

mod alignment;
mod attempt;
mod cutter;
mod grounding;
mod hallucinations;
mod language;
mod ledger;
mod pauses;
mod plan;
mod reader;
mod rules;
mod run;
mod segments;
mod speech;
mod stumble;
#[cfg(test)]
mod tests;
mod trial;
mod walk;
mod words;

pub(super) use run::Run;
