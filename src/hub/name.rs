//! Tells short names, folders and repo ids apart.

use std::path::Path;

use super::{HubError, files};

/// What a model has the tokens for, but was not trained for. No file of a checkpoint says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lack {
    Translation,
    OtherLanguages,
}

fn entries() -> impl Iterator<Item = Vec<&'static str>> {
    let lines = include_str!("../../models/catalogue.txt").lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| line.split_whitespace().collect())
}

/// The short names, each with its repo id.
pub(crate) fn catalogue() -> impl Iterator<Item = (&'static str, &'static str)> {
    entries().filter_map(|entry| Some((*entry.first()?, *entry.get(1)?)))
}

/// What the catalogue says of a short name or a repo id.
pub(crate) fn lack(model: &str) -> Option<Lack> {
    entries().find_map(|entry| match entry[..] {
        [name, repo, _] if name != model && repo != model => None,
        [_, _, "translation"] => Some(Lack::Translation),
        [_, _, "other-languages"] => Some(Lack::OtherLanguages),
        _ => None,
    })
}

#[derive(Debug, PartialEq)]
pub(super) enum Model<'a> {
    Folder(&'a Path),
    Repo(&'a str),
}

impl<'a> Model<'a> {
    /// A short name wins over a folder, so that a folder of results called `base` hides no model.
    pub fn parse(model: &'a str) -> Result<Self, HubError> {
        let path = Path::new(model);
        if let Some((_, repo)) = catalogue().find(|&(name, _)| name == model) {
            Ok(Self::Repo(repo))
        } else if path.is_dir() {
            Ok(Self::Folder(path))
        } else if path.exists() {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            Err(files::other_format(model, &[name]).unwrap_or(HubError::NotAFolder { path: path.into() }))
        } else if is_repo_id(model) {
            Ok(Self::Repo(model))
        } else if model.contains(['/', '\\']) && !model.contains("://") {
            Err(HubError::NoSuchFolder { path: path.into() })
        } else {
            Err(HubError::UnknownModel { name: model.into() })
        }
    }
}

/// The hub's rule for `owner/name`. It also makes the id safe as the name of a folder.
fn is_repo_id(model: &str) -> bool {
    let is_part = |part: &str| {
        (1..=96).contains(&part.len())
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
            && !part.starts_with(['.', '-'])
            && !part.contains("--")
            && !part.contains("..")
    };
    model.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name))
}

/// Whether `name`, joined to a folder, stays inside it on every system.
pub(super) fn stays_inside(name: &str) -> bool {
    let is_special = |character: char| character.is_control() || matches!(character, '\\' | ':');
    !name.contains(is_special) && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
}
