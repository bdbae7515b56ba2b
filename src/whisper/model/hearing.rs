//! What the model makes of a window before it writes anything.
//!
//! On music and noise its no-speech probability is often well under the usual threshold, but it cannot name a
//! language either. On speech it can, even when that probability is high.

use crate::whisper::checkpoint::Tokens;

const SOME_NO_SPEECH: f32 = 0.2;
const UNSURE_LANGUAGE: f32 = 0.7;
const SURE_LANGUAGE: f32 = 0.9;
const UNSURE_TRUST: f32 = 0.25;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Hearing {
    pub(crate) no_speech: f32,
    /// The likeliest language's share among the languages. `None` for an English-only model.
    language_share: Option<f32>,
}

impl Hearing {
    /// From the probabilities of the tokens after the start token.
    pub(super) fn new(tokens: &Tokens, probabilities: &[f32]) -> Self {
        let languages = || tokens.languages.iter().map(|language| probabilities[language.1 as usize]);
        let language_share = languages().reduce(f32::max).map(|most| most / languages().sum::<f32>());
        Self { no_speech: probabilities[tokens.no_speech as usize], language_share }
    }

    pub(crate) fn is_sure_of_language(&self) -> bool {
        self.language_share > Some(SURE_LANGUAGE)
    }

    /// How far its choice of language counts, from 0 to 1. Music can fall just short of being doubtful, so the
    /// weight of an unsure choice fades to nothing on the way there.
    pub(crate) fn trust_in_language(&self) -> f32 {
        match self.language_share {
            Some(..UNSURE_LANGUAGE) => {
                UNSURE_TRUST * (1.0 - self.no_speech / SOME_NO_SPEECH).max(0.0).powi(2)
            }
            _ => 1.0 - self.no_speech,
        }
    }

    /// Whether it may well not be speech. A model with no languages goes by `is_unsure` instead.
    pub(crate) fn is_doubtful(&self, is_unsure: bool) -> bool {
        self.no_speech > SOME_NO_SPEECH
            && self.language_share.map_or(is_unsure, |share| share < UNSURE_LANGUAGE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn music_that_is_nearly_doubtful_has_next_to_no_say_in_the_language() {
        let trust = |no_speech, share| Hearing { no_speech, language_share: Some(share) }.trust_in_language();
        assert!(trust(0.195, 0.6) < 1e-3 && trust(0.205, 0.6) == 0.0);
        assert!(trust(0.01, 0.6) > 0.2, "speech in one of two close languages");
        assert!(trust(0.02, 0.98) > 0.9);
    }
}
