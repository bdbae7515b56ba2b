//! The encoder and the decoder, written once for every device.

mod blocks;
mod decoder;
mod deferred;
mod encoder;
mod folding;
mod session;
mod start_scores;
mod trace;

pub(crate) use folding::{Folding, Positions};
pub(crate) use session::{Alignment, Session};
pub(crate) use start_scores::StartScores;

use std::sync::Arc;

use self::blocks::Loader;
use self::decoder::Decoder;
use self::encoder::Encoder;
use super::checkpoint::{Config, Tokens, Weights};
use super::mel::MelFilters;
use crate::Error;
use crate::hub::{Lack, ModelFiles};
use crate::ops::layers::Backend;

/// A loaded checkpoint. Nothing in it changes while it runs.
pub(crate) struct Whisper {
    pub(crate) config: Config,
    pub(crate) tokens: Tokens,
    pub(crate) mel: Arc<MelFilters>,
    pub(crate) backend: Backend,
    /// What the catalogue says that it was not trained for.
    pub(crate) lacks: Option<Lack>,
    pub(crate) folding: Folding,
    encoder: Encoder,
    decoder: Decoder,
}

impl Whisper {
    pub(crate) fn load(files: &ModelFiles, backend: Backend) -> Result<Self, Error> {
        let config = Config::read(files)?;
        let weights = Arc::new(Weights::open(&files.weights)?);
        let loader = Loader { weights: &weights, backend: &backend, width: config.sizes.d_model };
        let (decoder, (tokens, encoder)) = rayon::join(
            || Decoder::load(&loader, &config),
            || rayon::join(|| Tokens::read(files, &config), || Encoder::load(&loader, &config)),
        );
        let mel = Arc::new(MelFilters::new(config.sizes.num_mel_bins));
        let folding = Folding::of(&config, &backend);
        Ok(Self {
            folding,
            encoder: encoder?,
            decoder: decoder?,
            tokens: tokens?,
            mel,
            backend,
            config,
            lacks: None,
        })
    }

    /// The most tokens that one window can give.
    pub(crate) fn max_length(&self) -> usize {
        self.config.sizes.max_target_positions / 2
    }

    /// The bytes of one full window that has only its features, packed twice, and its text's keys and values in `f16`.
    pub(crate) fn feature_window_bytes(&self) -> usize {
        let sizes = &self.config.sizes;
        (2 * sizes.max_source_positions + 4 * sizes.decoder_layers * self.max_length()) * sizes.d_model
    }

    /// The bytes of one full window's cross-attention keys and values.
    pub(crate) fn window_bytes(&self) -> usize {
        let sizes = &self.config.sizes;
        2 * sizes.decoder_layers
            * sizes.max_source_positions
            * sizes.d_model
            * self.backend.cross_element_bytes()
    }
}
