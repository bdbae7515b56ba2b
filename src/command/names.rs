//! Gives each input an output name of its own. The same inputs always get the same names, so a run can be resumed.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::Cancel;
use crate::audio::Pace;
use crate::command::flags::Flags;
use crate::command::input::{self, Input, STANDARD_INPUT};
use crate::command::report::Reporter;

/// Many file systems ignore case.
fn key(stem: &Path) -> String {
    stem.to_string_lossy().to_lowercase()
}

/// Whether it starts with audio. A pipe can be read only once, and is taken on trust.
fn is_readable(path: &Path, flags: &Flags) -> bool {
    let starts = || {
        input::audio(path, flags).open(Pace::Recorded, &Cancel::default()).and_then(|mut it| it.next_chunk())
    };
    path == Path::new(STANDARD_INPUT) || path.metadata().is_ok_and(|it| !it.is_file() || starts().is_ok())
}

/// Adds `-2`, `-3` and so on to a stem that is taken, or whose `outputs` would replace an input.
pub fn make_distinct(
    inputs: &mut [Input],
    flags: &Flags,
    outputs: impl Fn(&Path) -> Vec<PathBuf>,
    reporter: &Reporter,
) {
    let sources = inputs.iter().map(|input| &input.path).chain(flags.phrase_files());
    let sources: HashSet<PathBuf> = sources.filter_map(|path| path.canonicalize().ok()).collect();
    let is_safe = |stem: &Path| {
        !outputs(stem).iter().any(|path| path.canonicalize().is_ok_and(|it| sources.contains(&it)))
    };
    let mut wanted = HashMap::<String, usize>::new();
    inputs.iter().for_each(|input| *wanted.entry(key(&input.stem)).or_default() += 1);

    let (good, bad): (Vec<_>, Vec<_>) =
        inputs.iter_mut().partition(|it| wanted[&key(&it.stem)] == 1 || is_readable(&it.path, flags));
    let (mut taken, readable) = (HashSet::new(), good.len());
    for (index, input) in good.into_iter().chain(bad).enumerate() {
        if is_safe(&input.stem) && taken.insert(key(&input.stem)) {
            continue;
        }
        let numbered = |number: usize| {
            let mut name = input.stem.clone().into_os_string();
            name.push(format!("-{number}"));
            PathBuf::from(name)
        };
        let is_free =
            |stem: &PathBuf| !wanted.contains_key(&key(stem)) && is_safe(stem) && taken.insert(key(stem));
        input.stem = (2..).map(numbered).find(is_free).unwrap_or_default();
        if index < readable {
            reporter.note(&format!(
                "{} is saved as {}, since another input has its name",
                input.path.display(),
                input.stem.display()
            ));
        }
    }
}
