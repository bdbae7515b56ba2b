//! Boosts and bans, from flags and from files with one to a line.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::command::arguments::Usage;
use crate::decode::Boost;

const MAX_FILE_BYTES: u64 = 8 << 20;

/// `PHRASE`, or `PHRASE=STRENGTH`. A tab, as a spreadsheet puts between columns, does for the sign.
pub fn boost(text: &str) -> Result<Boost, String> {
    let Some((phrase, strength)) = unquote(text).rsplit_once(['=', '\t']) else {
        return ban(text).map(Boost::new);
    };
    let strength = unquote(strength);
    let strength = strength.parse().map_err(|_| {
        format!("{strength:?} is not a strength; write a number, as in {}=4.5", phrase.trim())
    })?;
    Ok(Boost::with_strength(ban(phrase)?, strength))
}

pub fn ban(text: &str) -> Result<String, String> {
    match unquote(text) {
        text if text.contains(['\t', '\0']) => {
            Err(format!("{text:?} has a tab or a null in it; give one phrase to a line, saved as UTF-8"))
        }
        text => Ok(text.to_owned()),
    }
}

/// With no comma, each word is a phrase.
pub fn hotwords(text: &str) -> impl Iterator<Item = Boost> {
    let has_commas = text.contains(',');
    let phrases =
        text.split(move |letter: char| if has_commas { letter == ',' } else { letter.is_whitespace() });
    phrases.map(str::trim).filter(|phrase| !phrase.is_empty()).map(Boost::new)
}

/// Without the quotes that a spreadsheet may have put round it.
fn unquote(text: &str) -> &str {
    let text = text.trim();
    text.strip_prefix('"')
        .and_then(|text| text.strip_suffix('"'))
        .filter(|inner| !inner.contains('\t'))
        .unwrap_or(text)
}

fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| cause.to_string())?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(format!("a phrase list may have at most {MAX_FILE_BYTES} bytes"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.replace("\r\n", "\n")),
        (_, _, true) => Err("this is not UTF-8 text; save it as UTF-8".into()),
    }
}

pub fn from_flags<T>(flags: &[String], parse: fn(&str) -> Result<T, String>) -> Result<Vec<T>, Usage> {
    flags.iter().map(|flag| parse(flag).map_err(Usage)).collect()
}

/// Blank lines and lines that start with `#` are skipped.
pub fn from_files<T>(files: &[PathBuf], parse: fn(&str) -> Result<T, String>) -> Result<Vec<T>> {
    let mut phrases = Vec::new();
    for path in files {
        let text = read(path).map_err(|problem| Usage(format!("{}: {problem}", path.display())))?;
        for (index, line) in text.split(['\n', '\r']).map(str::trim).enumerate() {
            if !line.is_empty() && !line.starts_with('#') {
                phrases.push(parse(line).map_err(|problem| {
                    Usage(format!("{}, line {}: {problem}", path.display(), index + 1))
                })?);
            }
        }
    }
    Ok(phrases)
}
