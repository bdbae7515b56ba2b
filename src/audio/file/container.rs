//! The containers that symphonia parses, with the choice of track and the recovery from damage.

use std::io::{self, BufRead, ErrorKind, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use symphonia::core::errors::Error;
use symphonia::core::formats::{self, FormatReader, TrackFlags};
use symphonia::core::io::{MediaSource, MediaSourceStream, ReadBytes, ReadOnlySource, SeekBuffered};
use symphonia::core::units::TimeBase;
use symphonia::default::formats::{AiffReader, CafReader, FlacReader, IsoMp4Reader, MkvReader, OggReader};

use super::input::big_endian;
use super::{Codec, Demuxer, Event, Fault, Input, Length, Track, mp4};

const CLUSTER_ID: &[u8] = b"\x1f\x43\xb6\x75";
const MAX_MATROSKA_HEADER: usize = 4 << 20;
/// A damaged index can list billions of packets for another track.
const MAX_OTHER_PACKETS: usize = 10_000_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Aiff,
    Caf,
    Flac,
    Matroska,
    Mp4,
    Ogg,
}

impl Kind {
    fn reader(self, source: impl MediaSource + 'static) -> Result<Box<dyn FormatReader>, Error> {
        let (stream, options) =
            (MediaSourceStream::new(Box::new(source), Default::default()), Default::default());
        Ok(match self {
            Self::Aiff => Box::new(AiffReader::try_new(stream, options)?),
            Self::Caf => Box::new(CafReader::try_new(stream, options)?),
            Self::Flac => Box::new(FlacReader::try_new(stream, options)?),
            Self::Matroska => Box::new(MkvReader::try_new(stream, options)?),
            Self::Mp4 => Box::new(IsoMp4Reader::try_new(stream, options)?),
            Self::Ogg => Box::new(OggReader::try_new(stream, options)?),
        })
    }
}

/// An input that a reader consumes, and that outlives it.
#[derive(Clone)]
struct Shared(Arc<Mutex<Input>>);

impl Shared {
    fn new(input: Input) -> Self {
        Self(Arc::new(Mutex::new(input)))
    }

    fn lock(&self) -> MutexGuard<'_, Input> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn reader(&self, kind: Kind) -> Result<Box<dyn FormatReader>, Error> {
        kind.reader(ReadOnlySource::new(self.clone()))
    }
}

impl Read for Shared {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.lock().read(out)
    }
}

pub(super) struct Container {
    kind: Kind,
    /// `None` once damage could not be passed.
    reader: Option<Box<dyn FormatReader>>,
    /// `None` until a track has been chosen and announced.
    chosen: Option<Chosen>,
    mp4_tracks: Vec<mp4::SoundTrack>,
    /// The input and all that came before its first cluster, to start a new reader after damage.
    matroska: Option<(Shared, Vec<u8>)>,
}

#[derive(Clone, Copy)]
struct Chosen {
    id: u32,
    tick: f64,
    shift: f64,
}

impl Container {
    pub fn open(kind: Kind, mut input: Input) -> Result<Self, Fault> {
        let (mut mp4_tracks, mut matroska) = (Vec::new(), None);
        let reader = match kind {
            Kind::Mp4 => {
                let mut file = input.into_file()?;
                mp4_tracks = mp4::sound_tracks(&mut file)?;
                kind.reader(file)?
            }
            Kind::Caf => kind.reader(input.into_file()?)?,
            Kind::Matroska => {
                let header = matroska_header(&mut input)?;
                let input = Shared::new(input);
                matroska = header.map(|header| (input.clone(), header));
                input.reader(kind)?
            }
            Kind::Flac => {
                drop_flac_tags(&mut input)?;
                Shared::new(input).reader(kind)?
            }
            // Seeking finds the length, but fails on some cut files that can be read from front to back.
            Kind::Aiff | Kind::Ogg if input.is_whole_file() => {
                let file = input.into_file()?;
                match kind.reader(file.try_clone()?) {
                    Ok(reader) => reader,
                    Err(_) => Shared::new(Input::from_file(file)?).reader(kind)?,
                }
            }
            Kind::Aiff | Kind::Ogg => Shared::new(input).reader(kind)?,
        };
        Ok(Self { kind, reader: Some(reader), chosen: None, mp4_tracks, matroska })
    }

    /// The default audio track, or else the first, among those that can be decoded.
    fn choose_track(&self, reader: &dyn FormatReader) -> Result<(Chosen, Track), Fault> {
        let mut tracks: Vec<_> = reader.tracks().iter().collect();
        tracks.sort_by_key(|track| !track.flags.contains(TrackFlags::DEFAULT));
        let mut first_fault = None;
        for track in tracks {
            match self.describe(track, reader) {
                Ok(Some(found)) => return Ok(found),
                Ok(None) => {}
                Err(fault) => _ = first_fault.get_or_insert(fault),
            }
        }
        let has_unknown_track =
            self.kind != Kind::Mp4 && reader.tracks().iter().any(|track| track.codec_params.is_none());
        Err(first_fault.unwrap_or_else(|| match has_unknown_track {
            true => Fault::Unsupported("its audio codec, if it has an audio track,".into()),
            false => Fault::Invalid("it has no audio track".into()),
        }))
    }

