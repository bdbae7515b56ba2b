//! Finds where words start and end, with room for a pause between any two.
//!
//! Time warping gives every moment to some token, so a word that follows a pause seems to start early. Here the
//! path may also rest between words. The model listens through a pause as it writes the mark before it or the word
//! after it, so a rest scores as those tokens do, and more where the audio is quiet.

use std::ops::Range;

/// What a frame of rest earns over one of a word, before its quietness counts, and the weight of that.
const REST_BONUS: f32 = 0.08;
const QUIET_WEIGHT: f32 = 0.25;
/// What starting a rest costs, so that the silence before a p or a t is none.
const REST_COST: f32 = 1.0;
/// Few tokens take more frames than the first, plus the second for each byte of their letters.
const LONGEST_TOKEN: (usize, usize) = (10, 3);
/// Each further frame costs this much, so that noise, or speech that the text leaves out, goes to a rest although it
/// is not quiet.
const OVERTIME_COST: f32 = 0.3;

/// A step of the path: a spoken token, or the rest before a word or after the last.
struct State {
    /// It scores as the best of these tokens.
    tokens: Range<usize>,
    word: Option<usize>,
    /// The frames that it may take at no cost.
    longest: usize,
}

impl State {
    fn rest(tokens: Range<usize>) -> Self {
        Self { tokens, word: None, longest: usize::MAX }
    }
}

/// Each word's frames, or `None` if there are too few.
///
/// `words` has the bytes of letters in each of their tokens, so 0 for a mark. `affinities` has a row for each token
/// and at least one more, and `quietness` a value from -1 to 1 for each column.
pub(super) fn find(words: &[Vec<usize>], affinities: &[f32], quietness: &[f32]) -> Option<Vec<Range<usize>>> {
    let frames = quietness.len();
    let states = states(words, affinities.len() / frames.max(1));
    let (mut totals, mut steps_back) =
        (vec![f32::NEG_INFINITY; states.len()], vec![0_u8; states.len() * frames]);
    // For how many frames the best path to each state has been in it. No other is kept, so the limit is a soft one.
    let mut stays = vec![0; states.len()];
    totals.iter_mut().take(2).for_each(|total| *total = 0.0);
    for (frame, steps_back) in steps_back.chunks_mut(states.len()).enumerate() {
        for (index, state) in states.iter().enumerate().rev() {
            let from = |back: usize| index.checked_sub(back).filter(|_| frame > 0);
            let entering =
                from(1).map(|at| (totals[at] - if state.word.is_none() { REST_COST } else { 0.0 }, 1));
            let skipping = from(2).filter(|&at| states[at + 1].word.is_none()).map(|at| (totals[at], 2));
            let ways = entering.into_iter().chain(skipping);
            let staying = totals[index] - if stays[index] >= state.longest { OVERTIME_COST } else { 0.0 };
            let (best, back) = ways.fold((staying, 0), |best, way| if way.0 > best.0 { way } else { best });
            let heard =
                state.tokens.clone().map(|token| affinities[token * frames + frame]).fold(0.0, f32::max);
            let rest = if state.word.is_none() { REST_BONUS + QUIET_WEIGHT * quietness[frame] } else { 0.0 };
            stays[index] = if back == 0 { stays[index] + 1 } else { 1 };
            (totals[index], steps_back[index]) = (best + heard + rest, back);
        }
    }
    let last =
        (states.len().saturating_sub(2)..states.len()).max_by(|&a, &b| totals[a].total_cmp(&totals[b]));
    let (mut index, mut spans) =
        (last.filter(|&last| frames > 0 && totals[last].is_finite())?, vec![0..0; words.len()]);
    for frame in (0..frames).rev() {
        if let Some(word) = states[index].word {
            spans[word] = frame..spans[word].end.max(frame + 1);
        }
        index -= usize::from(steps_back[frame * states.len() + index]);
    }
    Some(spans)
}

fn states(words: &[Vec<usize>], rows: usize) -> Vec<State> {
    let (mut states, mut first, mut after_spoken) = (Vec::new(), 0, 0);
    for (word, tokens) in words.iter().enumerate() {
        let (is_all_marks, end) = (tokens.iter().all(|&letters| letters == 0), first + tokens.len());
        let spoken: Vec<usize> =
            (first..end).filter(|token| is_all_marks || tokens[token - first] > 0).collect();
        for (place, &token) in spoken.iter().enumerate() {
            states.extend((place == 0).then_some(State::rest(after_spoken..token + 1)));
            states.push(State {
                tokens: token..spoken.get(place + 1).copied().unwrap_or(end),
                word: Some(word),
                longest: LONGEST_TOKEN.0 + LONGEST_TOKEN.1 * tokens[token - first],
            });
            after_spoken = token + 1;
        }
        first = end;
    }
    states.push(State::rest(after_spoken..rows));
    states
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_does_not_swallow_the_loud_sound_before_it() {
        // The model listens for the second word from the end of the first, through sound that is not quiet.
        let length = |letters: usize, frames: usize| {
            let (end, mut affinities) = (10 + frames, vec![vec![0.0; frames + 20]; 3]);
            affinities[0][..10].fill(1.0);
            affinities[1][10..end].fill(1.0);
            affinities[2][end..].fill(1.0);
            let words = [vec![3], vec![letters]];
            let spans = find(&words, &affinities.concat(), &vec![-1.0; frames + 20]).unwrap();
            assert_eq!((spans[0].clone(), spans[1].end), (0..10, end));
            spans[1].len()
        };
        assert!(length(5, 110) <= 50);
        // Only a long word takes 0.9 s.
        assert!(length(1, 45) < 30 && length(12, 45) == 45);
    }
}
