//! Takes one passage through the model, window by window, and carries out the verdict on each attempt.

use std::ops::Range;
use std::sync::Arc;

use super::attempt::Attempt;
use super::coverage;
use super::cursor::Cursor;
use super::evidence::{Evidence, Method};
use super::passage::Passage;
use super::policy::Policy;
use super::recording::Output;
use super::seam;
use super::settings::Settings;
use super::verdict::{self, Attempts, Change, Fault, Reason, Verdict};
use super::warnings::{self, Concern};
use super::window::Window;
use super::{findings, misalignment};
use crate::Error;
use crate::decode::{Completion, Request, Rule};
use crate::ops::LogProbs;
use crate::time::{MelFrames, Seconds, Span};
use crate::whisper::model::{Session, StartScores};
use crate::whisper::rules::{EndWithSpeech, FinishSegments};

pub(super) struct PassageDecoder {
    pub(super) passage: Passage,
    /// Its place among its recording's passages.
    pub(super) number: usize,
    pub(super) language: Option<usize>,
    /// Whether the language is still to be chosen for the current window.
    pub(super) needs_language: bool,
    pub(super) cursor: Cursor,
    /// The tokens that its text must start with, and their log-probabilities.
    pub(super) forced: (Vec<u32>, Vec<f32>),
    /// The earlier attempts at the current window.
    tried: Vec<(Attempt, Change, Fault)>,
    /// The frames that its slot holds, and whether they are folded.
    encoded: Option<(Range<MelFrames>, bool)>,
    /// Folding could have decided its language, so its first window is encoded in full.
    pub(super) starts_unfolded: bool,
    /// The frames that have voted on the language.
    pub(super) voted: Option<Range<MelFrames>>,
    /// What the model makes of its slot's frames with no prompt, which would sway it.
    unprompted_scores: Option<StartScores>,
}

impl PassageDecoder {
    pub(super) fn new(passage: Passage, number: usize, history: Vec<u32>) -> Self {
        let cursor = Cursor::new(&passage, history);
        Self {
            passage,
            number,
            language: None,
            needs_language: true,
            cursor,
            forced: Default::default(),
            tried: Vec::new(),
            encoded: None,
            starts_unfolded: false,
            voted: None,
            unprompted_scores: None,
        }
    }

    /// The time up to which its segments are final.
    pub(super) fn reached(&self) -> Seconds {
        self.cursor.window().map_or(self.passage.end(), |window| self.passage.time(window.start))
    }

    pub(super) fn leave_slot(&mut self) {
        self.encoded = None;
    }

    fn count(&self, changes: &[Change]) -> usize {
        self.tried.iter().filter(|earlier| changes.contains(&earlier.1)).count()
    }

    /// Puts `frames` into the slot, unless they are there already.
    pub(super) fn encode(
        &mut self,
        settings: &Settings,
        session: &mut Session,
        slot: usize,
        frames: Range<MelFrames>,
    ) -> Result<(), Error> {
        let Settings { model, options, .. } = settings;
        let folding = match model.tokens.language_code(self.language) {
            _ if self.voted == Some(frames.clone()) => model.folding.for_language(),
            "en" => model.folding.for_english(),
            _ => model.folding,
        };
        let frames = self.passage.heard(frames);
        let may_fold = !(self.starts_unfolded && frames.start == MelFrames(0))
            && self.count(&[Change::Unfold, Change::UnboostAndUnfold]) == 0;
        let paused = if may_fold && settings.folds_audio() {
            self.passage.paused_positions(&frames)
        } else {
            Vec::new()
        };
        let positions = folding.positions(frames.length(), may_fold && options.fold_padding, &paused);
        let wanted = Some((frames.clone(), positions.is_folded()));
        if self.encoded != wanted {
            let mel = self.passage.mel.read(frames).map_err(Error::spool)?;
            session.encode(slot, mel, positions, options.has_beams())?;
            (self.encoded, self.unprompted_scores) = (wanted, None);
        }
        if self.unprompted_scores.is_none() && self.method(settings).is_prompted {
            session.language_logits(slot)?;
            self.unprompted_scores = Some(session.start_scores(slot));
        }
        Ok(())
    }

