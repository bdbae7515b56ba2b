//! Which of a file's audio tracks is read, and telling the user so.

use std::convert::Infallible;
use std::str::FromStr;

use super::Fault;
use crate::languages::code_of;

/// One of a file's audio tracks, for [`Audio::with_track`](crate::Audio::with_track). It parses from a number or a
/// language.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TrackChoice {
    /// Counted from 1, among the audio tracks only.
    Number(usize),
    /// A code or a name, such as `de`, `ger` or `German`. Of several such tracks, the default or else the first.
    Language(String),
}

impl FromStr for TrackChoice {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(text.trim().parse().map_or_else(|_| Self::Language(text.into()), Self::Number))
    }
}

#[derive(Clone, Default)]
pub(super) struct Listed {
    pub language: Option<String>,
    pub is_default: bool,
}

impl Listed {
    pub fn new(language: &[u8], is_default: bool) -> Self {
        let tag = language.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'-').take(20);
        let tag: String = tag.map(|&byte| char::from(byte)).collect();
        Self { language: Some(tag).filter(|tag| !matches!(&**tag, "" | "und")), is_default }
    }
}

/// A file's audio tracks, and the one that is being read.
#[derive(Clone)]
pub(super) struct Tracks {
    pub listed: Vec<Listed>,
    pub chosen: usize,
    /// The main track and why it cannot be decoded, if another is read in its place.
    pub passed_over: Option<(usize, String)>,
}

impl Tracks {
    pub fn choose(listed: Vec<Listed>, choice: Option<&TrackChoice>) -> Result<Self, Fault> {
        let mut tracks = Self { listed, chosen: 0, passed_over: None };
        let is_wanted = |(index, track): &(usize, &Listed)| match (choice, &track.language) {
            (None, _) => true,
            (Some(TrackChoice::Number(number)), _) => index + 1 == *number,
            (Some(TrackChoice::Language(wanted)), Some(language)) => code_of(wanted) == code_of(language),
            (Some(TrackChoice::Language(_)), None) => tracks.listed.len() == 1,
        };
        let found = tracks
            .listed
            .iter()
            .enumerate()
            .filter(is_wanted)
            .min_by_key(|it| !it.1.is_default)
            .map(|it| it.0);
        tracks.chosen = found.ok_or_else(|| match choice.filter(|_| !tracks.listed.is_empty()) {
            None => Fault::no_audio_track(),
            Some(TrackChoice::Number(number)) => tracks.lacks(&number.to_string()),
            Some(TrackChoice::Language(language)) => tracks.lacks(&format!("in {language:?}")),
        })?;
        Ok(tracks)
    }

    fn lacks(&self, what: &str) -> Fault {
        Fault::Invalid(format!("it has no audio track {what}, only {}", self.names(|_| true)))
    }

    fn names(&self, is_named: impl Fn(usize) -> bool) -> String {
        let name = |(index, track): (usize, &Listed)| match &track.language {
            Some(language) => format!("{} ({language})", index + 1),
            None => (index + 1).to_string(),
        };
        self.listed.iter().enumerate().filter(|it| is_named(it.0)).map(name).collect::<Vec<_>>().join(", ")
    }

    pub fn note(&self) -> Option<String> {
        let (read, others) =
            (self.names(|index| index == self.chosen), self.names(|index| index != self.chosen));
        let advice = "--track picks another, and --per-channel reads them all";
        (self.listed.len() > 1).then(|| format!("audio track {read} is read, and not {others}; {advice}"))
    }

    pub fn warning(&self) -> Option<String> {
        let (main, cause) = self.passed_over.as_ref()?;
        let (main, read) = (self.names(|index| index == *main), self.names(|index| index == self.chosen));
        Some(format!("its main audio track is {main}, but {cause}, so track {read} is read in its place"))
    }
}
