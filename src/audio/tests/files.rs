//! Whole files, in the forms that users bring.

use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::{Decoded, correlation, decode};
use crate::audio::{Audio, AudioError, SAMPLE_RATE};

/// Each holds the first three seconds of the sample, after this much encoder delay that it does not declare.
pub const FIXTURES: [(&str, usize); 12] = [
    ("aac.m4a", 0),
    ("adts.aac", 1024),
    ("alac.m4a", 0),
    ("fragments.mp4", 1024),
    ("ima.aifc", 0),
    ("ima.wav", 0),
    ("mp3.mp3", 0),
    ("opus.caf", 104),
    ("opus.ogg", 0),
    ("opus.webm", 0),
    ("vorbis.mka", 0),
    ("vorbis.ogg", 0),
];

pub static HELLO: LazyLock<Vec<f32>> = LazyLock::new(|| decode(hello_path().into()).unwrap().samples);

pub fn hello_path() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("samples/hello.flac")
}

pub fn fixture_path(name: &str) -> PathBuf {
    match name {
        "hello.flac" => hello_path(),
        _ => Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/audio").join(name),
    }
}

pub fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(fixture_path(name)).unwrap()
}

pub fn piped(bytes: &[u8]) -> Result<Decoded, AudioError> {
    decode(Audio::reader("input", Cursor::new(bytes.to_vec())))
}

/// The samples of an input that must give no warning.
fn cleanly_piped(bytes: &[u8]) -> Vec<f32> {
    let decoded = piped(bytes).unwrap();
    assert_eq!(decoded.warnings, [""; 0]);
    decoded.samples
}

/// The sample's first `frames`, as 16-bit PCM.
pub fn pcm(frames: usize) -> Vec<u8> {
    HELLO[..frames].iter().flat_map(|sample| ((sample * 32768.0) as i16).to_le_bytes()).collect()
}

fn chunk(id: &[u8; 4], body: &[u8]) -> Vec<u8> {
    [id, &(body.len() as u32).to_le_bytes(), body, &[0][..body.len() % 2]].concat()
}

fn format_chunk(tag: u16, channels: u16, rate: u32, bits: u16) -> Vec<u8> {
    let alignment = channels.wrapping_mul(bits / 8);
    let fields = [tag, channels, rate as u16, (rate >> 16) as u16, 0, 0, alignment, bits];
    chunk(b"fmt ", &fields.map(u16::to_le_bytes).concat())
}

fn wav(format: &[u8], data_size: u32, rest: &[u8]) -> Vec<u8> {
    [b"RIFF\0\0\0\0WAVE", format, b"data", &data_size.to_le_bytes(), rest].concat()
}

pub fn plain_wav(data: &[u8]) -> Vec<u8> {
    wav(&format_chunk(1, 1, 16_000, 16), data.len() as u32, data)
}

/// Gives a few bytes at a time between interruptions, as a slow pipe may.
struct Trickle(Cursor<Vec<u8>>, usize);

impl Read for Trickle {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.1 += 1;
        match self.1 % 7 {
            0 => Err(io::ErrorKind::Interrupted.into()),
            count => self.0.by_ref().take(count.pow(3) as u64).read(out),
        }
    }
}

#[test]
fn each_codec_gives_the_sample_on_time_from_a_file_or_a_pipe() {
    for (name, delay) in FIXTURES {
        let decoded = decode(fixture_path(name).into()).unwrap();
        let fit = |shift: usize| correlation(&decoded.samples[delay + shift..], &HELLO[2..]);
        assert!(fit(2) > 0.9 && fit(2) > fit(0).max(fit(4)), "{name}: {:?}", [0, 2, 4].map(fit));
        let padding = if name.ends_with(".ogg") || name.ends_with(".mp3") { 0 } else { SAMPLE_RATE / 4 };
        assert!(
            (48_000..=48_000 + padding).contains(&(decoded.samples.len() - delay)),
            "{name}: {}",
            decoded.samples.len()
        );
        assert_eq!(decoded.warnings, [""; 0]);
        assert!(
            decode(Audio::reader(name, Trickle(Cursor::new(fixture(name)), 0))).unwrap() == decoded,
            "{name}"
        );
    }
}

#[test]
fn a_file_hints_at_its_length() {
    for (name, _) in FIXTURES {
        let hint = Audio::file(fixture_path(name))
            .open(crate::audio::Pace::Recorded, &crate::Cancel::default())
            .unwrap()
            .duration_hint();
        let is_live = ["fragments.mp4", "opus.webm"].contains(&name);
        assert!(hint.map_or(is_live, |seconds| (seconds - 3.0).abs() < 0.2), "{name}: {hint:?}");
    }
}

