//! Finds the weights of the neural speech detector.

use std::path::PathBuf;

use super::files::{Folder, Source};
use super::name::Model;
use super::{HubError, HubOptions};

const REPO: &str = "onnx-community/pyannote-segmentation-3.0";
/// Its name in a model's folder.
const LOCAL_NAME: &str = "speech-detector.onnx";

/// The file that goes with `model`. A model in a folder never causes a download.
pub(crate) fn locate_detector(model: &str, options: &HubOptions) -> Result<PathBuf, HubError> {
    let Model::Folder(folder) = Model::parse(model)? else { return on_hub(options) };
    let cached = || on_hub(&HubOptions { offline: true, ..options.clone() }).ok();
    Folder(folder).file(LOCAL_NAME)?.or_else(cached).ok_or_else(|| {
        HubError::unusable(
            model,
            format!("has no {LOCAL_NAME}: save onnx/model.onnx of {REPO} under that name"),
        )
    })
}

#[cfg(feature = "hub")]
fn on_hub(options: &HubOptions) -> Result<PathBuf, HubError> {
    // The tensors are found by name, and another export would name them differently.
    let revision = Some("733a93b6473d019a773298e08cefa686894b1854".into());
    let settings = super::settings::Settings::new(&HubOptions { revision, ..options.clone() }, |name| {
        std::env::var_os(name)
    })?;
    super::download::locate_optional(REPO, "onnx/model.onnx", settings)
}

#[cfg(not(feature = "hub"))]
fn on_hub(_: &HubOptions) -> Result<PathBuf, HubError> {
    Err(HubError::FeatureMissing { repo: REPO.into() })
}