    /// Drops the windows that are not worth a costly model's time, up to the first that is.
    pub(super) fn screen(&mut self, settings: &Settings, outputs: &mut impl Extend<Output>) {
        let Policy { screens_first, speech_sample, sure_speech, .. } = settings.policy;
        let Some(detector) = settings.detector.loaded.as_ref().filter(|_| screens_first) else { return };
        while let Some(frames) = self.cursor.window()
            && self.passage.sampled_log_odds(detector, frames.clone(), speech_sample) < Some(sure_speech)
            && let log_odds = self.passage.speech(detector, frames.clone()).peak_log_odds()
            && let Err(reason) = verdict::screen(log_odds, &settings.policy)
        {
            let times = self.passage.time(frames.start)..self.passage.time(frames.end);
            outputs.extend(settings.options.explain.then(|| {
                let (Range { start, end }, verdict) = (&times, Verdict::Drop(reason));
                Output::Explanation(format!(
                    "{start:.2} to {end:.2} s, not encoded: {verdict} [log-odds {log_odds:.1}]"
                ))
            }));
            outputs.extend([Output::dropped(times, reason)]);
            self.cursor.seek = frames.end;
        }
    }

    /// The text that the next attempt is prompted with.
    fn context(&self, settings: &Settings) -> Vec<u32> {
        if self.count(&[Change::Unprompt]) > 0 { Vec::new() } else { settings.context(&self.cursor.history) }
    }

    fn method(&self, settings: &Settings) -> Method {
        Method {
            temperature: settings
                .options
                .temperature_after(self.count(&[Change::Reheat]))
                .unwrap_or_default(),
            is_folded: self.encoded.as_ref().is_some_and(|&(_, is_folded)| is_folded),
            is_boosted: settings.boosted.is_some()
                && self.count(&[Change::Unboost, Change::UnboostAndUnfold]) == 0,
            // With no speech detector, nothing could show that the prompt has done harm.
            is_prompted: self.passage.has_activity() && !self.context(settings).is_empty(),
        }
    }

    /// The next attempt at the current window, which has these `frames`.
    pub(super) fn request(&self, settings: &Settings, frames: &Range<MelFrames>) -> Request {
        let Settings { model, options, .. } = settings;
        let (mut prompt, method) =
            (settings.prompt(self.language, self.context(settings)), self.method(settings));
        prompt.extend(&self.forced.0);
        let mut params = options.sampling(method.temperature);
        // By the window's place in its recording, so that the batch has no say in the draws.
        params.seed = [self.number, self.cursor.seek.0, self.count(&[Change::Reheat])]
            .iter()
            .fold(params.seed, |seed, &part| seed.wrapping_mul(1_000_003).wrapping_add(part as u64));
        // The last token is never fed back, so it needs no position.
        params.max_length =
            Some(model.max_length().min(model.config.sizes.max_target_positions + 1 - prompt.len()));
        (params.end_id, params.log_probs) = (Some(model.tokens.end), LogProbs::Vocabulary);
        Request {
            prompt,
            params,
            search: options.search(method.temperature, method.is_boosted),
            length_penalty: options.length_penalty,
            steering: settings
                .boosted
                .as_ref()
                .filter(|_| method.is_boosted)
                .unwrap_or(&settings.steering)
                .clone(),
            rules: self.rules(settings, frames),
            forced: self.forced.0.len(),
        }
    }

    fn rules(&self, settings: &Settings, frames: &Range<MelFrames>) -> Vec<Arc<dyn Rule>> {
        let (tokens, mut rules) = (&settings.model.tokens, settings.rules.clone());
        let speech_left =
            self.passage.last_frame_with_speech_left(settings.policy.left_after_break, frames.end);
        if let Some(frame) = speech_left {
            let timestamp = |frame: MelFrames| tokens.timestamp((frames.start..frame).length());
            let (first_timestamp, heard) = (tokens.first_timestamp(), self.passage.heard(frames.clone()));
            rules.push(Arc::new(FinishSegments {
                end: tokens.end,
                before_speech_ends: first_timestamp..timestamp(frame),
            }));
            let speech_end = timestamp(if heard == *frames { frame } else { heard.end });
            rules.push(Arc::new(EndWithSpeech { first_timestamp, speech_end }));
        }
        rules
    }

