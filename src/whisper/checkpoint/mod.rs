//! Reads a Hugging Face Whisper checkpoint as it is: its settings, its tokens and its weights.

mod config;
mod tokens;
mod weights;

use std::path::Path;

pub(super) use config::{Config, FRAMES_PER_POSITION, WINDOW_FRAMES};
pub(super) use tokens::Tokens;
pub(super) use weights::{Stacked, Weights};

use crate::Error;

/// Far above any real settings or tokenizer file.
const MAX_JSON_BYTES: u64 = 16 << 20;
const FETCH_AGAIN: &str = "if the file is damaged, delete it and fetch it again";

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::checkpoint(path, format!("cannot be read: {cause}; {FETCH_AGAIN}"))
}

fn read_json_text(path: &Path) -> Result<String, Error> {
    let size = path.metadata().map_err(|cause| unreadable(path, cause))?.len();
    if size > MAX_JSON_BYTES {
        return Err(unreadable(path, format!("it has {size} bytes, and the limit is {MAX_JSON_BYTES}")));
    }
    let mut text = std::fs::read_to_string(path).map_err(|cause| unreadable(path, cause))?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}
