//! Turns the bytes of a file or pipe into samples: a demuxer finds packets, a codec decodes them, and the
//! timeline puts them where they belong.

mod apple;
mod blocks;
mod bounded;
mod codec;
mod container;
mod detect;
mod edits;
mod ffmpeg;
#[cfg(target_os = "linux")]
mod fifo;
mod input;
mod matroska;
mod mp4;
mod mpeg;
mod ogg;
mod opus;
mod raw;
mod reading;
mod timeline;
mod wav;

use std::io::ErrorKind;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};

use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::errors::Error;
use symphonia::core::packet::Packet;

use super::error::{Clock, Fault, Warnings};
use super::tracks::{Listed, Tracks};
use super::{Block, SAMPLE_RATE, Samples, Source};
use codec::Codec;
pub(super) use input::Input;
pub use raw::RawFormat;
pub(super) use reading::Reading;
use reading::Wanted;
use timeline::Timeline;

/// A damaged index can list billions of packets that hold nothing.
const MAX_BARREN_EVENTS: usize = 200_000;

/// Bounds what one Ogg page or Matroska block may decode to.
const MAX_HELD_SAMPLES: usize = 1 << 24;

trait Demuxer: Send {
    /// A [`Event::Track`] comes before any packets. Nothing is asked for after `End` or `Cut`.
    fn next(&mut self) -> Result<Event, Fault>;

    /// Whether a track's length is a fact in a sound file, and not a guess or a placeholder.
    fn states_length(&self) -> bool {
        true
    }
}

enum Event {
    /// The packets that follow belong to this track, and their times start again.
    Track(Track),
    /// Packets in a row, with their start, their end or both, in seconds. What comes before zero is the
    /// encoder's delay. An end is counted as Ogg does, with the codec's own delay, and then so is the start.
    Packets {
        packets: Vec<Packet>,
        start: Option<f64>,
        end: Option<f64>,
    },
    /// Bytes that made no sense were skipped.
    Damage,
    /// The input stops in the middle of something.
    Cut,
    End,
}

impl Event {
    fn packet(packet: Packet, start: f64) -> Self {
        Self::Packets { packets: vec![packet], start: Some(start), end: None }
    }
}

/// Only ADPCM needs to be told its `frames`.
fn packet(bytes: Vec<u8>, frames: u64) -> Packet {
    Packet::new(0, 0.into(), frames.into(), bytes)
}

struct Track {
    params: AudioCodecParameters,
    length: Length,
    /// Whether packet times count samples. Otherwise they come from a clock, which may jitter or start late.
    has_exact_times: bool,
    /// How many seconds in it may start, by the container's word. Much later, and its clock is a broadcast's.
    delay: f64,
    /// It and the file's other audio tracks, where the format can have several.
    among: Option<Tracks>,
}

impl Track {
    fn new(params: AudioCodecParameters, length: Length, has_exact_times: bool) -> Self {
        Self { params, length, has_exact_times, delay: 0.0, among: None }
    }
}

/// A track's length in seconds.
#[derive(Clone, Copy)]
enum Length {
    Unknown,
    Estimated(f64),
    /// Audio that stops short of this was cut.
    Declared(f64),
}

impl Length {
    fn seconds(self) -> Option<f64> {
        match self {
            Self::Estimated(seconds) | Self::Declared(seconds) if seconds > 0.0 => Some(seconds),
            _ => None,
        }
    }
}

fn open(input: Input, raw: Option<RawFormat>, wanted: Wanted) -> Result<Box<dyn Source>, Fault> {
    contained(|| {
        let (mut demuxer, skipped_damage) = match raw {
            Some(format) => (Box::new(raw::open(input, format)?) as _, false),
            None => detect::open(input, wanted)?,
        };
        let track = match demuxer.next()? {
            Event::Track(track) => track,
            Event::End => {
                return Ok(Box::new(Samples { samples: Vec::new(), rate: SAMPLE_RATE as u32, taken: 0 }) as _);
            }
            Event::Damage => return Err(Fault::Invalid("its header is damaged".into())),
            _ => return Err(Fault::cut_header()),
        };
        if track.among.is_none() {
            Tracks::choose(vec![Listed::default()], wanted.track)?;
        }
        let codec = Codec::new(&track.params)?;
        let mut timeline = Timeline::default();
        timeline.start_track(&track, codec.delay());
        if skipped_damage {
            timeline.note_damage();
        }
        let duration_hint = track.length.seconds();
        Ok(Box::new(Decoder {
            demuxer,
            codec,
            timeline,
            decoded: Block::default(),
            held: Block::default(),
            duration_hint,
            tracks: track.among,
        }) as _)
    })
}

