//! One request's sequences in progress, and how each kind of search extends and ranks them.

use super::steering::Cursor;
use super::{Completion, DecodeError, Feed, Request, Restrictions, Search, Stop};
use crate::ops::{Candidate, LogitBias, Row, Sampled, Status};

#[derive(Clone, Default)]
struct Hypothesis {
    row: usize,
    tokens: Vec<u32>,
    token_log_probs: Vec<f32>,
    log_prob: f32,
    cursor: Cursor,
    /// A beam's bonus for the boosted phrases that it has finished, and for one that it is inside.
    earned: f32,
    advanced: f32,
}

impl Hypothesis {
    fn score(&self) -> f32 {
        self.log_prob + self.earned + self.advanced
    }
}

/// What the sampler must apply to one hypothesis in this step.
pub(super) struct Limits<'a> {
    row: usize,
    is_beam: bool,
    bias: &'a LogitBias,
    step_bias: Vec<(u32, f32)>,
    restrictions: Restrictions,
}

impl Limits<'_> {
    /// The row for the call that serves beams, or for the one that serves samples.
    pub(super) fn row(&self, beams: bool) -> Row<'_> {
        Row {
            skip: self.is_beam != beams,
            bias: Some(self.bias),
            step_bias: &self.step_bias,
            banned: &self.restrictions.banned,
            group_start: self.restrictions.group_start,
            ..Row::new(self.row)
        }
    }
}

pub(super) struct Searcher {
    pub(super) tag: usize,
    pub(super) request: Request,
    pub(super) rows: Vec<usize>,
    live: Vec<Hypothesis>,
    stopped: Vec<(Hypothesis, Stop)>,
    length: usize,
}

impl Searcher {
    pub(super) fn new(tag: usize, request: Request, rows: Vec<usize>) -> Self {
        let starts = if matches!(request.search, Search::Beam { .. }) { &rows[..1] } else { &rows };
        let live = starts.iter().map(|&row| Hypothesis { row, ..Hypothesis::default() }).collect();
        Self { tag, request, rows, live, stopped: Vec::new(), length: 0 }
    }

    /// The number still in progress.
    pub(super) fn hypotheses(&self) -> usize {
        self.live.len()
    }