    fn describe(
        &self,
        track: &formats::Track,
        reader: &dyn FormatReader,
    ) -> Result<Option<(Chosen, Track)>, Fault> {
        let mp4_track = self.mp4_tracks.iter().find(|sound| sound.id == track.id);
        let params = track.codec_params.as_ref().and_then(|params| params.audio());
        let Some(params) = params.filter(|params| params.codec != Default::default()) else {
            return mp4_track.map_or(Ok(None), |sound| Err(Fault::Unsupported(sound.codec_name.clone())));
        };
        Codec::new(params)?;
        let seconds_per_tick = |base: TimeBase| f64::from(base.numer.get()) / f64::from(base.denom.get());
        let tick = track.time_base.map_or(0.0, seconds_per_tick);
        let shift = mp4_track.map_or(0.0, |sound| sound.shift);
        let media = reader.media_info();
        let length = match (track.duration, media.duration.zip(media.time_base)) {
            (Some(ticks), _) if ticks.get() > 0 => Length::Declared(ticks.get() as f64 * tick + shift),
            // The picture may go on for longer than the sound.
            (_, Some((ticks, base))) => Length::Estimated(ticks.get() as f64 * seconds_per_tick(base)),
            _ => Length::Unknown,
        };
        let has_exact_times = !matches!(self.kind, Kind::Matroska | Kind::Mp4);
        Ok(Some((
            Chosen { id: track.id, tick, shift },
            Track { params: params.clone(), length, has_exact_times },
        )))
    }

    /// Starts a new Matroska reader at the next cluster. Other readers cannot go on, or do so by themselves.
    fn pass_damage(&mut self) -> Result<(), Fault> {
        let (Some(reader), Some((shared, header))) = (self.reader.take(), &self.matroska) else {
            return Ok(());
        };
        let mut stream = reader.into_inner();
        let read_ahead = stream.read_boxed_slice_exact(stream.unread_buffer_len())?;
        let mut input = shared.lock();
        input.push_front(&read_ahead);
        loop {
            match input.peek(CLUSTER_ID.len())? {
                [] => return Ok(()),
                CLUSTER_ID => break,
                _ => input.consume(1),
            }
        }
        input.push_front(header);
        drop(input);
        self.reader = shared.reader(self.kind).ok();
        Ok(())
    }
}

impl Demuxer for Container {
    fn next(&mut self) -> Result<Event, Fault> {
        for _ in 0..MAX_OTHER_PACKETS {
            let Some(chosen) = self.chosen else {
                let Some(reader) = &self.reader else { break };
                let (chosen, track) = self.choose_track(reader.as_ref())?;
                self.chosen = Some(chosen);
                return Ok(Event::Track(track));
            };
            let Some(reader) = &mut self.reader else { break };
            match reader.next_packet() {
                Ok(Some(packet)) if packet.track_id == chosen.id => {
                    let ticks = packet.pts.get() as f64 + packet.trim_start.get() as f64;
                    return Ok(Event::Packet(packet, ticks * chosen.tick + chosen.shift));
                }
                Ok(Some(_)) => {}
                Ok(None) => return Ok(Event::End),
                Err(Error::ResetRequired) => self.chosen = None,
                Err(Error::IoError(error)) if error.kind() == ErrorKind::UnexpectedEof => break,
                Err(Error::IoError(error)) => return Err(Fault::Io(error)),
                Err(_) => return self.pass_damage().map(|()| Event::Damage),
            }
        }
        Ok(Event::Cut)
    }
}

fn matroska_header(input: &mut Input) -> io::Result<Option<Vec<u8>>> {
    let mut size = 1 << 12;
    while size <= MAX_MATROSKA_HEADER {
        let bytes = input.peek(size)?;
        // The seek index mentions the same id, after these three bytes.
        let is_cluster = |window: &[u8]| window.ends_with(CLUSTER_ID) && !window.starts_with(b"\x53\xab\x84");
        if let Some(at) = bytes.windows(7).position(is_cluster) {
            return Ok(Some(bytes[..at + 3].to_vec()));
        }
        size *= 4;
    }
    Ok(None)
}

/// Keeps only the stream's description, so that a large or malformed tag or picture is never parsed.
fn drop_flac_tags(input: &mut Input) -> Result<(), Fault> {
    const LAST_BLOCK: u8 = 0x80;
    let mut head = input.next_bytes(42)?;
    let mut flags = *head.get(4).ok_or_else(Fault::cut_header)?;
    while flags & LAST_BLOCK == 0 {
        let block = input.next_bytes(4)?;
        input.skip(big_endian(&block, 1, 3).ok_or_else(Fault::cut_header)?)?;
        flags = block[0];
    }
    head[4] |= LAST_BLOCK;
    input.push_front(&head);
    Ok(())
}