/// The last line of defence against a fault in a parser or codec. What panicked is not used again.
fn contained<T>(work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Fault::Invalid("it is damaged".into())))
}

struct Decoder {
    demuxer: Box<dyn Demuxer>,
    codec: Codec,
    timeline: Timeline,
    /// The last packet's samples.
    decoded: Block,
    /// Samples that wait for the silence before them to be read.
    held: Block,
    duration_hint: Option<f64>,
    tracks: Option<Tracks>,
}

impl Source for Decoder {
    fn read(&mut self, block: &mut Block, warnings: &mut Warnings) -> Result<bool, Fault> {
        if self.held.frames() == 0 {
            match self.decode_next(warnings) {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(fault) if matches!(fault, Fault::Io(_)) || self.timeline.is_empty() => return Err(fault),
                Err(fault) => {
                    let (error, at) = (warnings.label.error(fault), Clock(self.timeline.position()));
                    let cause = error.to_string().split_off(warnings.label.name.len() + ": ".len());
                    warnings.add_always(format_args!("cannot be read past {at}: {cause}"));
                    return Ok(false);
                }
            }
        }
        match self.timeline.take_silence(self.held.rate) {
            0 => {
                mem::swap(block, &mut self.held);
                self.held.planes.iter_mut().for_each(Vec::clear);
            }
            frames => {
                *block = Block {
                    rate: self.held.rate,
                    planes: vec![vec![0.0; frames]; self.held.planes.len()],
                    ..self.held
                }
            }
        }
        Ok(true)
    }

    fn duration_hint(&self) -> Option<f64> {
        self.duration_hint
    }

    fn states_length(&self) -> bool {
        self.demuxer.states_length()
    }

    fn tracks(&self) -> Option<&Tracks> {
        self.tracks.as_ref()
    }
}

impl Decoder {
    /// Fills `held`, or returns false at the end.
    fn decode_next(&mut self, warnings: &mut Warnings) -> Result<bool, Fault> {
        for _ in 0..MAX_BARREN_EVENTS {
            match contained(|| self.demuxer.next())? {
                Event::Track(track) => {
                    self.codec = Codec::new(&track.params)?;
                    self.timeline.start_track(&track, self.codec.delay());
                }
                Event::Packets { packets, start, end } => {
                    self.decode_packets(&packets, start, end, warnings)?;
                    if self.held.frames() > 0 {
                        return Ok(true);
                    }
                }
                Event::Damage => self.timeline.note_damage(),
                Event::Cut => return self.timeline.finish(true, warnings).map(|()| false),
                Event::End => return self.timeline.finish(false, warnings).map(|()| false),
            }
        }
        Err(Fault::Invalid("its packets hold no audio".into()))
    }

    fn decode_packets(
        &mut self,
        packets: &[Packet],
        start: Option<f64>,
        end: Option<f64>,
        warnings: &mut Warnings,
    ) -> Result<(), Fault> {
        for packet in packets {
            let has_room = self.held.frames() * self.held.planes.len() < MAX_HELD_SAMPLES;
            if has_room && self.codec.decode(packet, &mut self.decoded)? {
                self.held.append(&self.decoded);
            } else {
                self.timeline.note_damage();
            }
        }
        if self.held.frames() == 0 {
            return Ok(());
        }
        let rate = f64::from(self.held.rate);
        let time = match (start, end) {
            (Some(start), Some(end)) => {
                let frames = ((end - start) * rate).round() as usize;
                self.held.planes.iter_mut().for_each(|plane| plane.truncate(frames));
                Some(start - self.codec.delay())
            }
            (None, Some(end)) => Some(end - self.held.frames() as f64 / rate - self.codec.delay()),
            (start, None) => start,
        };
        self.timeline.place(time, &mut self.held, warnings);
        Ok(())
    }
}

impl Fault {
    fn unsupported(format: impl std::fmt::Display) -> Self {
        Self::Unsupported(format!("{format} is not supported"))
    }

    pub(super) fn no_audio_track() -> Self {
        Self::Invalid("it has no audio track".into())
    }

    fn cut_header() -> Self {
        Self::Invalid("it ends in its header, before any audio".into())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::IoError(error) if error.kind() == ErrorKind::UnexpectedEof => Self::cut_header(),
            Error::IoError(error) if error.raw_os_error().is_some() => Self::Io(error),
            other => Self::Unsupported(format!("its header is damaged or unusual ({other})")),
        }
    }
}
