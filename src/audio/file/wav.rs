//! WAV, RF64 and BW64, whose sizes are often missing or wrong: recorders crash, and pipes cannot go back.

use symphonia::core::audio::Channels;
use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::*;
use symphonia::core::packet::Packet;

use super::input::little_endian;
use super::{Demuxer, Event, Fault, Input, Length, Track, mpeg};
use crate::audio::check_limits;

const PACKET_BYTES: u64 = 1 << 15;
const EXTENSIBLE: u64 = 0xfffe;
/// What ffmpeg, sox, arecord and others write as the size before they know it.
const PLACEHOLDER_SIZES: [std::ops::RangeInclusive<u64>; 3] =
    [0x7ffe_0000..=0x8000_0000, 0xffff_ff00..=0xffff_ffff, 1 << 62..=u64::MAX];

pub(super) fn open(mut input: Input) -> Result<Box<dyn Demuxer>, Fault> {
    let (format, size) = read_header(&mut input)?;
    if matches!(little_endian(&format, 0, 2), Some(0x50 | 0x55)) {
        return Ok(Box::new(mpeg::Frames::new(input)));
    }
    Ok(Box::new(Wav { data: Data::new(&format, size, &input)?, input }))
}

struct Wav {
    input: Input,
    data: Data,
}

/// A data chunk, which is a run of blocks. A block of PCM is one frame.
struct Data {
    /// Taken when it is announced.
    track: Option<Track>,
    block_bytes: u64,
    frames_per_block: u64,
    block_seconds: f64,
    size: Option<u64>,
    bytes_read: u64,
}

impl Demuxer for Wav {
    fn next(&mut self) -> Result<Event, Fault> {
        if self.data.size == Some(self.data.bytes_read) && self.data.track.is_none() && !self.find_more()? {
            return Ok(Event::End);
        }
        let data = &mut self.data;
        if let Some(track) = data.track.take() {
            return Ok(Event::Track(track));
        }
        let left = data.size.map_or(u64::MAX, |size| size - data.bytes_read);
        let bytes =
            self.input.next_bytes(left.min(PACKET_BYTES.next_multiple_of(data.block_bytes)) as usize)?;
        if bytes.is_empty() {
            return Ok(if data.size.is_some() && left > 0 { Event::Cut } else { Event::End });
        }
        let time = (data.bytes_read / data.block_bytes) as f64 * data.block_seconds;
        data.bytes_read += bytes.len() as u64;
        let blocks = bytes.len() as u64 / data.block_bytes;
        let frames = blocks * data.frames_per_block;
        Ok(Event::Packet(Packet::new(0, 0.into(), frames.into(), bytes), time))
    }
}

impl Wav {
    /// Looks past the declared end for samples that the header does not count, or for a second WAV file.
    fn find_more(&mut self) -> Result<bool, Fault> {
        let mut size = self.data.bytes_read;
        for is_next_to_samples in std::iter::once(true).chain(std::iter::repeat(false)) {
            let remaining = self.input.remaining().unwrap_or(1 << 26);
            let bytes = self.input.peek(1024)?;
            let padding = usize::from(size % 2 == 1 && bytes.first() == Some(&0));
            let next = &bytes[padding..];
            if next.starts_with(b"RIFF") && next.get(8..12) == Some(b"WAVE") {
                self.input.skip(padding as u64)?;
                let (format, size) = read_header(&mut self.input)?;
                self.data = Data::new(&format, size, &self.input)?;
                return Ok(true);
            }
            let is_named =
                next.iter().take(4).all(|&byte| byte.is_ascii_alphanumeric() || b" _".contains(&byte));
            match little_endian(next, 4, 4) {
                Some(next_size) if is_named && next_size < remaining => size = next_size,
                _ if !is_next_to_samples || bytes.len() < 1024 => break,
                _ if [&b"ID3"[..], b"id3 ", b"LIST", b"APET"].iter().any(|tag| next.starts_with(tag)) => {
                    break;
                }
                _ => {
                    self.data.size = None;
                    return Ok(true);
                }
            }
            self.input.skip(padding as u64 + 8 + size)?;
        }
        Ok(false)
    }
}

