//! What is true of the Whisper model: its checkpoint, its input, its layers and the grammar of its tokens.
//! What to do with its output is decided in [`crate::transcribe`].

pub(crate) mod alignment;
pub(crate) mod checkpoint;
#[cfg(test)]
mod dense_tests;
pub(crate) mod gpu;
#[cfg(test)]
mod launch_tests;
pub(crate) mod load;
pub(crate) mod mel;
pub(crate) mod model;
pub(crate) mod rules;
#[cfg(test)]
pub(crate) mod tests;

pub use load::{Device, LoadOptions, Precision};

use crate::time::MelFrames;

/// The audio that the model takes at once.
pub(crate) const WINDOW: MelFrames = MelFrames(checkpoint::WINDOW_FRAMES);
