//! Language detection.

use std::collections::BTreeMap;

use super::plan::Plan;
use crate::Error;
use crate::ops::{Row, Sampler};
use crate::whisper::model::Session;

/// Seconds of clear speech after which a recording's language is settled. Until then each passage adds to the
/// evidence, so that a cough or a jingle at the start does not decide it.
const ENOUGH_SECONDS: f32 = 5.0;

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
    /// `seconds` is how much speech the window held, or `None` to settle the matter by this window.
    pub(super) fn add(&mut self, probabilities: &[f32], seconds: Option<f32>) {
        let confidence = probabilities.iter().copied().fold(0.0, f32::max);
        let seconds = seconds.map_or(ENOUGH_SECONDS, |seconds| (seconds * confidence).max(1e-3));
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
