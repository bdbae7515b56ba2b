//! From passages of audio to segments: what to decode next, and what to make of the result.
//!
//! A [`Passage`] can be transcribed without the audio before it. Each of its windows is decoded, measured and
//! judged by [`verdict::decide`] until an attempt is accepted or dropped. A [`Transcription`] does this for all of
//! one call's recordings. Nothing here starts a thread or waits for one.

mod attempt;
mod boundaries;
mod classifier;
mod conversation;
mod coverage;
mod cursor;
mod detector;
mod event;
mod evidence;
mod explain;
mod findings;
mod hallucinations;
mod judge;
mod language;
mod live_decoder;
mod loops;
mod misalignment;
mod options;
mod passage;
mod passage_decoder;
mod policy;
mod profile;
mod recording;
mod seam;
mod second_opinion;
mod segments;
mod settings;
mod steering;
#[cfg(test)]
mod tests;
mod transcription;
mod verdict;
mod warnings;
mod window;
mod words;

pub(crate) use conversation::{Channels, Conversations};
pub(crate) use detector::OptionalDetector;
pub use event::Event;
pub(crate) use live_decoder::{DecodedWord, Hypothesis, LiveDecoder, Pass, Step};
pub(crate) use options::MAX_ROWS;
pub use options::{Options, Task};
pub(crate) use passage::Passage;
pub(crate) use profile::{Profile, Stage};
pub(crate) use recording::Summary;
pub(crate) use segments::rounded;
pub(crate) use settings::{Goal, Settings, projected_batch_size};
pub(crate) use steering::SteeringCache;
pub(crate) use transcription::{Input, Transcription};
