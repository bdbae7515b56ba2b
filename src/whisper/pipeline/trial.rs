//! The order in which a window is tried: without boosts, then unfolded, then hotter each time.

use super::attempt::Attempt;
use super::grounding::Grounding;
use super::plan::Plan;
use crate::decode::Steering;

/// How the current window is being tried.
#[derive(Default)]
pub(super) struct Trial {
    pub(super) unfolded: bool,
    unboosted: bool,
    /// Temperatures that have failed.
    pub(super) failed: usize,
    best: Option<Attempt>,
    /// A folded attempt that found no speech. It stands unless the unfolded one clearly finds some.
    silent: Option<Attempt>,
}

impl Trial {
    pub(super) fn temperature(&self, plan: &Plan) -> f32 {
        plan.options.temperature_after(self.failed).unwrap_or_default()
    }

    pub(super) fn steering(&self, plan: &Plan) -> Steering {
        plan.unboosted.as_ref().filter(|_| self.unboosted).unwrap_or(&plan.steering).clone()
    }

    /// Whether the current attempt is to confirm that there is no speech.
    pub(super) fn is_second_opinion(&self) -> bool {
        self.silent.is_some()
    }

    /// The attempt to keep for this window, or `None` if another should be made.
    pub(super) fn judge(&mut self, plan: &Plan, attempt: Attempt, is_folded: bool) -> Option<Attempt> {
        let options = &plan.options;
        if let Some(silent) = self.silent.take().filter(|_| !attempt.is_surely_speech()) {
            return Some(silent);
        }
        let may_retry = options.temperature_increment_on_fallback.is_some();
        // Boosted words look likely to the checks, so a suspect window is judged without them.
        let is_suspect = attempt.grounding != Grounding::Heard
            && (attempt.doubts_speech(plan) || attempt.is_repetitive(plan));
        if plan.unboosted.is_some() && !self.unboosted && is_suspect {
            self.unboosted = true;
            // A loop is retried unfolded in any case, and one attempt serves for both.
            self.unfolded |= may_retry && attempt.is_repetitive(plan);
            return None;
        }
        if may_retry && is_folded && attempt.drops_clear_voice(plan) {
            (self.unfolded, self.silent) = (true, Some(attempt));
            return None;
        }
        if !(may_retry && attempt.fails(plan)) {
            return Some(attempt);
        }
        let kept = match self.best.take() {
            Some(best) if options.stop_loops && !attempt.beats(&best, plan) => best,
            _ => attempt,
        };
        if is_folded {
            self.unfolded = true;
        } else if options.temperature_after(self.failed + 1).is_some() {
            self.failed += 1;
        } else {
            return Some(kept);
        }
        self.best = Some(kept);
        None
    }
}
