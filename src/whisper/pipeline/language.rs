//! Language detection.

use std::collections::BTreeMap;

use super::plan::Plan;
use super::speech::Voice;
use crate::Error;
use crate::ops::{Row, Sampler};
use crate::whisper::model::{Hearing, Session};

/// Seconds of clear speech after which a recording's language is settled. Until then each passage adds to the
/// evidence, so that a cough or a jingle at the start does not decide it.
const ENOUGH_SECONDS: f32 = 5.0;
/// What may be music or noise counts for next to nothing, however long it goes on.
const DOUBTFUL_WEIGHT: f32 = 1e-4;

/// The probability of each of the model's languages in a slot's window. Those not allowed have 0.
pub(super) fn detect(
    plan: &Plan,
    session: &mut Session,
    sampler: &mut Sampler,
    slot: usize,
) -> Result<Vec<f32>, Error> {
    let tokens = &plan.model.tokens;
    let banned = [0..tokens.start + 1, tokens.translate..u32::MAX];
    let row = Row { bias: plan.detection.as_ref(), banned: &banned, ..Row::new(0) };
    let candidates =
        sampler.top_k(&session.language_logits(slot)?, &[row], tokens.languages.len().min(1024))?.concat();
    let probability =
        |id: u32| candidates.iter().find(|next| next.id == id).map_or(0.0, |next| next.log_prob.exp());
    Ok(tokens.languages.iter().map(|language| probability(language.1)).collect())
}

/// The index of the first of the largest.
pub(super) fn likeliest(probabilities: &[f32]) -> Option<usize> {
    (0..probabilities.len()).rev().max_by(|&a, &b| probabilities[a].total_cmp(&probabilities[b]))
}

/// What a recording's windows have said of its language.
#[derive(Default)]
pub(super) struct Evidence {
    weighted: Vec<f32>,
    seconds: f32,
}

impl Evidence {
    /// Adds a window. One that no speech detector has been over settles the matter.
    pub(super) fn add(&mut self, probabilities: &[f32], hearing: Hearing, voice: Option<Voice>) {
        let trust = hearing.trust_in_language().max(DOUBTFUL_WEIGHT);
        let confidence = probabilities.iter().copied().fold(0.0, f32::max);
        let seconds =
            voice.map_or(ENOUGH_SECONDS, |voice| (voice.seconds as f32 * trust * confidence).max(1e-6));
        self.weighted.resize(probabilities.len(), 0.0);
        self.weighted
            .iter_mut()
            .zip(probabilities)
            .for_each(|(sum, probability)| *sum += probability * seconds);
        self.seconds += seconds;
    }

    pub(super) fn is_enough(&self) -> bool {
        self.seconds >= ENOUGH_SECONDS
    }

    pub(super) fn language(&self) -> Option<usize> {
        likeliest(&self.weighted)
    }

    pub(super) fn probabilities(&self, plan: &Plan) -> BTreeMap<String, f32> {
        let candidates =
            plan.model.tokens.languages.iter().zip(&self.weighted).filter(|entry| *entry.1 > 0.0);
        candidates.map(|((code, _), sum)| (code.clone(), sum / self.seconds)).collect()
    }
}
