//! Reads a Hugging Face Whisper checkpoint as it is: its settings, its tokens and its weights.

mod config;
mod tokens;
mod weights;

use std::path::Path;

pub(crate) use config::Config;
pub(super) use config::{FRAMES_PER_POSITION, WINDOW_FRAMES};
pub(crate) use tokens::Tokens;
pub(super) use weights::{Stacked, Weights};

use crate::{Error, hub};

const FETCH_AGAIN: &str = "if the file is damaged, delete it and fetch it again";

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::checkpoint(path, format!("cannot be read: {cause}; {FETCH_AGAIN}"))
}

fn read_json_text(path: &Path) -> Result<String, Error> {
    hub::read_json_text(path).map_err(|cause| unreadable(path, cause))
}
