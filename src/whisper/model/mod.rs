//! The encoder and the decoder, written once for every device.

mod blocks;
mod decoder;
mod encoder;
mod folding;
mod hearing;
mod session;

pub(super) use folding::Positions;
pub(super) use hearing::Hearing;
pub(super) use session::{Alignment, Session};

use self::blocks::Loader;
use self::decoder::Decoder;
use self::encoder::Encoder;
use super::checkpoint::{Config, Tokens, Weights};
use super::mel::MelFilters;
use crate::Error;
use crate::hub::{Lack, ModelFiles};
use crate::ops::layers::Backend;

/// A loaded checkpoint. Nothing in it changes while it runs.
pub(super) struct Whisper {
    pub(super) config: Config,
    pub(super) tokens: Tokens,
    pub(super) mel: MelFilters,
    pub(super) backend: Backend,
    /// What the catalogue says that it was not trained for.
    pub(super) lacks: Option<Lack>,
    encoder: Encoder,
    decoder: Decoder,
}

impl Whisper {
    pub(super) fn load(files: &ModelFiles, backend: Backend) -> Result<Self, Error> {
        let config = Config::read(files)?;
        let weights = Weights::open(&files.weights)?;
        let loader = Loader { weights: &weights, backend: &backend, width: config.sizes.d_model };
        let (decoder, (tokens, encoder)) = rayon::join(
            || Decoder::load(&loader, &config),
            || rayon::join(|| Tokens::read(&files.tokenizer, &config), || Encoder::load(&loader, &config)),
        );
        let mel = MelFilters::new(config.sizes.num_mel_bins);
        Ok(Self { encoder: encoder?, decoder: decoder?, tokens: tokens?, mel, backend, config, lacks: None })
    }

    /// The bytes of one full window's cross-attention keys and values.
    pub(super) fn window_bytes(&self) -> usize {
        let sizes = &self.config.sizes;
        2 * sizes.decoder_layers
            * sizes.max_source_positions
            * sizes.d_model
            * self.backend.cross_element_bytes()
    }
}
