//! The neural speech detector, or the reason that there is none.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use crate::HubError;
use crate::simd::Isa;
use crate::speech::NeuralDetector;

#[cfg_attr(test, derive(Default))]
pub(crate) struct OptionalDetector {
    pub(super) loaded: Option<NeuralDetector>,
    warning: Mutex<Option<String>>,
}

impl OptionalDetector {
    pub(crate) fn load(file: Result<PathBuf, HubError>) -> Self {
        let load = |path: PathBuf| {
            NeuralDetector::load(&path, Isa::selected())
                .map_err(|cause| format!("{path:?} cannot be used, as {cause}: delete or replace it"))
        };
        let loaded = file.map_err(|error| error.to_string()).and_then(load);
        let warning = loaded.as_ref().err().map(|cause| {
            format!("the neural speech detector is not in use, so noise and faint speech are confused more often ({cause})")
        });
        Self { loaded: loaded.ok(), warning: Mutex::new(warning) }
    }

    /// Says why there is none, to the first who asks.
    pub(super) fn take_warning(&self) -> Option<String> {
        self.warning.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}
