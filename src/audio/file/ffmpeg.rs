//! Runs the user's ffmpeg on what is not built in.
//!
//! It gets the input as its standard input, so no name is ever parsed, and may use only formats that name no other file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::process::{Child, Command, Stdio};
use std::thread;

use serde_json::Value;

use super::container::LATEST_START;
use super::reading::Wanted;
use super::{Block, Fault, Input, Source, Warnings};
use crate::audio::tracks::{Listed, Tracks};
use crate::audio::{Pace, TrackChoice};

/// Playlists, concatenations, manifests and image sequences are not among them.
const FORMATS: &str = "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,dss,dts,dtshd,eac3,flac,flv,iff,ircam,loas,matroska,mlp,\
    mov,mp3,mpc,mpc8,mpeg,mpegts,mxf,nistsphere,nut,ogg,oma,qcp,rm,shn,sox,tak,truehd,tta,voc,w64,wav,wtv,wv,xwma";
/// How each version of ffmpeg reports a packet that it has lost.
const DAMAGE: [&str; 3] = ["Error while decoding", "Error submitting packet", "Decoding error"];
const ENTRIES: &str =
    "format=start_time,duration:stream=index:stream_disposition=default:stream_tags=language";

pub(super) enum Failure {
    NotInstalled,
    Refused(String),
    Other(Fault),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Other(error.into())
    }
}

/// A program that is running. It ends when this is dropped.
struct Process {
    child: Child,
    log: File,
}

