//! The command's flags, and the options that they stand for.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::BoolishValueParser;
use clap::{Arg, ArgGroup, Parser};
use clap_complete::Shell;
use rushlight::output::CueOptions;
use rushlight::{Device, LiveOptions, LoadOptions, Options, Precision, RawFormat, Task};

use crate::phrases;
use crate::values::{self, List, Optional, Suppressed};

const EXAMPLES: &str = "\
Examples:
  rushlight talk.mp3
  rushlight --model turbo -f srt --max-line-width 42 -o subtitles *.mp4
  rushlight --boost Sinkhorn --ban 'thanks for watching' lecture.m4a
  ffmpeg -i stream.ts -f wav - | rushlight -
  arecord -q -f S16_LE -r 16000 | rushlight --live

Flags may be written as openai-whisper's are: --word_timestamps True.
Exit status: 0 all done, 1 an input or the model failed, 2 bad usage.";

/// The flags that need a recording to end.
const NOT_LIVE: [&str; 3] = ["output_dir", "clip_timestamps", "profile"];

trait Switch {
    /// A flag that may be given a truth value. The argument is there for the attribute syntax.
    fn switch(self, _: ()) -> Self;
}

impl Switch for Arg {
    fn switch(self, (): ()) -> Self {
        let optional_value = self.num_args(0..=1).require_equals(true).default_missing_value("true");
        optional_value.value_parser(BoolishValueParser::new()).value_name("BOOL").hide_possible_values(true)
    }
}

/// Transcribe speech with Whisper.
#[derive(Parser)]
#[command(name = "rushlight", version, after_help = EXAMPLES, allow_negative_numbers = true, args_override_self = true)]
#[command(group = ArgGroup::new("listening").args(["live", "microphone"]).multiple(true))]
pub struct Flags {
    /// Audio or video files, or - for standard input
    #[arg(value_name = "FILE", required_unless_present_any = ["live", "microphone"])]
    pub files: Vec<PathBuf>,
    /// The input is PCM with no header, such as s16le:16000:1
    #[arg(long, value_name = "ENCODING:RATE:CHANNELS", value_parser = values::raw_format)]
    pub raw: Option<RawFormat>,

    /// Write the words as they are spoken, from standard input or one FILE
    #[arg(long, conflicts_with_all = NOT_LIVE, help_heading = "Live")]
    live: bool,
    /// Listen to the default microphone, or the one with this name
    #[arg(long, value_name = "NAME", conflicts_with_all = NOT_LIVE, conflicts_with_all = ["files", "raw"], help_heading = "Live")]
    pub microphone: Option<Option<String>>,
    /// Decode after this much new audio; more takes less CPU time [default: 0.4]
    #[arg(long, value_name = "SECONDS", requires = "listening", help_heading = "Live")]
    step: Option<f64>,
    /// The silence that ends an utterance [default: 0.8]
    #[arg(long, value_name = "SECONDS", requires = "listening", help_heading = "Live")]
    pause: Option<f64>,

    /// A short name (tiny, base, small, medium, large-v3, turbo, ...), a hub repository or a folder
    #[arg(long, short, default_value = "base", help_heading = "Model")]
    pub model: String,
    /// The repository's branch, tag or commit
    #[arg(long, help_heading = "Model")]
    revision: Option<String>,
    /// Never use the network
    #[arg(long, switch = (), help_heading = "Model")]
    offline: Option<bool>,
    /// Keep downloads here, not in the Hugging Face cache
    #[arg(long, value_name = "DIR", help_heading = "Model")]
    model_dir: Option<PathBuf>,
    /// auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto", help_heading = "Model")]
    device: Device,
    /// How weights and caches are kept [default: auto, or f32 with --exact]
    #[arg(long, value_parser = values::one_of::<Precision>(&["auto", "f32", "f16", "int8"]), help_heading = "Model")]
    precision: Option<Precision>,
    /// False is --precision f32
    #[arg(long, hide_short_help = true, switch = (), help_heading = "Model")]
    fp16: Option<bool>,
    /// CPU threads [default: one for each core]
    #[arg(long, value_name = "N", help_heading = "Model")]
    threads: Option<usize>,
    /// Windows decoded together [default: to suit the model]
    #[arg(long, value_name = "N", help_heading = "Model")]
    batch_size: Option<usize>,