    /// Judges what the model made of the current window. Returns whether the cursor has moved on from it.
    pub(super) fn settle(
        &mut self,
        settings: &Settings,
        (session, slot): (&mut Session, usize),
        mut completion: Completion,
        outputs: &mut impl Extend<Output>,
    ) -> Result<bool, Error> {
        let Some(frames) = self.cursor.window() else { return Ok(true) };
        let (ids, logprobs) = &self.forced;
        completion.tokens.splice(..0, ids.iter().copied());
        completion.token_log_probs.splice(..0, logprobs.iter().copied());
        completion.log_prob += logprobs.iter().sum::<f32>();
        let mut window = Window { settings, passage: &self.passage, frames, slot, language: self.language };
        let scores = self.unprompted_scores.unwrap_or(session.start_scores(slot));
        let mut attempt = Attempt::new(&window, self.method(settings), scores, completion);
        let heard = Window { frames: self.passage.heard(window.frames.clone()), ..window };
        if heard.frames != window.frames {
            attempt = seam::trim(&window, &heard, session, attempt)?;
        }
        let history: Vec<(Evidence, Change, Fault)> =
            self.tried.iter().map(|(earlier, change, fault)| (earlier.evidence, *change, *fault)).collect();
        let verdict = judge(&window, session, &mut attempt, &history)?;
        outputs.extend(explanation(&window, &format!("attempt {}", history.len() + 1), &attempt, verdict));
        if let Verdict::Retry(change, fault) = verdict {
            self.tried.push((attempt, change, fault));
            return Ok(false);
        }
        let mut tried = std::mem::take(&mut self.tried);
        match verdict {
            Verdict::Drop(reason) => {
                self.cursor.seek = window.frames.end;
                outputs.extend([Output::dropped(window.times(), reason)]);
                let is_lost = reason == Reason::NotUnderstood;
                outputs.extend(is_lost.then(|| Output::Warning((Concern::LostSpeech, window.times()))));
                return Ok(true);
            }
            Verdict::Focus => {
                let parts = settings.detector.loaded.iter().flat_map(|it| coverage::speech_in(&window, it));
                let parts: Vec<_> = parts.collect();
                let ends = [window.frames.start].into_iter().chain(parts.iter().map(|part| part.end));
                let starts = parts.iter().map(|part| part.start).chain([window.frames.end]);
                let skipped = ends.zip(starts).filter(|(end, start)| end < start);
                let time = |frame| self.passage.time(frame);
                outputs
                    .extend(skipped.map(|(from, to)| Output::dropped(time(from)..time(to), Reason::Noise)));
                self.cursor.focus(&window.frames, parts);
                return Ok(false);
            }
            Verdict::AcceptEarlier(index) => attempt = tried.swap_remove(index).0,
            Verdict::Split { near, keeps_start } => {
                let words = if keeps_start { attempt.spoken_words(&window, session)? } else { Vec::new() };
                window.frames.end = window.split_point(near);
                self.cursor.split_at(window.frames.end);
                let pauses = self.passage.pauses();
                let kept = misalignment::tokens_to_keep(window.times().end, &words, pauses, &settings.policy);
                let Some(kept) = kept else { return Ok(false) };
                attempt = attempt.shortened(&window, kept);
                let verdict = judge(&window, session, &mut attempt, &[])?;
                outputs.extend(explanation(&window, "the text before the split", &attempt, verdict));
                // Any other verdict is for a proper attempt at the shorter window to confirm.
                if verdict != Verdict::Accept {
                    return Ok(false);
                }
            }
            _ => {}
        }
        let next_token = attempt.next_token;
        outputs.extend(warnings::of_accepted(&window, &attempt).map(Output::Warning));
        outputs.extend(self.cursor.accept(&window, session, attempt)?);
        outputs.extend(next_token.filter(|_| self.cursor.window().is_none()).map(Output::NextToken));
        Ok(true)
    }
}

/// The verdict, with the costly evidence gathered if it asks for that.
fn judge(
    window: &Window,
    session: &mut Session,
    attempt: &mut Attempt,
    tried: &Attempts,
) -> Result<Verdict, Error> {
    loop {
        match verdict::decide(&attempt.evidence, tried, &window.settings.policy) {
            Verdict::NeedAlignment => attempt.add_alignment_scores(window, session)?,
            Verdict::NeedDetector => attempt.add_speech_scores(window, session)?,
            verdict => return Ok(verdict),
        }
    }
}

fn explanation(window: &Window, title: &str, attempt: &Attempt, verdict: Verdict) -> Option<Output> {
    let (tokens, Range { start, end }) = (&window.settings.model.tokens, window.times());
    window.settings.options.explain.then(|| {
        let (language, text) = (tokens.language_code(window.language), tokens.decode(&attempt.tokens));
        let (evidence, text) = (&attempt.evidence, text.trim());
        let odds = findings::spoken_log_odds(evidence, &window.settings.policy);
        let odds = odds.map(|odds| format!("; in all {odds:+.1}")).unwrap_or_default();
        Output::Explanation(format!(
            "{start:.2} to {end:.2} s, {title}: {verdict} [{language}, {evidence}{odds}] {text:?}"
        ))
    })
}