impl Process {
    fn start(
        program: &str,
        (protocol, url): (&str, &str),
        pace: Pace,
        input: Stdio,
        arguments: &[&str],
    ) -> Result<Self, Failure> {
        let log = tempfile::tempfile()?;
        let mut command = Command::new(program);
        // A broadcast's sound is known only by its packets, which may start late. A pipe must not be kept waiting.
        command.args(match (protocol, pace) {
            ("file", _) => &["-analyzeduration", "60M", "-probesize", "64M"][..],
            (_, Pace::Live) => &["-analyzeduration", "1M"],
            (_, Pace::Recorded) => &[],
        });
        command.args([
            "-v",
            "error",
            "-protocol_whitelist",
            protocol,
            "-format_whitelist",
            FORMATS,
            "-i",
            url,
        ]);
        command.args(arguments).stdin(input).stdout(Stdio::piped()).stderr(log.try_clone()?);
        // Ctrl-C is for us to act on, by finishing what it has decoded.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        match command.spawn() {
            Ok(child) => Ok(Self { child, log }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Failure::NotInstalled),
            Err(error) => Err(Failure::Refused(format!("{program} does not start: {error}"))),
        }
    }

    fn output(&mut self) -> Box<dyn io::Read + Send> {
        self.child.stdout.take().map_or(Box::new(io::empty()), |output| Box::new(output))
    }

    /// Waits for it. Returns its last complaint if it failed, or else any about audio that it could not decode.
    fn finish(&mut self) -> io::Result<Option<String>> {
        let has_failed = !self.child.wait()?.success();
        self.log.rewind()?;
        let lines = BufReader::new(&self.log).split(b'\n').map_while(Result::ok);
        let lines = lines.map(|line| String::from_utf8_lossy(&line).replace(char::is_control, ""));
        let (mut last, mut is_amr) = (None, false);
        for line in lines {
            is_amr |= line.starts_with("[amr");
            last = Some(line)
                .filter(|line| has_failed || DAMAGE.iter().any(|words| line.contains(words)))
                .or(last);
        }
        // It cannot decode the frames that stand for silence in a healthy AMR file, and leaves them silent.
        let last = last.filter(|_| has_failed || !is_amr);
        let cause = |line: String| line.rsplit(": ").next().unwrap_or_default().chars().take(200).collect();
        Ok(last.map(cause).or(has_failed.then(|| "it was stopped".into())))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // These fail only if it has ended.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// A URL for the file's content that can be sought in, and whatever must be kept while it is used.
#[cfg(unix)]
fn url_of(_: &File) -> io::Result<(String, Option<tempfile::TempPath>)> {
    Ok(("file:/dev/stdin".into(), None))
}

#[cfg(not(unix))]
fn url_of(mut file: &File) -> io::Result<(String, Option<tempfile::TempPath>)> {
    let mut copy = tempfile::NamedTempFile::new()?;
    file.rewind().and_then(|()| io::copy(&mut file, &mut copy))?;
    Ok((format!("file:{}", copy.path().display()), Some(copy.into_temp_path())))
}

pub(super) fn open_file(
    file: &File,
    choice: Option<&TrackChoice>,
    pace: Pace,
) -> Result<Box<dyn Source>, Failure> {
    let (url, copy) = url_of(file)?;
    let input = || file.try_clone().and_then(|mut file| file.rewind().map(|()| Stdio::from(file)));
    let probe = |arguments: &[&str]| {
        let mut probe = Process::start(
            "ffprobe",
            ("file", &url),
            pace,
            input()?,
            &[arguments, &["-of", "json"]].concat(),
        )?;
        let found: Value = serde_json::from_reader(BufReader::new(probe.output())).unwrap_or_default();
        let is_read = found.as_object().is_some_and(|fields| !fields.is_empty());
        if is_read { Ok(found) } else { Err(Failure::Refused(probe.finish()?.unwrap_or_default())) }
    };
    let found = probe(&["-select_streams", "a", "-show_entries", ENTRIES])?;
    let streams = found["streams"].as_array().into_iter().flatten();
    let listed = |stream: &Value| {
        Listed::new(
            stream["tags"]["language"].as_str().unwrap_or_default().as_bytes(),
            stream["disposition"]["default"] == 1,
        )
    };
    let tracks = Tracks::choose(streams.map(listed).collect(), choice).map_err(Failure::Other)?;
    let seconds = |value: &Value| value.as_str()?.parse::<f64>().ok();
    // A stream's own `start_time` is wrong when it starts after the part that is probed.
    let track = format!("a:{}", tracks.chosen);
    let first =
        probe(&["-select_streams", &track, "-read_intervals", "%+#1", "-show_entries", "packet=pts_time"])?;
    let starts = seconds(&first["packets"][0]["pts_time"]).zip(seconds(&found["format"]["start_time"]));
    let delay =
        starts.map(|(own, first)| own - first).filter(|it| (0.0..LATEST_START).contains(it)).unwrap_or(0.0);

    let process = convert(("file", &url), pace, input()?, tracks.chosen, delay)?;
    let converted = Converted::open(process, pace)?;
    Ok(Box::new(Converted {
        tracks: Some(tracks),
        duration: seconds(&found["format"]["duration"]),
        _copy: copy,
        ..converted
    }))
}

/// A pipe cannot be looked through first, so its tracks are known only by number.
pub(super) fn open_pipe(mut input: Input, choice: Option<&TrackChoice>) -> Result<Box<dyn Source>, Failure> {
    let index = match choice {
        None => 0,
        Some(&TrackChoice::Number(number @ 1..)) => number - 1,
        Some(_) => {
            return Err(Failure::Other(Fault::Invalid(
                "its tracks can be picked only by a number, from 1".into(),
            )));
        }
    };
    let pace = input.pace;
    let mut process = convert(("pipe", "pipe:0"), pace, Stdio::piped(), index, 0.0)?;
    if let Some(mut pipe) = process.child.stdin.take() {
        thread::Builder::new()
            .name("rushlight-ffmpeg".into())
            .spawn(move || io::copy(&mut input, &mut pipe))?;
    }
    Ok(Box::new(Converted::open(process, pace)?))
}

/// The channels are left for us to mix. ffmpeg would start a broadcast's clock with its sound, so we set the `delay`.
fn convert(
    url: (&str, &str),
    pace: Pace,
    input: Stdio,
    index: usize,
    delay: f64,
) -> Result<Process, Failure> {
    let filters = format!("asetpts=PTS-STARTPTS,aresample=async=1,adelay=delays={:.0}:all=1", delay * 1000.0);
    let output = ["-c:a", "pcm_f32le", "-map_metadata", "-1", "-flush_packets", "1", "-f", "wav", "pipe:1"];
    Process::start(
        "ffmpeg",
        url,
        pace,
        input,
        &[&["-nostdin", "-map", &format!("0:a:{index}"), "-af", &filters][..], &output].concat(),
    )
}

struct Converted {
    wav: Box<dyn Source>,
    process: Process,
    tracks: Option<Tracks>,
    duration: Option<f64>,
    _copy: Option<tempfile::TempPath>,
}

impl Converted {
    fn open(mut process: Process, pace: Pace) -> Result<Self, Failure> {
        match super::open(
            Input::pipe(process.output()).paced(pace),
            None,
            Wanted { track: None, takes_another: false },
        ) {
            Ok(wav) => Ok(Self { wav, process, tracks: None, duration: None, _copy: None }),
            Err(fault @ Fault::Limit(_)) => Err(Failure::Other(fault)),
            Err(fault) => Err(process.finish()?.map_or(Failure::Other(fault), Failure::Refused)),
        }
    }
}

impl Source for Converted {
    fn read(&mut self, block: &mut Block, warnings: &mut Warnings) -> Result<bool, Fault> {
        let has_more = self.wav.read(block, warnings)?;
        if !has_more && let Some(cause) = self.process.finish()? {
            warnings
                .add_always(format_args!("is damaged, and some audio may be missing; ffmpeg says: {cause}"));
        }
        Ok(has_more)
    }

    fn duration_hint(&self) -> Option<f64> {
        self.duration
    }

    /// ffmpeg guesses many formats' length from their bit rate.
    fn states_length(&self) -> bool {
        false
    }

    fn tracks(&self) -> Option<&Tracks> {
        self.tracks.as_ref()
    }
}
