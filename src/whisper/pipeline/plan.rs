//! The options, checked against the model and turned into tokens, once for a run.

use std::sync::Arc;

use super::rules::{LoopGuard, TimestampGrammar};
use crate::Error;
use crate::decode::{Rule, Steering, SteeringOptions};
use crate::hub::Lack;
use crate::ops::LogitBias;
use crate::whisper::checkpoint::{FRAMES_PER_POSITION, WINDOW_FRAMES};
use crate::whisper::model::Whisper;
use crate::whisper::{Cancel, Options, Task};

/// The default batch takes about this much for cross-attention keys and values, and at most this many windows.
const CPU_BATCH: (usize, usize) = (384 << 20, 8);
const GPU_BATCH: (usize, usize) = (2 << 30, 32);
/// With more beams than this, it takes fewer windows.
const USUAL_BEAMS: usize = 5;

pub(super) struct Plan {
    pub(super) model: Arc<Whisper>,
    pub(super) options: Options,
    /// An index into the model's languages. `None` is English on an English-only model, or else to be detected.
    pub(super) language: Option<usize>,
    /// Bans all but the candidate languages. `None` if there is nothing to detect.
    pub(super) detection: Option<LogitBias>,
    pub(super) initial_prompt: Vec<u32>,
    pub(super) steering: Steering,
    /// The steering without its boosts, if it has any.
    pub(super) unboosted: Option<Steering>,
    pub(super) rules: Vec<Arc<dyn Rule>>,
    pub(super) batch_size: usize,
    pub(super) warnings: Vec<String>,
    /// Set when the run is dropped.
    pub(super) abandoned: Cancel,
}

impl Plan {
    pub(super) fn new(model: &Arc<Whisper>, options: &Options) -> Result<Self, Error> {
        options.validate()?;
        let tokens = &model.tokens;
        let language =
            options.language.as_ref().map(|name| tokens.find_language("language", name)).transpose()?;
        let language = within_training(model, options, language)?;

        let mut rules: Vec<Arc<dyn Rule>> = Vec::new();
        if options.timestamps {
            rules.push(Arc::new(TimestampGrammar::new(model)));
        }
        if options.stop_loops {
            rules.push(Arc::new(LoopGuard { end: tokens.end }));
        }
        let (bytes, most) = if model.backend.device().is_cpu() { CPU_BATCH } else { GPU_BATCH };
        let most = most.min(most * USUAL_BEAMS / options.rows()).max(1);
        let (steering, unboosted) = steering(model, options)?;
        let mut plan = Self {
            model: Arc::clone(model),
            options: options.clone(),
            language: language.flatten(),
            detection: if language.is_none() { detection(model, options)? } else { None },
            initial_prompt: Vec::new(),
            steering,
            unboosted,
            rules,
            batch_size: options.batch_size.unwrap_or((bytes / model.window_bytes()).clamp(1, most)),
            warnings: Vec::new(),
            abandoned: Cancel::default(),
        };
        if !added_tokens(model).is_empty() {
            plan.warnings
                .push("the model has tokens after its last timestamp, and they are suppressed".into());
        }
        // openai-whisper prompts with a space for a blank prompt, which is not worth carrying to every window.
        if let Some(text) = options
            .initial_prompt
            .as_ref()
            .filter(|text| !(options.carry_initial_prompt && text.trim().is_empty()))
        {
            plan.initial_prompt = tokens.encode(&format!(" {}", text.trim()))?;
            let (length, room) = (plan.initial_prompt.len(), plan.prompt_room());
            if length > room {
                plan.initial_prompt.drain(..length - room);
                plan.warnings.push(format!(
                    "the initial prompt has {length} tokens, and only its last {room} are used"
                ));
            }
        }
        Ok(plan)
    }

