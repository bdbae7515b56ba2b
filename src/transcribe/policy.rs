//! Every threshold and switch that decides what becomes of a window's text.

use super::{Options, Task};
use crate::time::{MelFrames, Seconds};

/// From this width on, which is medium's, the neural detector adds only a few percent to a window's cost.
const LARGE_WIDTH: usize = 1024;

/// Up to this width, which is tiny's, a model scores noise as others do, but real words lower by about this much.
const TINY_WIDTH: usize = 384;
const TINY_DOUBT: f32 = 0.7;

/// About how many live passes hear a noise of a few seconds.
const PASSES_OVER_A_SOUND: f32 = 12.0;

/// A loop is the same text at least `rounds` times in a row, over at least `tokens` tokens.
#[derive(Clone, Copy, Debug)]
pub(super) struct LoopLimit {
    pub(super) rounds: usize,
    pub(super) tokens: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Policy {
    // What may be done about a bad attempt.
    /// How many hotter attempts may follow the first. `None` decodes each window once, whatever comes of it.
    pub(super) reheats: Option<usize>,
    /// Give up on a loop as soon as it shows. People do repeat themselves, but seldom so often and so exactly.
    pub(super) loop_limit: Option<LoopLimit>,
    /// Align text that compresses too well, since counting or a recipe does so too.
    pub(super) checks_repeats: bool,
    /// Split a window in which the model is stuck, or has lost its place.
    pub(super) splits: bool,
    /// Look for skipped and doubled phrases. A translation need not keep to the order of the speech.
    pub(super) checks_order: bool,
    /// If all attempts fail, keep the best one and not the last.
    pub(super) keeps_best: bool,
    /// Then no more are made once this many hotter ones in a row have been worse.
    pub(super) vain_reheats: usize,
    /// Start the next window where text that was cut off ends.
    pub(super) resumes_cut_text: bool,

    // The user's thresholds, which are openai-whisper's.
    pub(super) most_compression: Option<f32>,
    pub(super) least_logprob: Option<f32>,
    pub(super) most_no_speech: Option<f32>,

    // Speech or noise. On music and noise the model's no-speech probability is often well under the usual
    // threshold, but it cannot name a language either. On speech it can, even when that probability is high.
    pub(super) some_no_speech: f32,
    pub(super) unsure_language: f32,
    pub(super) sure_language: f32,
    /// Close languages share their probability, so fluent text in one that the user named is trusted.
    pub(super) is_language_named: bool,
    /// The mean log-probability above which text is fluent.
    pub(super) fluent: f32,
    /// The detector's peak above which it is sure of at least a syllable.
    pub(super) clear_voice: f32,
    /// Even slow speech gives more text tokens than this in a second.
    pub(super) slowest_speech: f64,

    // With the neural detector, those only say whether it is worth asking. Then the evidence is added up as
    // log-odds, since no one part of it tells a word from a sneeze, and not every model has a no-speech probability.
    pub(super) has_neural_detector: bool,
    /// The model is so costly that the detectors are asked before it.
    pub(super) screens_first: bool,
    /// They first hear only this much of a long window, which is mostly enough to be sure of speech.
    pub(super) speech_sample: Seconds,
    /// Text is beyond doubt only with this many tokens, and this many for each second of voice.
    pub(super) ample_text: (usize, f64),
    /// The detectors' log-odds above which a window may hold speech, and above which it surely does.
    pub(super) some_speech: f32,
    pub(super) sure_speech: f32,
    /// What a unit of the text's mean log-probability adds to them, and of the log of its attention's spread.
    pub(super) logprob_weight: f32,
    pub(super) spread_weight: f32,
    /// The most that a loop's mean log-probability counts as.
    pub(super) loop_logprob: f32,
    /// Attention that is narrower than this says no more.
    pub(super) least_spread: Seconds,
    /// The language's share for a model that knows only one: that of a usual short word.
    pub(super) usual_language_share: f32,
    /// A lower share says no more, since a short word is often in no clear language.
    pub(super) least_language_share: f32,
    /// The sum that text needs to be kept. If it falls short by less than the second, the user is warned.
    pub(super) spoken_text: f32,
    pub(super) close_call: f32,

    // Speech with no text.
    /// More of it than this between two words is looked into, and more than the second is warned of.
    pub(super) missed_speech: Seconds,
    pub(super) lost_speech: Seconds,
    /// A window is cut down to its speech if that, with this margin and with gaps up to this, is at most this share.
    pub(super) focus_margin: Seconds,
    pub(super) focus_gap: Seconds,
    pub(super) focus_share: f64,

    // Attention. For a spoken word it is narrow and centred on the word. For one that is made up, or repeated in
    // a loop, it is wide and somewhere else.
    /// Fewer words are too few to judge by.
    pub(super) fewest_words: usize,
    /// How far from a spoken word its attention may be centred, and how wide that usually is.
    pub(super) near_attention: Seconds,
    pub(super) narrow_attention: Seconds,
    /// In spoken text, attention misses at most this share of the words.
    pub(super) few_words: f64,
    /// In made-up text, it misses this share and is wide on as many.
    pub(super) most_words: f64,

    // Skipped and doubled phrases.
    /// Text is searched for them if this share of its runs of three tokens have come before. In prose, few have.
    pub(super) repeated_trigrams: f64,
    /// A word has swallowed others if it spans more sound than the first, plus the second for each token.
    pub(super) longest_word: (Seconds, Seconds),
    /// More sound than this between two words is a word that the text lacks. Less may be a breath.
    pub(super) skipped_sound: Seconds,
    /// So many words cannot be said in so little time.
    pub(super) too_fast: (usize, Seconds),
    /// How long before such a phrase to split, since the alignment is unsure around it.
    pub(super) split_lead: Seconds,
    /// What each second away from that time adds to a pause's cost.
    pub(super) split_distance_cost: f32,
    /// A shorter part of a window is misheard for want of context.
    pub(super) shortest_part: MelFrames,

    // Moving on.
    /// Detected speech after a window's last segment that is worth another window: when the model broke off in a
    /// segment, and when it said that there was no more.
    pub(super) left_after_break: Seconds,
    pub(super) left_after_close: Seconds,
    /// The least that a window advances by.
    pub(super) least_advance: MelFrames,
    /// How far outside the pause at a cut a timestamp may lie, and still be taken to mean that pause.
    pub(super) timestamp_slack: Seconds,
    /// Text from a hotter attempt is too doubtful to prompt the next window with.
    pub(super) hottest_prompt: f32,

    // The language.
    /// Clear speech after which a recording's language is settled. Until then each passage adds its vote, so that
    /// a cough or a jingle at the start does not decide it.
    pub(super) language_seconds: f32,
    /// The weight of a vote that is unsure of the language, and of one that may be music, however long it goes on.
    pub(super) unsure_vote: f32,
    pub(super) doubtful_vote: f32,
    /// A second language with this probability, and this share of the first's, is nearly tied with it.
    pub(super) near_tie: (f32, f32),
    /// So much voice, in a language that the model is sure of, is worth a warning if it is written in another.
    pub(super) other_language_seconds: Seconds,
    /// A passage waits for at most this many later ones to vote on its language.
    pub(super) language_look_ahead: usize,

    // openai-whisper's rule for odd words that stand in silence.
    pub(super) hallucination_silence: Option<Seconds>,
    pub(super) improbable_word: f32,
    /// Outside these lengths a word is hurried or drawn out.
    pub(super) usual_word: (Seconds, Seconds),
    /// Nearer than this to a window's edge, what lies beyond is unknown and counts as silence.
    pub(super) window_edge: Seconds,
}

impl Policy {
    pub(super) fn new(options: &Options, is_language_named: bool) -> Self {
        let reheats = (1..).take_while(|&count| options.temperature_after(count).is_some());
        let reheats = options.temperature_increment_on_fallback.map(|_| reheats.count());
        Self {
            reheats,
            loop_limit: options.stop_loops.then_some(LoopLimit { rounds: 4, tokens: 32 }),
            checks_repeats: options.stop_loops,
            splits: options.stop_loops && reheats.is_some(),
            checks_order: options.task == Task::Transcribe,
            keeps_best: options.stop_loops,
            vain_reheats: 2,
            resumes_cut_text: options.stop_loops,

            most_compression: options.compression_ratio_threshold,
            least_logprob: options.logprob_threshold,
            most_no_speech: options.no_speech_threshold,

            some_no_speech: 0.2,
            unsure_language: 0.7,
            sure_language: 0.9,
            is_language_named,
            fluent: -0.6,
            clear_voice: 0.75,
            slowest_speech: 1.0,

            has_neural_detector: false,
            screens_first: false,
            speech_sample: 2.0,
            ample_text: (8, 2.0),
            some_speech: 2.5,
            sure_speech: 8.0,
            logprob_weight: 1.5,
            spread_weight: -2.0,
            loop_logprob: -1.5,
            least_spread: 0.05,
            usual_language_share: 0.8,
            least_language_share: 0.33,
            close_call: 1.0,
            spoken_text: 8.0,

            missed_speech: 0.7,
            lost_speech: 2.0,
            focus_margin: 0.5,
            focus_gap: 1.0,
            focus_share: 0.7,

            fewest_words: 5,
            near_attention: 1.0,
            narrow_attention: 0.6,
            few_words: 0.25,
            most_words: 0.5,

            repeated_trigrams: 0.15,
            longest_word: (0.7, 0.2),
            skipped_sound: 0.5,
            too_fast: (3, 0.2),
            split_lead: 1.5,
            split_distance_cost: 1.0,
            shortest_part: MelFrames(400),

            left_after_break: 0.2,
            left_after_close: 1.5,
            least_advance: MelFrames(if options.correct_times { 50 } else { 1 }),
            timestamp_slack: 0.3,
            hottest_prompt: 0.5,

            language_seconds: 5.0,
            unsure_vote: 0.25,
            doubtful_vote: 1e-4,
            near_tie: (0.15, 0.67),
            other_language_seconds: 2.0,
            language_look_ahead: 16,

            hallucination_silence: options.hallucination_silence_threshold,
            improbable_word: 0.15,
            usual_word: (0.133, 2.0),
            window_edge: 2.0,
        }
    }

    /// For audio that is decoded again and again as it grows. Noise then has many chances to get text that only
    /// just passes, so the odds must be as many times better, and no text is beyond doubt.
    pub(super) fn allow_for_repeated_passes(&mut self) {
        self.spoken_text += PASSES_OVER_A_SOUND.ln();
        self.ample_text.0 = usize::MAX;
    }

    /// The same, for a model of this `width` that has the neural detector beside it.
    pub(super) fn with_neural_detector(self, width: usize) -> Self {
        // With no threshold, the user wants nothing to be taken for silence.
        let has_neural_detector = self.most_no_speech.is_some();
        let screens_first = has_neural_detector && width >= LARGE_WIDTH;
        let spoken_text = self.spoken_text - if width <= TINY_WIDTH { TINY_DOUBT } else { 0.0 };
        Self { has_neural_detector, screens_first, spoken_text, ..self }
    }
}
