//! Whisper: its checkpoint, its model, and the pipeline from samples to segments.

mod checkpoint;
#[cfg(test)]
mod dense_tests;
mod events;
mod load;
mod mel;
mod model;
mod options;
mod pipeline;
#[cfg(test)]
mod tests;
mod transcriber;

pub use events::{Cancel, Event, Events};
pub use load::{Device, LoadOptions, Precision};
pub use options::{Options, Task};
pub use transcriber::Transcriber;
