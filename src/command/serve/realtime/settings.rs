//! A session's settings, in the current spelling and in the beta's.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::pcm::Format;
use crate::command::serve::error::ApiError;
use crate::command::serve::models::language_of;
use crate::decode::Boost;
use crate::{LiveOptions, Options};

const RATES: RangeInclusive<u32> = 8000..=192_000;
const LOGPROBS: &str = "item.input_audio_transcription.logprobs";
/// With these, OpenAI leaves it to the client to commit, and clients count on that.
const MODELS_WITHOUT_TURNS: [&str; 2] = ["gpt-live-transcribe", "gpt-realtime-whisper"];
/// Each field of `audio.input` that the beta has at the top, by its name there.
const BETA_FIELDS: [(&str, &str); 3] = [
    ("transcription", "input_audio_transcription"),
    ("turn_detection", "turn_detection"),
    ("noise_reduction", "input_audio_noise_reduction"),
];

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub format: Format,
    transcription: Transcription,
    pub turn_detection: Option<TurnDetection>,
    /// It is only reported back.
    noise_reduction: Option<NoiseReduction>,
    #[serde(skip)]
    pub includes_logprobs: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Transcription {
    model: Option<String>,
    language: Option<String>,
    languages: Option<Vec<String>>,
    prompt: Option<String>,
    keywords: Option<Vec<String>>,
    bans: Option<Vec<String>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct NoiseReduction {
    r#type: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum TurnDetection {
    ServerVad(ServerVad),
    SemanticVad {
        #[serde(default)]
        eagerness: Eagerness,
    },
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerVad {
    /// It is only reported back.
    threshold: f64,
    prefix_padding_ms: u32,
    silence_duration_ms: u32,
}

impl Default for ServerVad {
    fn default() -> Self {
        Self { threshold: 0.5, prefix_padding_ms: 300, silence_duration_ms: 500 }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Eagerness {
    Low,
    Medium,
    High,
    #[default]
    Auto,
}

impl TurnDetection {
    /// The seconds before speech that count as a part of its turn.
    pub fn padding(self) -> f64 {
        let vad = if let Self::ServerVad(vad) = self { vad } else { ServerVad::default() };
        f64::from(vad.prefix_padding_ms) / 1000.0
    }

    /// The seconds of silence that end a turn, within the library's range.
    pub fn pause(self) -> f64 {
        match self {
            Self::ServerVad(vad) => (f64::from(vad.silence_duration_ms) / 1000.0).clamp(0.1, 10.0),
            Self::SemanticVad { eagerness: Eagerness::High } => 0.5,
            Self::SemanticVad { eagerness: Eagerness::Medium | Eagerness::Auto } => 0.8,
            Self::SemanticVad { eagerness: Eagerness::Low } => 1.6,
        }
    }
}

impl Settings {
    pub fn new(model: Option<String>) -> Self {
        let turn_detection =
            has_turns(model.as_deref()).then(|| TurnDetection::ServerVad(ServerVad::default()));
        Self {
            transcription: Transcription { model, ..Transcription::default() },
            turn_detection,
            ..Self::default()
        }
    }

    pub fn model(&self) -> Option<&str> {
        self.transcription.model.as_deref()
    }

    /// These, as an update's `session` changes them. An absent field is kept, and a null one is cleared.
    pub fn updated(&self, session: &Value) -> Result<Self, ApiError> {
        if !session.is_object() {
            return Err(ApiError::field("session", "must be an object"));
        }
        if !session["type"].is_null() && session["type"] != "transcription" {
            return Err(ApiError::field(
                "session.type",
                "must be transcription, since this server only listens",
            ));
        }
        let (change, mut old) = (input_of(session)?, self.clone());
        let transcription = &change["transcription"];
        if transcription.get("language").or(transcription.get("languages")).is_some() {
            (old.transcription.language, old.transcription.languages) = (None, None);
        }
        if !has_turns(transcription["model"].as_str()) {
            old.turn_detection = None;
        }
        let mut merged = json!(old);
        merge(&mut merged, &change);
        let mut new: Self = serde_path_to_error::deserialize(merged).map_err(|error| {
            ApiError::field(
                &format!("session.audio.input.{}", error.path()),
                format!("is wrong: {}", error.inner()),
            )
        })?;
        if !RATES.contains(&new.format.rate()) {
            let problem = format!("must be {} to {}", RATES.start(), RATES.end());
            return Err(ApiError::field("session.audio.input.format.rate", problem));
        }
        let has_logprobs =
            |include: &Value| include.as_array().is_some_and(|list| list.contains(&LOGPROBS.into()));
        new.includes_logprobs = session.get("include").map_or(self.includes_logprobs, has_logprobs);
        Ok(new)
    }

    pub fn to_json(&self, id: &str, is_beta: bool) -> Value {
        let (input, include) = (json!(self), self.includes_logprobs.then_some([LOGPROBS]));
        let mut session = json!({"id": id, "object": "realtime.transcription_session", "include": include});
        if is_beta {
            BETA_FIELDS.iter().for_each(|&(name, beta)| session[beta] = input[name].clone());
            let format = Format::BETA_NAMES.iter().find(|it| it.1 == self.format);
            session["input_audio_format"] = format.map_or("pcm16", |it| it.0).into();
            // The beta's type requires one, and this server issues none.
            session["client_secret"] = json!({"value": "", "expires_at": 0});
        } else {
            (session["type"], session["audio"]) = ("transcription".into(), json!({"input": input}));
        }
        session
    }

    pub fn options(&self) -> (Options, LiveOptions) {
        let (mut options, mut live, given) =
            (Options::default(), LiveOptions::default(), &self.transcription);
        options.language = given.language.as_deref().and_then(language_of);
        if options.language.is_none() {
            options.allowed_languages = filled(&given.languages).filter_map(language_of).collect();
        }
        options.initial_prompt = given.prompt.clone();
        options.boosts = filled(&given.keywords).map(Boost::new).collect();
        options.bans = filled(&given.bans).map(Into::into).collect();
        live.pause = self.turn_detection.map_or(live.pause, TurnDetection::pause);
        (options, live)
    }
}

fn has_turns(model: Option<&str>) -> bool {
    !model.is_some_and(|model| MODELS_WITHOUT_TURNS.iter().any(|name| model.starts_with(name)))
}

fn filled(list: &Option<Vec<String>>) -> impl Iterator<Item = &str> {
    list.iter().flatten().map(|entry| entry.trim()).filter(|entry| !entry.is_empty())
}

/// An update's `audio.input`, with what it has in the beta's spelling.
fn input_of(session: &Value) -> Result<Value, ApiError> {
    let mut input = match &session["audio"]["input"] {
        Value::Null => json!({}),
        input @ Value::Object(_) => input.clone(),
        _ => return Err(ApiError::field("session.audio.input", "must be an object")),
    };
    for (name, value) in BETA_FIELDS.iter().filter_map(|&(name, beta)| Some((name, session.get(beta)?))) {
        input[name] = value.clone();
    }
    if let Some(name) = session.get("input_audio_format").filter(|name| !name.is_null()) {
        let format = Format::BETA_NAMES.iter().find(|it| name == it.0);
        let unknown =
            || ApiError::field("session.input_audio_format", "must be pcm16, g711_ulaw or g711_alaw");
        input["format"] = json!(format.ok_or_else(unknown)?.1);
    }
    Ok(input)
}

/// A JSON merge patch (RFC 7396).
fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else { return target.clone_from(patch) };
    let mut fields = if let Value::Object(fields) = target.take() { fields } else { Default::default() };
    for (name, change) in changes {
        if change.is_null() {
            fields.remove(name);
        } else {
            merge(fields.entry(name).or_insert(Value::Null), change);
        }
    }
    *target = fields.into();
}
