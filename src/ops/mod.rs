//! Decoding ops for any candle model.

mod custom;
mod error;
mod hyper_connections;
#[cfg(any(feature = "cuda", test))]
pub(crate) mod launch;
pub(crate) mod layers;
mod moments;
mod operand;
mod reader;
mod sampling;
#[cfg(test)]
pub(crate) mod testing;

pub use error::OpError;
pub use hyper_connections::{
    HcOptions, PreMix, hc_head, hc_post_mix, hc_post_mix_into, hc_pre_mix, hc_pre_mix_from_mixes,
    hc_pre_mix_into,
};
pub use moments::{Moments, attention_moments};
pub use sampling::{
    Candidate, LogProbs, LogitBias, Progress, Row, Sampled, Sampler, SamplerConfig, SamplingParams, Status,
};
