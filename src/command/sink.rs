//! Where transcripts go: to standard output as they are decoded, or to files that appear whole or not at all.

use std::io::{self, Stdout, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use crate::command::arguments::Usage;
use crate::command::flags::Flags;
use crate::command::input::Input;
use crate::command::report::Reporter;
use crate::output::{self, CueOptions, Format, Writer};
use crate::{Segment, Transcript};

pub struct Sink<'a> {
    cues: CueOptions,
    formats: Vec<Format>,
    folder: Option<PathBuf>,
    printed: Option<Format>,
    /// Whether each input's text is printed under its name.
    has_headings: bool,
    /// Prints the current input.
    printer: Option<Writer<Stdout>>,
    reporter: &'a Reporter,
}

impl<'a> Sink<'a> {
    pub fn new(flags: &Flags, has_several: bool, reporter: &'a Reporter) -> Result<Self> {
        let formats =
            flags.output_format().parse().map_or_else(|_| Format::ALL.to_vec(), |format| vec![format]);
        let folder = flags.output_dir.clone().or((formats.len() > 1).then(|| ".".into()));
        let printed = match &folder {
            Some(folder) => {
                temporary_file(folder)
                    .with_context(|| format!("cannot write to the folder {}", folder.display()))?;
                (flags.verbose == Some(true)).then_some(Format::Txt)
            }
            None if flags.skip_existing => {
                return Err(Usage("--skip-existing looks for files; give --output-dir".into()).into());
            }
            None if has_several && !matches!(formats[0], Format::Txt | Format::Json) => {
                return Err(Usage(format!(
                    "several inputs make several {} files; give --output-dir",
                    formats[0]
                ))
                .into());
            }
            None => Some(formats[0]),
        };
        let has_headings = has_several && printed == Some(Format::Txt);
        Ok(Self {
            cues: flags.cues.options(),
            formats,
            folder,
            printed,
            has_headings,
            printer: None,
            reporter,
        })
    }

    pub fn writes_files(&self) -> bool {
        self.folder.is_some()
    }

    /// The files for an input with this stem, in the order of the formats.
    pub fn paths(&self, stem: &Path) -> Vec<PathBuf> {
        let of = |folder: &PathBuf| {
            self.formats.iter().map(|it| folder.join(stem).with_added_extension(it.extension())).collect()
        };
        self.folder.as_ref().map(of).unwrap_or_default()
    }

    fn take_printer(&mut self, input: &Input) -> io::Result<Option<Writer<Stdout>>> {
        if self.printer.is_none() && self.printed.is_some() && self.has_headings {
            writeln!(
                io::stdout(),
                "==> {} <==",
                input.path.to_string_lossy().replace(char::is_control, "\u{fffd}")
            )?;
        }
        Ok(self.printer.take().or_else(|| Some(Writer::new(io::stdout(), self.printed?, &self.cues))))
    }

    pub fn segment(&mut self, input: &Input, segment: &Segment) -> Result<()> {
        let printed = self.take_printer(input).and_then(|printer| {
            self.printer = printer;
            self.printer.as_mut().map_or(Ok(()), |printer| printer.segment(segment))
        });
        self.check_printed(printed)
    }

    /// When files are being written, standard output is only a view, and the work goes on without it.
    fn check_printed(&mut self, printed: io::Result<()>) -> Result<()> {
        if printed.is_err() && self.writes_files() {
            (self.printed, self.printer) = (None, None);
            return Ok(());
        }
        printed.context("cannot write to standard output")
    }

    /// Ends an input, which has no transcript if it failed. Returns whether all its files were saved.
    pub fn finish(&mut self, input: &Input, transcript: Option<&Transcript>) -> Result<bool> {
        let Some(transcript) = transcript else {
            self.printer = None;
            return Ok(false);
        };
        let printed = self
            .reporter
            .aside(|| self.take_printer(input)?.map_or(Ok(()), |printer| printer.finish(transcript)));
        self.check_printed(printed)?;
        let mut all_saved = true;
        for (path, &format) in self.paths(&input.stem).iter().zip(&self.formats) {
            if let Err(cause) = self.save(path, format, transcript) {
                self.reporter.error(&format!("cannot write {}: {cause}", path.display()));
                all_saved = false;
            }
        }
        Ok(all_saved)
    }

    fn save(&self, path: &Path, format: Format, transcript: &Transcript) -> io::Result<()> {
        let mut contents = Vec::new();
        output::write(&mut contents, format, &self.cues, transcript)?;
        let mut file = temporary_file(path.parent().unwrap_or(path))?;
        file.as_file_mut().write_all(&contents)?;
        file.persist(path).map(drop).map_err(|error| error.error)
    }
}

/// A hidden file with a new file's usual permissions, in a folder that is made if need be.
fn temporary_file(folder: &Path) -> io::Result<NamedTempFile> {
    std::fs::create_dir_all(folder)?;
    tempfile::Builder::new().prefix(".rushlight-").make_in(folder, |path| std::fs::File::create_new(path))
}
