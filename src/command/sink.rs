//! Where transcripts go: to standard output as they are decoded, or to files that appear whole or not at all.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, Stdout, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use crate::command::arguments::Usage;
use crate::command::flags::Flags;
use crate::command::input::STANDARD_INPUT;
use crate::command::report::Reporter;
use crate::output::{self, CueOptions, Format, Writer};
use crate::{Segment, Transcript};

pub struct Sink<'a> {
    cues: CueOptions,
    formats: Vec<Format>,
    /// The folder, and each input's name in it without an extension.
    files: Option<(PathBuf, Vec<OsString>)>,
    printed: Option<Format>,
    /// Prints the current input.
    printer: Option<Writer<Stdout>>,
    reporter: &'a Reporter<'a>,
}

impl<'a> Sink<'a> {
    pub fn new(flags: &Flags, reporter: &'a Reporter) -> Result<Self> {
        if flags.files.iter().filter(|path| *path == Path::new(STANDARD_INPUT)).count() > 1 {
            return Err(Usage("standard input can be read only once; give - once".into()).into());
        }
        let formats =
            flags.output_format.parse().map_or_else(|_| Format::ALL.to_vec(), |format| vec![format]);
        let folder = flags.output_dir.clone().or((formats.len() > 1).then(|| ".".into()));
        let printed = match &folder {
            Some(folder) => {
                let probe = std::fs::create_dir_all(folder).and_then(|()| temporary_file(folder));
                probe.with_context(|| format!("cannot write to the folder {}", folder.display()))?;
                (flags.verbose == Some(true)).then_some(Format::Txt)
            }
            None if flags.files.len() > 1 && !matches!(formats[0], Format::Txt | Format::Json) => {
                return Err(Usage(format!(
                    "several inputs make several {} files; give --output-dir",
                    formats[0]
                ))
                .into());
            }
            None => Some(formats[0]),
        };
        let files = folder.map(|folder| (folder, distinct_stems(&flags.files, reporter)));
        Ok(Self { cues: flags.cues.options(), formats, files, printed, printer: None, reporter })
    }

    fn take_printer(&mut self) -> Option<Writer<Stdout>> {
        self.printer.take().or_else(|| Some(Writer::new(io::stdout(), self.printed?, &self.cues)))
    }

    pub fn segment(&mut self, segment: &Segment) -> Result<()> {
        self.printer = self.take_printer();
        let printed = self.printer.as_mut().map_or(Ok(()), |printer| printer.segment(segment));
        self.check_printed(printed)
    }

    /// When files are being written, standard output is only a view, and the work goes on without it.
    fn check_printed(&mut self, printed: io::Result<()>) -> Result<()> {
        if printed.is_err() && self.files.is_some() {
            (self.printed, self.printer) = (None, None);
            return Ok(());
        }
        printed.context("cannot write to standard output")
    }

    /// Ends an input, which has no transcript if it failed. Returns whether all its files were saved.
    pub fn finish(&mut self, input: usize, transcript: Option<&Transcript>) -> Result<bool> {
        let (printer, Some(transcript)) = (self.take_printer(), transcript) else { return Ok(false) };
        if let Some(printer) = printer {
            self.check_printed(self.reporter.aside(|| printer.finish(transcript)))?;
        }
        let Some((folder, stems)) = &self.files else { return Ok(true) };
        let mut all_saved = true;
        for &format in &self.formats {
            let path = folder.join(&stems[input]).with_added_extension(format.extension());
            if let Err(cause) = self.save(folder, &path, format, transcript) {
                self.reporter.error(&format!("cannot write {}: {cause}", path.display()));
                all_saved = false;
            }
        }
        Ok(all_saved)
    }

    fn save(&self, folder: &Path, path: &Path, format: Format, transcript: &Transcript) -> io::Result<()> {
        let mut contents = Vec::new();
        output::write(&mut contents, format, &self.cues, transcript)?;
        let mut file = temporary_file(folder)?;
        file.as_file_mut().write_all(&contents)?;
        file.persist(path).map(drop).map_err(|error| error.error)
    }
}

/// A hidden file with a new file's usual permissions.
fn temporary_file(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(".rushlight-").make_in(folder, |path| std::fs::File::create_new(path))
}

/// Each input's stem. A later input with the same one gets `-2`, `-3` and so on after it.
fn distinct_stems(inputs: &[PathBuf], reporter: &Reporter) -> Vec<OsString> {
    let stem = |path: &PathBuf| match path.file_stem() {
        Some(stem) if path != Path::new(STANDARD_INPUT) => stem.to_owned(),
        _ => "stdin".into(),
    };
    // Many file systems ignore case.
    let key = |stem: &OsString| stem.to_string_lossy().to_lowercase();
    let (mut reserved, mut seen): (HashSet<_>, _) =
        (inputs.iter().map(|path| key(&stem(path))).collect(), HashSet::new());
    let distinct = |path: &PathBuf| {
        let stem = stem(path);
        if seen.insert(key(&stem)) {
            return stem;
        }
        let mut numbered =
            (2..).map(|number| OsString::from_iter([stem.clone(), format!("-{number}").into()]));
        let free = numbered.find(|name| reserved.insert(key(name))).unwrap_or_default();
        reporter.note(&format!(
            "{} is saved as {}, since an earlier input has its name",
            path.display(),
            free.display()
        ));
        free
    };
    inputs.iter().map(distinct).collect()
}
