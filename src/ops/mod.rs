//! Decoding ops for any candle model.

mod error;

pub use error::OpError;
