//! The audio that a name on the command line stands for.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::{Audio, RawFormat};

pub const STANDARD_INPUT: &str = "-";

pub fn audio(path: &Path, raw: Option<RawFormat>) -> Audio {
    match (path == Path::new(STANDARD_INPUT), raw) {
        (true, None) => Audio::reader("standard input", io::stdin()),
        (true, Some(format)) => Audio::raw("standard input", io::stdin(), format),
        (false, None) => Audio::file(path),
        (false, Some(format)) => Audio::raw(path.to_string_lossy(), LateFile(path.into(), None), format),
    }
}

/// Fails on a mistyped name, which should not cost a download.
pub fn check(path: &Path) -> Result<()> {
    if path != Path::new(STANDARD_INPUT) {
        path.metadata().with_context(|| path.display().to_string())?;
    }
    Ok(())
}

/// Opened by its first read, since there may be more inputs than a process can have open.
struct LateFile(PathBuf, Option<File>);

impl Read for LateFile {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        match &mut self.1 {
            Some(file) => file.read(target),
            unopened => unopened.insert(File::open(&self.0)?).read(target),
        }
    }
}
