//! Whisper speech recognition, and the decoding ops under it, on candle.

mod hub;
pub mod ops;
pub mod output;
mod simd;
mod transcript;

pub use hub::{DownloadProgress, HubError};
pub use transcript::{Segment, Transcript, Word};
