//! Language detection.

use std::collections::BTreeMap;

use super::policy::Policy;
use super::settings::Settings;
use crate::Error;
use crate::ops::{Row, Sampler};
use crate::speech::VoiceActivity;
use crate::whisper::checkpoint::Tokens;
use crate::whisper::model::{Session, StartScores};

/// The probability of each of the model's languages in a slot's window. Those not allowed have 0.
pub(super) fn detect(
    settings: &Settings,
    session: &mut Session,
    sampler: &mut Sampler,
    slot: usize,
) -> Result<Vec<f32>, Error> {
    let tokens = &settings.model.tokens;
    let banned = [0..tokens.start + 1, tokens.translate..u32::MAX];
    let row = Row { bias: settings.detection.as_ref(), banned: &banned, ..Row::new(0) };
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

/// Whether the two likeliest languages are so close that folding could have swapped them.
pub(super) fn is_near_tie(probabilities: &[f32], policy: &Policy) -> bool {
    let (least, share) = policy.near_tie;
    let close = least.max(share * probabilities.iter().copied().fold(0.0, f32::max));
    probabilities.iter().filter(|&&probability| probability >= close).count() > 1
}

/// How far the model's choice of language counts, from 0 to 1. Music can fall just short of being doubtful, so
/// the weight of an unsure choice fades to nothing on the way there.
pub(super) fn trust(scores: StartScores, policy: &Policy) -> f32 {
    match scores.language_share {
        Some(share) if share < policy.unsure_language => {
            policy.unsure_vote * (1.0 - scores.no_speech / policy.some_no_speech).max(0.0).powi(2)
        }
        _ => 1.0 - scores.no_speech,
    }
}

/// What a recording's windows have said of its language.
#[derive(Clone, Default)]
pub(super) struct Votes {
    weighted: Vec<f32>,
    seconds: f32,
}

impl Votes {
    /// Adds a window. One that no speech detector has been over settles the matter.
    pub(super) fn add(
        &mut self,
        probabilities: &[f32],
        scores: StartScores,
        voice: Option<VoiceActivity>,
        policy: &Policy,
    ) {
        let trust = trust(scores, policy).max(policy.doubtful_vote);
        let confidence = probabilities.iter().copied().fold(0.0, f32::max);
        let seconds = voice
            .map_or(policy.language_seconds, |voice| (voice.seconds as f32 * trust * confidence).max(1e-6));
        self.weighted.resize(probabilities.len(), 0.0);
        self.weighted
            .iter_mut()
            .zip(probabilities)
            .for_each(|(sum, probability)| *sum += probability * seconds);
        self.seconds += seconds;
    }

    pub(super) fn are_enough(&self, policy: &Policy) -> bool {
        self.seconds >= policy.language_seconds
    }

    pub(super) fn leader(&self) -> Option<usize> {
        likeliest(&self.weighted)
    }

    pub(super) fn leading_share(&self) -> f32 {
        self.leader().map_or(0.0, |leader| self.weighted[leader] / self.seconds)
    }

    pub(super) fn probabilities(&self, tokens: &Tokens) -> BTreeMap<String, f32> {
        let candidates = tokens.languages.iter().zip(&self.weighted).filter(|entry| *entry.1 > 0.0);
        candidates.map(|((code, _), sum)| (code.clone(), sum / self.seconds)).collect()
    }
}
