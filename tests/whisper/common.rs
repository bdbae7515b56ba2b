use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rushlight::{Audio, Device, LoadOptions, Options, Precision, Transcriber, Transcript};
use tempfile::TempDir;

use crate::checkpoint::Checkpoint;
pub use crate::samples::samples_of;

pub const SAMPLE: &str = "samples/hello.flac";
pub const SECOND: usize = 16_000;

pub static TINY: LazyLock<Transcriber> = LazyLock::new(|| load("tiny", Precision::Auto).unwrap());

pub fn load(model: impl AsRef<Path>, precision: Precision) -> Result<Transcriber, rushlight::Error> {
    let mut options = LoadOptions::default();
    (options.device, options.precision) = (Device::Cpu, precision);
    Transcriber::load_with(model.as_ref().to_str().unwrap(), &options)
}

pub fn saved(checkpoint: &Checkpoint) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    checkpoint.save(folder.path());
    folder
}

pub fn shared(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared").join(path)
}

pub fn audio(samples: &[f32]) -> Audio {
    Audio::samples(samples, SECOND as u32)
}

/// Noise that comes and goes at the pace of syllables.
pub fn rubbing() -> Vec<f32> {
    let mut rng = StdRng::seed_from_u64(2);
    (0..6 * SECOND).map(|index| rng.random_range(-0.2..0.2) * (index as f32 * 6e-4).sin().powi(2)).collect()
}

/// With tiny, and with the default options after a `change`.
pub fn transcribe(audio: impl Into<Audio>, change: impl FnOnce(&mut Options)) -> Transcript {
    let mut options = Options::default();
    change(&mut options);
    TINY.transcribe(audio, &options).unwrap()
}

/// Lower-case words with no punctuation.
pub fn words(text: &str) -> Vec<String> {
    text.split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

pub fn sample_words() -> Vec<String> {
    words(include_str!("../../samples/hello.txt"))
}

/// The fewest insertions, deletions and substitutions that turn one list into the other.
pub fn edit_distance<T: PartialEq>(left: &[T], right: &[T]) -> usize {
    let mut row: Vec<usize> = (0..=right.len()).collect();
    for (index, item) in left.iter().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], index + 1);
        for column in 0..right.len() {
            let best = (diagonal + usize::from(*item != right[column]))
                .min(row[column] + 1)
                .min(row[column + 1] + 1);
            diagonal = std::mem::replace(&mut row[column + 1], best);
        }
    }
    row[right.len()]
}

/// The command, with tiny as its model unless another is named.
pub fn rushlight(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rushlight"));
    command.args(["--model", "tiny", "--device", "cpu"]).args(arguments);
    command
}

/// The exit status, standard output and standard error.
pub fn outcome(output: Output) -> (i32, String, String) {
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

pub fn run(command: &mut Command) -> (i32, String, String) {
    outcome(command.output().unwrap())
}
