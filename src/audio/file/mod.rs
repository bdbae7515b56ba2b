//! Turns the bytes of a file or pipe into samples: a demuxer finds packets, a codec decodes them, and the
//! timeline puts them where they belong.

mod codec;
mod container;
mod detect;
mod input;
mod mp4;
mod mpeg;
mod opus;
#[cfg(test)]
mod tests;
mod timeline;
mod wav;

use std::io::ErrorKind;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};

use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::errors::Error;
use symphonia::core::packet::Packet;

use super::error::{Clock, Fault, Warnings};
use super::{Block, Source};
use codec::Codec;
pub(super) use input::Input;
use timeline::Timeline;

/// A damaged index can list billions of packets that hold nothing.
const MAX_BARREN_EVENTS: usize = 200_000;

trait Demuxer: Send {
    /// The first event is a [`Event::Track`], and nothing is asked for after `End` or `Cut`.
    fn next(&mut self) -> Result<Event, Fault>;
}

enum Event {
    /// The packets that follow belong to this track, and their times start again.
    Track(Track),
    /// A packet and when it starts, in seconds. What comes before zero is the encoder's delay.
    Packet(Packet, f64),
    /// Bytes that made no sense were skipped.
    Damage,
    /// The input stops in the middle of something.
    Cut,
    End,
}

struct Track {
    params: AudioCodecParameters,
    length: Length,
    /// Whether packet times count samples. Otherwise they come from a clock, which may jitter or start late.
    has_exact_times: bool,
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

pub(super) fn open(input: Input) -> Result<Box<dyn Source>, Fault> {
    contained(|| {
        let (mut demuxer, skipped_damage) = detect::open(input)?;
        let Event::Track(track) = demuxer.next()? else { return Err(Fault::cut_header()) };
        let codec = Codec::new(&track.params)?;
        let mut timeline = Timeline::default();
        timeline.start_track(&track, codec.delay());
        if skipped_damage {
            timeline.note_damage();
        }
        let (held, duration_hint) = (Block::default(), track.length.seconds());
        Ok(Box::new(Decoder { demuxer, codec, timeline, held, duration_hint }) as _)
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
    /// Decoded samples that wait for the silence before them to be read.
    held: Block,
    duration_hint: Option<f64>,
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
                *block =
                    Block { rate: self.held.rate, planes: vec![vec![0.0; frames]; self.held.planes.len()] }
            }
        }
        Ok(true)
    }

    fn duration_hint(&self) -> Option<f64> {
        self.duration_hint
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
                Event::Packet(packet, time) if self.codec.decode(&packet, &mut self.held)? => {
                    self.timeline.place(time, &mut self.held, warnings);
                    if self.held.frames() > 0 {
                        return Ok(true);
                    }
                }
                Event::Packet(..) | Event::Damage => self.timeline.note_damage(),
                Event::Cut => return self.timeline.finish(true, warnings).map(|()| false),
                Event::End => return self.timeline.finish(false, warnings).map(|()| false),
            }
        }
        Err(Fault::Invalid("its packets hold no audio".into()))
    }
}

impl Fault {
    fn cut_header() -> Self {
        Self::Invalid("it ends in its header, before any audio".into())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::IoError(error) if error.kind() == ErrorKind::UnexpectedEof => Self::cut_header(),
            Error::IoError(error) if error.raw_os_error().is_some() => Self::Io(error),
            Error::Unsupported(feature) => Self::Unsupported(format!("this form of its format ({feature})")),
            Error::DecodeError(cause) => Self::Invalid(format!("it is damaged ({cause})")),
            other => Self::Invalid(format!("it is damaged ({other})")),
        }
    }
}
