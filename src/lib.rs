//! Whisper speech recognition, and the decoding ops under it, on candle.
//!
//! ```
//! # #[cfg(all(feature = "audio", feature = "hub"))] {
//! use rushlight::{Options, Transcriber};
//!
//! let transcriber = Transcriber::load("tiny")?;
//! let transcript = transcriber.transcribe("samples/hello.flac", &Options::default())?;
//! for segment in &transcript.segments {
//!     println!("{:.2} to {:.2}:{}", segment.start, segment.end, segment.text);
//! }
//! # }
//! # Ok::<(), rushlight::Error>(())
//! ```
//!
//! [`output`] writes transcripts as text, JSON and subtitles. [`decode`] and [`ops`] serve any candle model.

mod audio;
pub mod decode;
mod error;
mod hub;
pub mod ops;
pub mod output;
mod simd;
mod transcript;
mod whisper;

pub use audio::{Audio, AudioError};
/// The version of candle whose tensors [`decode`] and [`ops`] take.
pub use candle_core;
pub use error::Error;
pub use hub::{DownloadProgress, HubError};
pub use transcript::{Segment, Token, Transcript, Word};
pub use whisper::{Cancel, Device, Event, Events, LoadOptions, Options, Precision, Task, Transcriber};