    /// Follow openai-whisper token for token: f32, full windows, no speech detector
    #[arg(long, switch = (), help_heading = "Task")]
    exact: Option<bool>,
    /// A code or name, such as de or German [default: detect it]
    #[arg(long, short, help_heading = "Task")]
    language: Option<Optional<String>>,
    /// Detect only among these, with commas
    #[arg(long, value_name = "LIST", help_heading = "Task")]
    allowed_languages: Option<List<String>>,
    /// Detect the language in each window, for mixed recordings
    #[arg(long, switch = (), help_heading = "Task")]
    language_per_window: Option<bool>,
    /// Write the words as they are, or in English
    #[arg(long, default_value = "transcribe", value_parser = values::one_of::<Task>(&["transcribe", "translate"]), help_heading = "Task")]
    task: Task,
    /// Text that the model takes to have come before
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "Task")]
    initial_prompt: Option<String>,
    /// Give the prompt to every window [default: True, or False with --exact]
    #[arg(long, hide_short_help = true, switch = (), help_heading = "Task")]
    carry_initial_prompt: Option<bool>,
    /// Prompt each window with the text before it [default: False, or True with --exact]
    #[arg(long, hide_short_help = true, switch = (), help_heading = "Task")]
    condition_on_previous_text: Option<bool>,
    /// Find each word's times and probability
    #[arg(long, switch = (), help_heading = "Task")]
    word_timestamps: Option<bool>,
    /// Make one segment of each window
    #[arg(long, switch = (), help_heading = "Task")]
    no_timestamps: Option<bool>,
    /// Transcribe only START,END,START,... in seconds
    #[arg(long, value_name = "LIST", help_heading = "Task")]
    clip_timestamps: Option<List<f64>>,
    /// Skip non-speech and cut at pauses [default: True, or False with --exact]
    #[arg(long, hide_short_help = true, switch = (), help_heading = "Task")]
    detect_speech: Option<bool>,
    /// Encode short windows' padding cheaply [default: True, or False with --exact]
    #[arg(long, hide_short_help = true, switch = (), help_heading = "Task")]
    fold_padding: Option<bool>,
    /// Encode pauses and steady sounds cheaply, on a CPU [default: True, or False with --exact]
    #[arg(long, hide_short_help = true, switch = (), help_heading = "Task")]
    fold_audio: Option<bool>,
    /// Marks that join the word after them
    #[arg(
        long,
        value_name = "MARKS",
        allow_hyphen_values = true,
        hide_short_help = true,
        help_heading = "Task"
    )]
    prepend_punctuations: Option<String>,
    /// Marks that join the word before them
    #[arg(
        long,
        value_name = "MARKS",
        allow_hyphen_values = true,
        hide_short_help = true,
        help_heading = "Task"
    )]
    append_punctuations: Option<String>,

    /// The first attempt's temperature [default: 0]
    #[arg(long, value_name = "T", help_heading = "Search")]
    temperature: Option<f32>,
    /// Above temperature 0, draw from this many tokens [default: 0, for all]
    #[arg(long, value_name = "K", help_heading = "Search")]
    top_k: Option<usize>,
    /// Above temperature 0, draw from this much of the probability [default: 1]
    #[arg(long, value_name = "P", help_heading = "Search")]
    top_p: Option<f32>,
    /// The same seed gives the same draws [default: 0]
    #[arg(long, value_name = "N", help_heading = "Search")]
    seed: Option<u64>,
    /// Beams at temperature 0 [default: none, greedy]
    #[arg(long, value_name = "N", help_heading = "Search")]
    beam_size: Option<Optional<usize>>,
    /// Sequences drawn above temperature 0 [default: 1]
    #[arg(long, value_name = "N", help_heading = "Search")]
    best_of: Option<Optional<usize>>,
    /// Search until this many times the beams have ended [default: 1]
    #[arg(long, value_name = "X", hide_short_help = true, help_heading = "Search")]
    patience: Option<f32>,
    /// From 0 to 1 [default: divide by the length]
    #[arg(long, value_name = "X", hide_short_help = true, help_heading = "Search")]
    length_penalty: Option<f32>,
    /// Decode each window once, even if it fails the checks
    #[arg(long, switch = (), help_heading = "Search")]
    no_fallback: Option<bool>,
    /// How much hotter each further attempt is, or None [default: 0.2]
    #[arg(long, value_name = "X", hide_short_help = true, help_heading = "Search")]
    temperature_increment_on_fallback: Option<Optional<f32>>,
    /// Retry text that compresses by more than this, or None [default: 2.4]
    #[arg(long, value_name = "X", hide_short_help = true, help_heading = "Search")]
    compression_ratio_threshold: Option<Optional<f32>>,
    /// Retry text whose mean log-probability is lower, or None [default: -1]
    #[arg(long, value_name = "X", hide_short_help = true, help_heading = "Search")]
    logprob_threshold: Option<Optional<f32>>,
    /// Drop doubtful text above this no-speech probability, or None [default: 0.6]
    #[arg(long, value_name = "X", hide_short_help = true, help_heading = "Search")]
    no_speech_threshold: Option<Optional<f32>>,
    /// Drop unlikely words that have this much silence round them
    #[arg(long, value_name = "SECONDS", hide_short_help = true, help_heading = "Search")]
    hallucination_silence_threshold: Option<Optional<f64>>,

    /// Favour a name or term; repeatable. Strength is up to 50, and 6 by default
    #[arg(long, value_name = "PHRASE[=STRENGTH]", help_heading = "Steering")]
    boost: Vec<String>,
    /// Boosts, one to a line
    #[arg(long, value_name = "FILE", help_heading = "Steering")]
    boost_file: Vec<PathBuf>,
    /// Make a phrase impossible; repeatable
    #[arg(long, value_name = "PHRASE", help_heading = "Steering")]
    ban: Vec<String>,
    /// Bans, one to a line
    #[arg(long, value_name = "FILE", help_heading = "Steering")]
    ban_file: Vec<PathBuf>,
    /// Ids that never appear, with commas; -1 is the model's list
    #[arg(
        long,
        value_name = "IDS",
        default_value = "-1",
        allow_hyphen_values = true,
        help_heading = "Steering"
    )]
    suppress_tokens: List<Suppressed>,
    /// Add to a token's logit; repeatable
    #[arg(long, value_name = "ID=VALUE", value_parser = values::logit_bias, help_heading = "Steering")]
    logit_bias: Vec<(u32, f32)>,

    /// With all, files go to --output-dir or the current folder
    #[arg(long, short = 'f', value_name = "FORMAT", default_value = "txt", value_parser = values::format_names(), help_heading = "Output")]
    pub output_format: String,
    /// Write DIR/STEM.FORMAT, not to standard output
    #[arg(long, short, value_name = "DIR", help_heading = "Output")]
    pub output_dir: Option<PathBuf>,
    /// Characters in a subtitle line
    #[arg(long, value_name = "N", help_heading = "Output")]
    max_line_width: Option<Optional<NonZeroUsize>>,
    /// Lines in a subtitle cue
    #[arg(long, value_name = "N", help_heading = "Output")]
    max_line_count: Option<Optional<NonZeroUsize>>,
    /// Words in a subtitle line
    #[arg(long, value_name = "N", hide_short_help = true, help_heading = "Output")]
    max_words_per_line: Option<Optional<NonZeroUsize>>,
    /// Underline each word in the subtitles as it is spoken
    #[arg(long, hide_short_help = true, switch = (), help_heading = "Output")]
    highlight_words: Option<bool>,
    /// Show no progress or notes, only warnings and errors
    #[arg(long, short, switch = (), help_heading = "Output")]
    quiet: Option<bool>,
    /// True also prints the text when writing files; False is --quiet
    #[arg(long, hide_short_help = true, switch = (), help_heading = "Output")]
    pub verbose: Option<bool>,
    /// Show the evidence and the verdict for each attempt at a window
    #[arg(long, switch = (), help_heading = "Output")]
    explain: Option<bool>,
    /// Show the time spent in each stage
    #[arg(long, hide_short_help = true, help_heading = "Output")]
    pub profile: bool,
    /// Print a completion script for a shell
    #[arg(long, value_name = "SHELL", exclusive = true, help_heading = "Output")]
    pub completions: Option<Shell>,
}