#[test]
fn sixteen_bit_samples_are_exact() {
    let every_value: Vec<u8> = (i16::MIN..=i16::MAX).flat_map(i16::to_le_bytes).collect();
    let expected: Vec<f32> = (i16::MIN..=i16::MAX).map(|value| f32::from(value) / 32768.0).collect();
    assert!(cleanly_piped(&plain_wav(&every_value)) == expected);

    use symphonia::core::{checksum::Md5, io::Monitor};
    let mut digest = Md5::default();
    digest.process_buf_bytes(&pcm(HELLO.len()));
    assert_eq!(digest.md5(), fixture("hello.flac")[26..42], "a FLAC header has the digest of its samples");
    assert!(HELLO.iter().all(|sample| (sample * 32768.0).fract() == 0.0));
}

#[test]
fn a_wav_gives_its_samples_whatever_its_header_says_of_their_size() {
    let (data, format) = (pcm(20_000), format_chunk(1, 1, 16_000, 16));
    let tagged = [data.clone(), chunk(b"LIST", &[b'x'; 2001]), chunk(b"id3 ", &[7; 3000])].concat();
    let long_sizes = chunk(b"ds64", &[0, 40_000, 20_000].map(u64::to_le_bytes).concat());
    let extension = b"\x16\0\x10\0\x04\0\0\0\x01\0\0\0\0\0\x10\0\x80\0\0\xaa\0\x38\x9b\x71";
    let extensible = chunk(b"fmt ", &[&format_chunk(0xfffe, 1, 16_000, 16)[8..], extension].concat());
    let mut forms =
        [0, 1000, 0x7fff_f000, 0x8000_0000, u32::MAX].map(|size| wav(&format, size, &data)).to_vec();
    forms.extend([
        wav(&extensible, 40_000, &tagged),
        wav(&[&chunk(b"bext", &[1; 601])[..], &format].concat(), 40_000, &data),
        wav(&[&format, &chunk(b"note", b"odd")[..11]].concat(), 40_000, &data),
        [plain_wav(&data[..10_000]), chunk(b"LIST", b"INFO"), plain_wav(&data[10_000..])].concat(),
    ]);
    forms.extend(
        [b"RF64", b"BW64"]
            .map(|id| [id, &wav(&[&long_sizes[..], &format].concat(), u32::MAX, &tagged)[4..]].concat()),
    );
    for (index, form) in forms.iter().enumerate() {
        assert!(cleanly_piped(form) == HELLO[..20_000], "form {index}");
    }
    assert_eq!(cleanly_piped(&wav(&format, 0, &chunk(b"LIST", &[b'x'; 2000]))), [0.0_f32; 0]);
}

#[test]
fn an_aiff_may_be_described_after_its_samples() {
    let bytes = fixture("ima.aifc");
    let sound = bytes.windows(4).position(|id| id == b"SSND").unwrap();
    assert!(
        cleanly_piped(&[&bytes[..12], &bytes[sound..], &bytes[12..sound]].concat()) == cleanly_piped(&bytes)
    );
}

#[test]
fn tags_and_padding_around_a_file_change_nothing() {
    // Two mebibytes of cover art, which here looks like other audio.
    let art = fixture("adts.aac").into_iter().cycle().take(2 << 20);
    let id3v2: Vec<u8> = b"ID3\x03\0\0\x01\0\0\0".iter().copied().chain(art).chain([0; 300]).collect();
    let id3v1 = [&b"TAG"[..], &[b' '; 125]].concat();
    for name in ["hello.flac", "mp3.mp3", "adts.aac", "ima.wav", "opus.ogg", "vorbis.mka", "aac.m4a"] {
        let bytes = fixture(name);
        assert!(cleanly_piped(&[&id3v2[..], &bytes, &id3v1].concat()) == cleanly_piped(&bytes), "{name}");
    }
}

#[test]
fn joined_files_are_read_through_a_change_of_rate_channels_or_codec() {
    for names in [
        ["vorbis.ogg", "opus.ogg", "opus.ogg"],
        ["mp3.mp3", "mp3.mp3", "adts.aac"],
        ["opus.webm", "vorbis.mka", "opus.webm"],
    ] {
        let joined = cleanly_piped(&names.map(fixture).concat());
        let parts = names.map(|name| cleanly_piped(&fixture(name))).concat();
        assert!(joined.len().abs_diff(parts.len()) <= 1, "{names:?}: {} for {}", joined.len(), parts.len());
        assert!(correlation(&joined[..48_000], &parts) > 0.999);
        assert!(
            correlation(&joined[joined.len() - 40_000..], &parts[parts.len() - 40_000..]) > 0.999,
            "{names:?}"
        );
    }
}

