//! Greedy search that tries boosted phrases on spare rows.
//!
//! A bias on a phrase's first token must be weak, since any word could be mistaken for that token. A fork can
//! wait for the model's opinion of the whole phrase, and of what follows it.

use super::{Choice, Hypothesis, Searcher};
use crate::decode::Stop;
use crate::decode::boosts::OPENING_SHARE;
use crate::ops::Candidate;

/// How much of the bonus that its last token did not need a finished phrase keeps, to break a near tie.
const MOST_SPARE_BONUS: f32 = 1.0;
/// A phrase that replaces only part of a word makes the next tokens unlikely, so it is judged after this many.
const TOKENS_AFTER: usize = 2;
/// The forks that one sequence may start in a step, and the score by which a fork may trail the sequence.
const MOST_FORKS: usize = 8;
const FURTHEST_BEHIND: f32 = 8.0;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Role {
    /// The sequence as it stands, or a fork that is ready to be compared with it.
    #[default]
    Settled,
    /// A fork that must finish its phrase.
    InPhrase,
    /// A fork that has, and goes on for this many more tokens.
    AfterPhrase(usize),
}

impl Searcher {
    pub(in crate::decode) fn advance_forks(
        &mut self,
        candidates: &[Vec<Candidate>],
        copies: &mut Vec<(usize, usize)>,
    ) {
        let mut all: Vec<_> =
            self.stopped.drain(..).map(|(hypothesis, stop)| (hypothesis, Some(stop))).collect();
        for (parent, candidates) in std::mem::take(&mut self.live).iter().zip(candidates) {
            all.extend(self.forks(parent, &self.choices(parent, candidates)));
        }
        self.length += 1;
        all.sort_by(|a, b| b.0.score().total_cmp(&a.0.score()));
        let (settled, forks): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| it.0.role == Role::Settled);
        let best = settled.into_iter().next();
        let least = best.as_ref().map_or(f32::NEG_INFINITY, |best| best.0.score() - FURTHEST_BEHIND);
        let forks = forks.into_iter().map(|fork| fork.0).filter(|fork| fork.score() > least);
        match best {
            Some((best, Some(stop))) => {
                self.stopped.push((best, stop));
                self.seat(forks, copies);
            }
            best => self.seat(best.map(|best| best.0).into_iter().chain(forks), copies),
        }
    }

    /// The likeliest token, and those that start or carry on a phrase.
    fn forks(&self, parent: &Hypothesis, choices: &[Choice]) -> Vec<(Hypothesis, Option<Stop>)> {
        let likeliest =
            choices.iter().reduce(|best, other| if other.log_prob > best.log_prob { other } else { best });
        let Some(likeliest) = likeliest else { return Vec::new() };
        // Between two boosted forms of one token, the model chooses.
        let is_covered =
            |id: u32| likeliest.boost > 0.0 && self.request.steering.has_same_letters(id, likeliest.id);
        let boosted = choices.iter().filter(|choice| choice.boost > 0.0 && !is_covered(choice.id));
        let fork = |choice: &Choice| {
            // A wrong first token does no harm here, so it gets the whole bonus.
            let is_opening = parent.role != Role::InPhrase && !parent.cursor.is_continued_by(choice.id);
            let boost = if is_opening { choice.boost / OPENING_SHARE } else { choice.boost };
            let (mut child, stop) = self.child(parent, &Choice { boost, ..*choice });
            let progress = child.cursor.progress();
            let has_left_phrase = stop == Some(Stop::Ended) || !progress.continued;
            child.role = match parent.role {
                Role::InPhrase if has_left_phrase => return None,
                Role::AfterPhrase(left) if choice.id == likeliest.id && left > 1 => {
                    Role::AfterPhrase(left - 1)
                }
                Role::Settled | Role::AfterPhrase(_) if choice.id == likeliest.id => Role::Settled,
                _ if progress.finished => {
                    let spare = (boost + choice.log_prob).clamp(0.0, MOST_SPARE_BONUS);
                    child.earned = parent.earned.max(child.earned + spare - self.request.steering.crowding());
                    Role::AfterPhrase(TOKENS_AFTER)
                }
                _ => Role::InPhrase,
            };
            if stop.is_some() && std::mem::take(&mut child.role) == Role::InPhrase {
                return None;
            }
            Some((child, stop))
        };
        std::iter::once(likeliest).chain(boosted.take(MOST_FORKS)).filter_map(fork).collect()
    }
}