/// Reads up to the samples, and gives the format chunk and their size if it is known.
fn read_header(input: &mut Input) -> Result<(Vec<u8>, Option<u64>), Fault> {
    input.skip(12)?;
    let (mut format, mut long_size) = (None, None);
    loop {
        let header = input.next_bytes(8)?;
        let size = little_endian(&header, 4, 4).ok_or_else(Fault::cut_header)?;
        let body = input.peek(size.min(64) as usize)?;
        match &header[..4] {
            b"fmt " => format = Some(body.to_vec()),
            b"ds64" => long_size = little_endian(body, 8, 8),
            b"data" => {
                let format =
                    format.ok_or_else(|| Fault::Invalid("its WAV header has no format chunk".into()))?;
                let size = long_size.filter(|_| size == u64::from(u32::MAX)).unwrap_or(size);
                return Ok((
                    format,
                    Some(size).filter(|size| !PLACEHOLDER_SIZES.iter().any(|sizes| sizes.contains(size))),
                ));
            }
            _ => {}
        }
        input.skip(size)?;
        // Some writers leave out the byte that pads an odd size.
        if size % 2 == 1 && !input.peek(1)?.first().is_some_and(u8::is_ascii_alphabetic) {
            input.skip(1)?;
        }
    }
}

impl Data {
    fn new(format: &[u8], size: Option<u64>, input: &Input) -> Result<Self, Fault> {
        let damaged = || Fault::Invalid("its WAV header is damaged".into());
        let field = |at, width| little_endian(format, at, width).ok_or_else(damaged);
        let tag = if field(0, 2)? == EXTENSIBLE { field(24, 2)? } else { field(0, 2)? };
        let (channels, rate, alignment, bits) =
            (field(2, 2)?, field(4, 4)? as u32, field(12, 2)?, field(14, 2)?);
        check_limits(rate, channels as usize)?;
        // 20 or 24 bits may sit at the top of a wider sample, which only the alignment shows.
        let width = if bits > 16 && alignment == 4 * channels { 4 } else { bits.div_ceil(8) };
        let pcm = |codec| (codec, width * channels, 1);
        let adpcm = |codec, header_bytes: u64, header_frames: u64| {
            let nibbles = 2 * (alignment / channels).checked_sub(header_bytes).ok_or_else(damaged)?;
            Ok::<_, Fault>((codec, alignment, nibbles + header_frames))
        };
        let (codec, block_bytes, frames_per_block) = match (tag, width) {
            (1, 1) => pcm(CODEC_ID_PCM_U8),
            (1, 2) => pcm(CODEC_ID_PCM_S16LE),
            (1, 3) => pcm(CODEC_ID_PCM_S24LE),
            (1, 4) => pcm(CODEC_ID_PCM_S32LE),
            (3, 4) => pcm(CODEC_ID_PCM_F32LE),
            (3, 8) => pcm(CODEC_ID_PCM_F64LE),
            (6, 1) => pcm(CODEC_ID_PCM_ALAW),
            (7, 1) => pcm(CODEC_ID_PCM_MULAW),
            (2, _) if bits == 4 => adpcm(CODEC_ID_ADPCM_MS, 7, 2)?,
            (0x11, _) if bits == 4 => adpcm(CODEC_ID_ADPCM_IMA_WAV, 4, 1)?,
            _ => return Err(Fault::Unsupported(format!("{} in WAV", codec_name(tag, bits)))),
        };
        let mut params = AudioCodecParameters::new();
        params
            .for_codec(codec)
            .with_sample_rate(rate)
            .with_channels(Channels::Discrete(channels as u16))
            .with_frames_per_block(frames_per_block)
            .with_max_frames_per_packet(PACKET_BYTES.div_ceil(block_bytes) * frames_per_block);
        let block_seconds = frames_per_block as f64 / f64::from(rate);
        let seconds = |bytes: u64| (bytes / block_bytes) as f64 * block_seconds;
        let length = match (size, input.remaining()) {
            (Some(size @ 1..), _) => Length::Declared(seconds(size)),
            (_, Some(remaining)) => Length::Estimated(seconds(remaining)),
            _ => Length::Unknown,
        };
        let track = Some(Track { params, length, has_exact_times: true });
        Ok(Self { track, block_bytes, frames_per_block, block_seconds, size, bytes_read: 0 })
    }
}

fn codec_name(tag: u64, bits: u64) -> String {
    match tag {
        1 | 3 => return format!("{bits}-bit PCM"),
        2 | 0x11 => return format!("{bits}-bit ADPCM"),
        0x14 | 0x42 => "G.723.1",
        0x20 => "Yamaha ADPCM",
        0x22 => "TrueSpeech",
        0x31 | 0x32 => "GSM",
        0x40 | 0x45 | 0x64 => "G.726",
        0x57 | 0x58 => "AMR",
        0x65 | 0x28f => "G.722",
        0xff | 0x1600..=0x1610 => "AAC",
        0x160..=0x163 => "WMA",
        0x92 | 0x2000 => "AC-3",
        0x2001 => "DTS",
        _ => return format!("codec {tag:#06x}"),
    }
    .into()
}
