//! Decoding ops for any candle model.

mod custom;
mod error;
#[cfg(any(feature = "cuda", test))]
mod launch;
mod moments;
mod operand;
mod sampling;
#[cfg(test)]
mod testing;

pub use error::OpError;
pub use moments::{Moments, attention_moments};
pub use sampling::{
    Candidate, LogProbs, LogitBias, Progress, Row, Sampled, Sampler, SamplerConfig, SamplingParams, Status,
};