/// The flag that sets one of the library's options.
pub fn name_of(option: &str) -> String {
    match option {
        "boosts" => "boost".into(),
        "bans" => "ban".into(),
        _ => option.replace('_', "-"),
    }
}

fn is_on(switch: Option<bool>) -> bool {
    switch == Some(true)
}

/// Overrules an option if its flag was given.
fn set<T>(option: &mut T, flag: Option<T>) {
    if let Some(value) = flag {
        *option = value;
    }
}

impl Flags {
    pub fn is_quiet(&self) -> bool {
        is_on(self.quiet) || self.verbose == Some(false)
    }

    pub fn is_live(&self) -> bool {
        self.live || self.microphone.is_some()
    }

    pub fn live_options(&self) -> Result<LiveOptions> {
        let mut live = LiveOptions::default();
        set(&mut live.step, self.step);
        set(&mut live.pause, self.pause);
        live.validate()?;
        Ok(live)
    }

    pub fn load_options(&self) -> LoadOptions {
        let mut load = LoadOptions::default();
        (load.revision, load.offline, load.cache_dir) =
            (self.revision.clone(), is_on(self.offline), self.model_dir.clone());
        (load.device, load.threads) = (self.device, self.threads.filter(|&threads| threads > 0));
        if is_on(self.exact) || self.fp16 == Some(false) {
            load.precision = Precision::F32;
        }
        set(&mut load.precision, self.precision);
        load
    }