    pub(super) fn check_wanted(&self) -> Result<(), Error> {
        let is_cancelled = self.options.cancel.iter().chain([&self.abandoned]).any(Cancel::is_cancelled);
        if is_cancelled { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// The most tokens that one window can give.
    pub(super) fn max_length(&self) -> usize {
        self.model.config.sizes.max_target_positions / 2
    }

    /// The most tokens of earlier text that a prompt holds.
    pub(super) fn prompt_room(&self) -> usize {
        self.max_length() - 1
    }

    /// The start token, then the language and the task where the model has them.
    pub(super) fn start_sequence(&self, language: Option<usize>) -> Vec<u32> {
        let tokens = &self.model.tokens;
        let task = if self.options.task == Task::Translate { tokens.translate } else { tokens.transcribe };
        language.map_or(vec![tokens.start], |index| vec![tokens.start, tokens.languages[index].1, task])
    }

    /// The tokens that a window starts from. `history` is the text before it.
    pub(super) fn prompt(&self, language: Option<usize>, history: &[u32]) -> Vec<u32> {
        let carried = if self.options.carry_initial_prompt { &self.initial_prompt[..] } else { &[] };
        let recent = &history[history.len().saturating_sub(self.prompt_room() - carried.len())..];
        let mut prompt = Vec::new();
        if carried.len() + recent.len() > 0 {
            prompt = [&[self.model.tokens.previous], carried, recent].concat();
        }
        prompt.extend(self.start_sequence(language));
        prompt.extend((!self.options.timestamps).then_some(self.model.tokens.no_timestamps));
        prompt
    }
}

/// Refuses a task or language that the model has tokens for but was not trained on. Returns the language, which
/// is then settled for a model that knows only English.
fn within_training(
    model: &Whisper,
    options: &Options,
    language: Option<Option<usize>>,
) -> Result<Option<Option<usize>>, Error> {
    let is_english_only = model.tokens.languages.is_empty() || model.lacks == Some(Lack::OtherLanguages);
    if options.task == Task::Translate && is_english_only {
        return Err(Error::option(
            "task",
            "translate needs a multilingual model, and this one is English-only",
        ));
    }
    if options.task == Task::Translate && model.lacks == Some(Lack::Translation) {
        return Err(Error::option(
            "task",
            "translate needs a model that was trained to, such as large-v3, and this one was not",
        ));
    }
    if model.lacks != Some(Lack::OtherLanguages) {
        return Ok(language);
    }
    let english = Some(model.tokens.find_language("language", "en")?);
    if language.is_some() && language != english {
        return Err(Error::option("language", "must be en, since this model is English-only"));
    }
    Ok(english)
}

fn detection(model: &Whisper, options: &Options) -> Result<Option<LogitBias>, Error> {
    let languages = &model.tokens.languages;
    let allowed =
        options.allowed_languages.iter().map(|name| model.tokens.find_language("allowed_languages", name));
    let allowed: Vec<Option<usize>> = allowed.collect::<Result<_, _>>()?;
    let others = (0..languages.len()).filter(|&index| !allowed.is_empty() && !allowed.contains(&Some(index)));
    let bias = LogitBias::new(others.map(|index| (languages[index].1, f32::NEG_INFINITY)))?;
    Ok((!languages.is_empty()).then_some(bias))
}

/// Ids that a fine-tune has added after the timestamps. They would be read as times past the window's end.
fn added_tokens(model: &Whisper) -> Vec<u32> {
    let last_timestamp = model.tokens.first_timestamp() + (WINDOW_FRAMES / FRAMES_PER_POSITION) as u32;
    (last_timestamp + 1..model.config.sizes.vocab_size as u32).collect()
}

/// The steering, and the same without boosts if it has any.
fn steering(model: &Whisper, options: &Options) -> Result<(Steering, Option<Steering>), Error> {
    let Whisper { config, tokens, .. } = model;
    let size = config.sizes.vocab_size;
    let biased: Vec<u32> = options.logit_bias.iter().map(|entry| entry.0).collect();
    for (option, ids) in [("suppress_tokens", &options.suppress_tokens), ("logit_bias", &biased)] {
        if let Some(id) = ids.iter().find(|&&id| id as usize >= size) {
            return Err(Error::option(
                option,
                format!("names id {id}, and this model's ids end at {}", size - 1),
            ));
        }
    }
    let controls = [
        tokens.transcribe,
        tokens.translate,
        tokens.start,
        tokens.previous,
        tokens.language_model,
        tokens.no_speech,
    ];
    let listed = if options.suppress_model_tokens { &config.sizes.suppress_tokens[..] } else { &[] };
    let blanks = config.begin_suppress_tokens.clone().unwrap_or_else(|| {
        (0..tokens.end).filter(|&id| tokens.bytes(id) == b" ").chain([tokens.end]).collect()
    });
    let ban = |&id: &u32| (id, f32::NEG_INFINITY);
    let mut steering = SteeringOptions {
        bias: controls
            .iter()
            .chain(listed)
            .chain(&added_tokens(model))
            .chain(&options.suppress_tokens)
            .map(ban)
            .chain(options.logit_bias.clone())
            .collect(),
        first_bias: blanks.iter().map(ban).collect(),
        boosts: Vec::new(),
        bans: options.bans.clone(),
    };
    let texts: Vec<&[u8]> = (0..tokens.end).map(|id| tokens.bytes(id)).collect();
    let plain = Steering::new(&steering, &texts)?;
    if options.boosts.is_empty() {
        return Ok((plain, None));
    }
    steering.boosts = options.boosts.clone();
    Ok((Steering::new(&steering, &texts)?, Some(plain)))
}
