//! Decoding ops for any candle model.

mod error;
mod sampling;

pub use error::OpError;
pub use sampling::{
    Candidate, LogProbs, LogitBias, Progress, Row, Sampled, Sampler, SamplerConfig, SamplingParams, Status,
};