    pub(super) fn feeds(&self) -> impl Iterator<Item = Feed<'_>> {
        let prompt = &self.request.prompt;
        self.live.iter().take(if self.length == 0 { 1 } else { usize::MAX }).map(move |hypothesis| {
            let (position, tokens) = match self.length.checked_sub(1) {
                Some(last) => (prompt.len() + last, &hypothesis.tokens[last..]),
                None => (0, &prompt[..]),
            };
            Feed { tag: self.tag, row: hypothesis.row, position, tokens }
        })
    }

    pub(super) fn limits(&self) -> impl Iterator<Item = Limits<'_>> {
        let Request { steering, rules, search, .. } = &self.request;
        self.live.iter().map(move |hypothesis| {
            let mut restrictions = Restrictions::default();
            rules.iter().for_each(|rule| rule.restrict(&hypothesis.tokens, &mut restrictions));
            Limits {
                row: hypothesis.row,
                is_beam: matches!(search, Search::Beam { .. }),
                bias: steering.bias(self.length),
                step_bias: steering.step_bias(&hypothesis.cursor),
                restrictions,
            }
        })
    }

    /// Appends `id`, and says whether that stops the sequence.
    fn extend(&self, hypothesis: &mut Hypothesis, id: u32, log_prob: f32) -> Option<Stop> {
        hypothesis.log_prob += log_prob;
        if Some(id) == self.request.params.end_id {
            hypothesis.advanced = 0.0;
            return Some(Stop::Ended);
        }
        hypothesis.tokens.push(id);
        hypothesis.token_log_probs.push(log_prob);
        self.request.steering.advance(&mut hypothesis.cursor, id);
        if self.request.rules.iter().any(|rule| rule.gives_up(&hypothesis.tokens)) {
            return Some(Stop::GivenUp);
        }
        (Some(hypothesis.tokens.len()) == self.request.params.max_length).then_some(Stop::MaxLength)
    }

    pub(super) fn advance_samples(&mut self, samples: &[Sampled], copies: &mut Vec<(usize, usize)>) {
        if self.length == 0 {
            copies.extend(self.rows[1..].iter().map(|&row| (self.rows[0], row)));
        }
        for (mut hypothesis, sample) in std::mem::take(&mut self.live).into_iter().zip(samples) {
            if sample.status != Status::NoValidToken {
                match self.extend(&mut hypothesis, sample.id, sample.log_prob) {
                    Some(stop) => self.stopped.push((hypothesis, stop)),
                    None => self.live.push(hypothesis),
                }
            }
        }
        self.length += 1;
    }

    pub(super) fn advance_beams(
        &mut self,
        size: usize,
        candidates: &[Vec<Candidate>],
        copies: &mut Vec<(usize, usize)>,
    ) {
        let mut ranked = Vec::new();
        for (parent, candidates) in self.live.iter().zip(candidates) {
            ranked.extend(self.children(parent, &candidates[..candidates.len().min(size + 1)]));
        }
        ranked.sort_by(|a, b| b.0.score().total_cmp(&a.0.score()));

        let (wanted, mut unfinished) = (self.request.search.wanted(), Vec::new());
        for (child, stop) in ranked {
            if stop != Some(Stop::Ended) {
                unfinished.push((child, stop));
            } else if self.stopped.len() < wanted {
                self.stopped.push((child, Stop::Ended));
            }
            if unfinished.len() == size {
                break;
            }
        }
        self.length += 1;
        self.live.clear();

        // The search stops with its best beam. Unfinished beams then make up the number.
        if self.stopped.len() >= wanted || unfinished.first().is_some_and(|(_, stop)| stop.is_some()) {
            // If it was given up, the others are likely to be the same sequence a token behind.
            let is_given_up = matches!(unfinished.first(), Some((_, Some(Stop::GivenUp))));
            let rest = unfinished
                .into_iter()
                .take(size.saturating_sub(self.stopped.len()).min(if is_given_up { 1 } else { size }));
            self.stopped.extend(rest.map(|(child, stop)| (child, stop.unwrap_or(Stop::MaxLength))));
            return;
        }
        for ((mut child, _), &row) in
            unfinished.into_iter().filter(|(_, stop)| stop.is_none()).zip(&self.rows)
        {
            if child.row != row {
                copies.push((child.row, row));
            }
            child.row = row;
            self.live.push(child);
        }
    }

    /// A beam's extensions. Boosts are taken out of their log-probabilities and kept as a separate bonus,
    /// so that a beam that abandons a phrase can give that bonus back.
    fn children(&self, parent: &Hypothesis, candidates: &[Candidate]) -> Vec<(Hypothesis, Option<Stop>)> {
        let steering = &self.request.steering;
        let boosts: Vec<f32> =
            candidates.iter().map(|next| steering.boost(&parent.cursor, next.id)).collect();
        let mut log_mass = 0.0;
        if boosts.iter().any(|&boost| boost > 0.0) {
            // The probability that is left without the boosts, taking ids outside the candidates to have none.
            let mass = |scale: f32| -> f32 {
                candidates
                    .iter()
                    .zip(&boosts)
                    .map(|(next, boost)| (next.log_prob - scale * boost).exp())
                    .sum()
            };
            log_mass = (mass(1.0) + (1.0 - mass(0.0)).max(0.0)).ln();
        }
        let child = |(next, boost): (&Candidate, &f32)| {
            let (mut child, log_prob) = (parent.clone(), (next.log_prob - boost - log_mass).min(0.0));
            // No more than the token cost, or saying a phrase again and again would pay.
            let bonus = boost.min(-log_prob);
            let stop = self.extend(&mut child, next.id, log_prob);
            if stop != Some(Stop::Ended) {
                let progress = child.cursor.progress();
                child.advanced = bonus + if progress.continued { parent.advanced } else { 0.0 };
                if progress.finished {
                    child.earned += std::mem::take(&mut child.advanced);
                }
            }
            (child, stop)
        };
        candidates.iter().zip(&boosts).map(child).collect()
    }

    pub(super) fn into_best(self) -> Result<Completion, DecodeError> {
        let rank = |(hypothesis, stop): &(Hypothesis, Stop)| {
            let length = hypothesis.tokens.len() as f32;
            let divisor =
                self.request.length_penalty.map_or(length, |power| ((5.0 + length) / 6.0).powf(power));
            (*stop != Stop::GivenUp, (hypothesis.log_prob + hypothesis.earned) / divisor)
        };
        let best = self
            .stopped
            .into_iter()
            .reduce(|best, other| if rank(&other) > rank(&best) { other } else { best });
        let (Hypothesis { tokens, token_log_probs, log_prob, .. }, stop) =
            best.ok_or(DecodeError::NoValidToken)?;
        Ok(Completion { tokens, log_prob, token_log_probs, stop })
    }
}
