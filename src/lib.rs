//! Whisper speech recognition, and the decoding ops under it, on candle.

mod transcript;

pub use transcript::{Segment, Transcript, Word};
