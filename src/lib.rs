//! Whisper speech recognition, and the decoding ops under it, on candle.

mod audio;
mod hub;
pub mod ops;
pub mod output;
mod simd;
mod transcript;

pub use audio::{Audio, AudioError};
pub use hub::{DownloadProgress, HubError};
pub use transcript::{Segment, Transcript, Word};