    pub fn cue_options(&self) -> CueOptions {
        let limit = |flag: Option<Optional<NonZeroUsize>>| flag?.0.map(NonZeroUsize::get);
        let mut cues = CueOptions::default();
        (cues.max_line_width, cues.max_line_count) = (limit(self.max_line_width), limit(self.max_line_count));
        (cues.max_words_per_line, cues.highlight_words) =
            (limit(self.max_words_per_line), is_on(self.highlight_words));
        cues
    }

    pub fn options(&self) -> Result<Options> {
        let mut options = if is_on(self.exact) { Options::exact() } else { Options::default() };
        self.set_task(&mut options);
        self.set_search(&mut options);
        options.suppress_model_tokens = self.suppress_tokens.0.iter().any(|id| id.0.is_none());
        options.suppress_tokens = self.suppress_tokens.0.iter().filter_map(|id| id.0).collect();
        options.logit_bias = self.logit_bias.clone();
        options.boosts = phrases::gather(&self.boost, &self.boost_file, phrases::boost)?;
        options.bans = phrases::gather(&self.ban, &self.ban_file, phrases::ban)?;
        (options.batch_size, options.explain) = (self.batch_size, is_on(self.explain));
        options.validate()?;
        Ok(options)
    }

    fn set_task(&self, options: &mut Options) {
        options.language = self.language.clone().and_then(|language| language.0);
        set(&mut options.allowed_languages, self.allowed_languages.clone().map(|list| list.0));
        options.language_per_window = is_on(self.language_per_window);
        options.task = self.task;
        options.initial_prompt = self.initial_prompt.clone();
        set(&mut options.carry_initial_prompt, self.carry_initial_prompt);
        set(&mut options.condition_on_previous_text, self.condition_on_previous_text);
        options.timestamps = !is_on(self.no_timestamps);
        set(&mut options.clip_timestamps, self.clip_timestamps.clone().map(|list| list.0));
        set(&mut options.detect_speech, self.detect_speech);
        set(&mut options.fold_padding, self.fold_padding);
        set(&mut options.fold_audio, self.fold_audio);
        set(&mut options.prepend_punctuations, self.prepend_punctuations.clone());
        set(&mut options.append_punctuations, self.append_punctuations.clone());
        options.hallucination_silence_threshold =
            self.hallucination_silence_threshold.and_then(|flag| flag.0);

        let cues = self.cue_options();
        let splits_cues = cues.highlight_words || cues.max_line_width.or(cues.max_words_per_line).is_some();
        options.word_timestamps =
            self.word_timestamps.unwrap_or(splits_cues || options.hallucination_silence_threshold.is_some());
    }

    fn set_search(&self, options: &mut Options) {
        set(&mut options.temperature, self.temperature);
        set(&mut options.top_k, self.top_k);
        set(&mut options.top_p, self.top_p);
        set(&mut options.seed, self.seed);
        options.beam_size = self.beam_size.and_then(|flag| flag.0);
        set(&mut options.best_of, self.best_of.and_then(|flag| flag.0));
        set(&mut options.patience, self.patience);
        options.length_penalty = self.length_penalty;
        for (option, flag) in [
            (&mut options.temperature_increment_on_fallback, self.temperature_increment_on_fallback),
            (&mut options.compression_ratio_threshold, self.compression_ratio_threshold),
            (&mut options.logprob_threshold, self.logprob_threshold),
            (&mut options.no_speech_threshold, self.no_speech_threshold),
        ] {
            set(option, flag.map(|flag| flag.0));
        }
        if is_on(self.no_fallback) {
            options.temperature_increment_on_fallback = None;
        }
    }
}
