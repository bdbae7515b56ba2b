//! Seeded transcripts of awkward text.

use std::process::Command;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use unicode_segmentation::UnicodeSegmentation;

use super::*;

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    " the", " naïve", " Donaudampfschifffahrt", "今日は", "。", "ที่", "e\u{301}", "\u{301}", "👩‍🔬", " שלום", " 42", " ",
    "-->", "--", ">", "<", "<i>", "</u>", "< b >", "&", "&amp;", "{\\an8}", "{y:i}", "\\N", "\\", "\"", "=", "\t", "\r", "\n\n",
    "\r\n", "\0", "\u{a0}", "\u{2028}", " NOTE", " WEBVTT", "\n\n7\n00:00:01,000 --> 00:00:02,000\n",
];

pub fn random_case(seed: u64, segments: usize) -> (CueOptions, Vec<Segment>) {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut options = limits(rng.random_range(0..30), rng.random_range(0..3), rng.random_range(0..4));
    options.highlight_words = seed % 4 == 3;
    // Half of the cases cross 100 hours.
    let mut clock = if seed.is_multiple_of(2) { 0.0 } else { 359_990.0 };
    let segment = |_| {
        let mut words = Vec::new();
        for _ in 0..rng.random_range(1..12) {
            let start = clock + [0.0, 0.0, 0.2, 4.0].choose(&mut rng).unwrap();
            clock = start + rng.random_range(0.1..1.0);
            words.push((*FRAGMENTS.choose(&mut rng).unwrap(), start, clock));
        }
        let mut segment = timed(&words);
        segment.words.take_if(|_| rng.random_bool(0.4));
        segment
    };
    (options, (0..segments).map(segment).collect())
}

/// What a player shows.
pub fn shown(format: Format, text: &str) -> String {
    let text = text.replace("<u>", "").replace("</u>", "").replace('\u{2060}', "");
    match format {
        Format::Vtt => text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"),
        _ => text,
    }
}

pub fn visible(text: &str) -> String {
    text.replace(|character: char| character.is_whitespace() || character.is_control(), "")
}

#[test]
fn cues_keep_the_text_the_limits_and_the_order() {
    for (seed, format) in (0..1000).flat_map(|seed| [(seed, Format::Srt), (seed, Format::Vtt)]) {
        let (options, segments) = random_case(seed, 1);
        let cues = read_cues(format, &file(format, &options, &segments));
        let within = |count, limit: Option<usize>| limit == Some(0) || Some(count) <= limit;
        let mut clock = (segments[0].start * 1000.0) as u64;
        let mut whole = String::new();
        for (start, end, text) in cues {
            assert!(
                clock <= start && start < end && end as f64 <= segments[0].end * 1000.0 + 1.0,
                "seed {seed}"
            );
            clock = end;
            let text = shown(format, &text);
            assert!(within(text.split('\n').count(), options.max_line_count), "seed {seed}");
            for line in text.split('\n') {
                assert!(
                    !line.is_empty() && line == line.trim() && !line.contains(char::is_control),
                    "seed {seed}"
                );
                assert!(within(line.graphemes(true).count(), options.max_line_width), "seed {seed}");
                assert!(
                    segments[0].words.is_some()
                        || within(line.split(' ').count(), options.max_words_per_line)
                );
            }
            whole += &text;
        }
        // SubRip shortens arrows, and highlighting repeats cues.
        let comparable =
            |text: &str| visible(text).replace(if format == Format::Srt { "-" } else { " " }, "");
        assert!(
            options.highlight_words || comparable(&whole) == comparable(&segments[0].text),
            "seed {seed}"
        );
    }
}

#[test]
fn a_segment_is_one_line_of_text_and_one_row_of_the_table() {
    let (options, mut segments) = random_case(0, 500);
    let (text, table) = (file(Format::Txt, &options, &segments), file(Format::Tsv, &options, &segments));
    segments.retain(|segment| !visible(&segment.text).is_empty());
    assert_eq!((text.lines().count(), table.lines().count()), (segments.len(), segments.len() + 1));
    for ((segment, line), row) in segments.iter().zip(text.lines()).zip(table.lines().skip(1)) {
        assert_eq!(visible(line), visible(&segment.text));
        let [_, _, cell] = row.split('\t').collect::<Vec<_>>()[..] else { panic!("{row:?}") };
        let quoted = cell.strip_prefix('"').map(|rest| rest.strip_suffix('"').unwrap().replace("\"\"", "\""));
        let cell = quoted.unwrap_or(cell.into());
        assert!(!cell.starts_with(['=', '+', '-', '@']) && cell.trim_start_matches('\'') == line, "{row:?}");
    }
}

#[test]
fn streaming_gives_the_same_bytes() {
    for (seed, &format) in (0..40).zip(Format::ALL.iter().cycle()) {
        let (options, segments) = random_case(seed, 5);
        let (expected, mut bytes) = (file(format, &options, &segments), Vec::new());
        let mut writer = Writer::new(&mut bytes, format, &options);
        segments.iter().for_each(|segment| writer.segment(segment).unwrap());
        writer.finish(&Transcript { segments, ..Default::default() }).unwrap();
        assert_eq!(bytes, expected.as_bytes());
    }
}

/// The cues of a file as ffmpeg decodes them.
fn decode_with_ffmpeg(format: Format, file: &str) -> Vec<ReadCue> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cues").with_extension(format.extension());
    std::fs::write(&path, file).unwrap();
    let mut ffmpeg = Command::new("ffmpeg");
    let output =
        ffmpeg.args(["-nostdin", "-v", "warning", "-i"]).arg(path).args(["-c:s", "text", "-f", "srt", "-"]);
    let output = output.output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    // A decoded arrow is text, which the strict reader would refuse.
    let decoded = String::from_utf8(output.stdout).unwrap().replace('\r', "");
    let mut cues = Vec::new();
    for block in decoded.split_terminator("\n\n") {
        let [_, times, text] = block.splitn(3, '\n').collect::<Vec<_>>()[..] else { panic!("{block:?}") };
        let (start, end, _) = read_cues(Format::Srt, &format!("1\n{times}\n")).remove(0);
        // ffmpeg escapes the braces of WebVTT for its renderer.
        cues.push((start, end, text.replace("\\{", "{").replace("\\}", "}").replace('\u{2060}', "")));
    }
    cues
}

#[test]
#[ignore = "needs ffmpeg"]
fn ffmpeg_reads_back_the_same_cues() {
    for (seed, format) in (0..12).flat_map(|seed| [(seed, Format::Srt), (seed, Format::Vtt)]) {
        let (options, mut segments) = random_case(seed, 60);
        // A last line that looks like the number of a further cue.
        segments.push(plain(400_000.0, 400_001.0, " 42"));
        let file = file(format, &options, &segments);
        let (written, decoded) = (read_cues(format, &file), decode_with_ffmpeg(format, &file));
        for ((start, end, text), decoded) in written.iter().zip(&decoded) {
            assert_eq!(&(*start, *end, shown(format, text)), decoded, "{format}, seed {seed}");
        }
        assert_eq!(written.len(), decoded.len(), "{format}, seed {seed}");
    }
}