#[test]
fn what_cannot_be_read_is_refused_with_its_cause() {
    let header = |tag, channels, rate| wav(&format_chunk(tag, channels, rate, 16), 4000, &[0; 4000]);
    for (bytes, cause) in [
        (vec![], "it is empty"),
        (b"\n<!doctype html>".to_vec(), "web page"),
        (b"version https://git-lfs".to_vec(), "it is text"),
        (vec![0; 5000], "only zeros"),
        (pcm(100_000), "not audio in any format"),
        (b"%PDF-1.7".to_vec(), "PDF"),
        (plain_wav(&[])[..30].to_vec(), "ends in its header"),
        (plain_wav(&pcm(100))[..44].to_vec(), "ends early"),
        (fixture("alac.m4a")[..9000].to_vec(), "index is missing"),
        (header(1, 65_535, 16_000), "65535 channels, outside 1 to 64"),
        (header(1, 0, 16_000), "0 channels"),
        (header(1, 1, u32::MAX), "4294967295 Hz, outside 1000 to 768000 Hz"),
        (header(0x161, 1, 16_000), "WMA in WAV is not supported"),
        (
            b"#!AMR\n\x3c".to_vec(),
            "AMR is not supported; to pipe it through ffmpeg: ffmpeg -v error -i FILE -f wav -",
        ),
    ] {
        let message = piped(&bytes).map(drop).unwrap_err().to_string();
        assert!(message.starts_with("input: ") && message.contains(cause), "{message}");
    }
}

#[test]
fn a_path_is_named_in_its_error() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("it's a call.amr");
    assert!(
        matches!(decode((&path).into()), Err(AudioError::Io { error, .. }) if error.kind() == io::ErrorKind::NotFound)
    );
    std::fs::write(&path, "#!AMR\n").unwrap();
    assert!(
        decode(path.into()).unwrap_err().to_string().ends_with(r"it'\''s a call.amr' -f wav - | rushlight -")
    );
    let message = decode(folder.path().into()).unwrap_err().to_string();
    assert_eq!(message, format!("{}: it is a folder; name the files in it", folder.path().display()));
}

#[test]
#[cfg(unix)]
fn a_named_pipe_may_hold_an_m4a_with_its_index_last() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    let audio = Audio::file(&path);
    let writer = std::thread::spawn(move || std::fs::write(path, fixture("alac.m4a")));
    assert!(decode(audio).unwrap() == decode(fixture_path("alac.m4a").into()).unwrap());
    writer.join().unwrap().unwrap();
}

#[test]
fn an_endless_pipe_is_read_as_it_comes() {
    let header = wav(&format_chunk(1, 2, 44_100, 16), u32::MAX, &[]);
    let mut stream = Audio::reader("endless", Cursor::new(header).chain(io::repeat(1)))
        .open(crate::audio::Pace::Recorded, &crate::Cancel::default())
        .unwrap();
    assert!((0..20).all(|_| stream.next_chunk().unwrap().unwrap().len() < 2 * SAMPLE_RATE));
}

#[test]
fn a_failed_read_is_an_error_and_not_an_end() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::ConnectionReset.into())
        }
    }
    for name in ["hello.flac", "mp3.mp3", "opus.ogg", "opus.webm", "ima.wav", "aac.m4a"] {
        let audio = Audio::reader(name, Cursor::new(fixture(name)).take(8000).chain(Broken));
        assert!(matches!(decode(audio), Err(AudioError::Io { .. })), "{name}");
    }
}

#[test]
fn a_bounded_file_is_whole_within_its_limit_and_refused_unread_past_it() {
    let bounded = |bytes: &[u8], seconds: f64| {
        let mut file = tempfile::tempfile().unwrap();
        io::Write::write_all(&mut file, bytes).unwrap();
        Audio::bounded("input", file, std::time::Duration::from_secs_f64(seconds))
    };
    let overstated = wav(&format_chunk(1, 1, 16_000, 16), 0x7fff_f000, &[1; 96_000]);
    for bytes in FIXTURES.map(|it| fixture(it.0)).iter().chain([&overstated]) {
        assert_eq!(decode(bounded(bytes, 3.5)).unwrap().samples, piped(bytes).unwrap().samples);
        let opened = bounded(bytes, 2.5).open(crate::audio::Pace::Recorded, &crate::Cancel::default());
        assert!(matches!(opened, Err(AudioError::TooLong { limit: 2.5, .. })));
    }
    assert!(decode(bounded(&overstated, 3.0)).is_ok());
    let joined = fixture("opus.ogg").repeat(3);
    assert!(matches!(decode(bounded(&joined, 5.0)), Err(AudioError::TooLong { .. })));
}

#[test]
fn he_aac_gives_its_core_however_it_is_signalled() {
    let plain = fixture("aac.m4a");
    let config = plain.windows(5).position(|bytes| bytes == b"\x14\x08\x56\xe5\0").unwrap();
    for signalled in [b"\x2c\x0a\x88\0\0", b"\xec\x0a\x88\0\0", b"\x14\x08\x56\xe5\xa8"] {
        assert_eq!(
            cleanly_piped(&[&plain[..config], signalled, &plain[config + 5..]].concat()),
            cleanly_piped(&plain)
        );
    }
}
