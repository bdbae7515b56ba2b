//! Decodes a recording into passages while the model works on earlier ones.

use std::ops::Range;
use std::sync::Arc;
use std::thread::Thread;

use flume::Sender;

use super::inputs::Inputs;
use crate::audio::{AudioStream, Pace, Voices};
use crate::speech::{Segmenter, SpeechChunk};
use crate::time::{SAMPLE_RATE, Samples, Seconds, Span, Unit};
use crate::transcribe::{Channels, Input, Passage, Settings, Summary};
use crate::whisper::mel::{MelFilters, MelWriter};
use crate::{Audio, Cancel, Error, Options};

/// The CPU threads of the model that one reader keeps busy, and the most readers of a job.
const THREADS_PER_READER: usize = 4;
const MOST_READERS: usize = 8;
/// While no speech comes, progress is reported after this much.
const QUIET_REPORT: Samples = Samples(30 * SAMPLE_RATE);
/// A shorter gap between passages is a pause, and is not listed as dropped.
const SHORTEST_LISTED: Samples = Samples(SAMPLE_RATE);

/// The threads end soon after `stop` is set and the inputs are dropped.
pub(super) fn spawn(
    settings: &Settings,
    audio: Vec<Audio>,
    stop: Cancel,
    (engine, threads): (Thread, usize),
) -> Result<Inputs<Audio, Input>, Error> {
    let (filters, Options { detect_speech, clip_timestamps, per_channel, .. }) =
        (Arc::clone(&settings.model.mel), &settings.options);
    let (detects_speech, clip_times, per_channel) = (*detect_speech, clip_timestamps.clone(), *per_channel);
    let read = move |audio, sender| {
        let reader = Reader {
            filters: &filters,
            detects_speech,
            clip_times: &clip_times,
            stop: &stop,
            sender,
            engine: &engine,
        };
        // It fails only if nobody is listening.
        let _ = if per_channel {
            reader.send_channels(audio)
        } else {
            reader.send(Input::Closed(reader.read(audio)))
        };
    };
    let is_on_cpu = settings.model.backend.device().is_cpu();
    let readers = if is_on_cpu { threads.div_ceil(THREADS_PER_READER) } else { threads };
    Inputs::spawn(audio, readers.min(MOST_READERS), read)
}

/// It holds no model, since a read that never returns would keep that in memory.
struct Reader<'a> {
    filters: &'a MelFilters,
    detects_speech: bool,
    clip_times: &'a [Seconds],
    stop: &'a Cancel,
    sender: Sender<Input>,
    engine: &'a Thread,
}

impl Reader<'_> {
    fn send(&self, input: Input) -> Result<(), Error> {
        self.sender.send(input).map_err(|_| Error::Cancelled)?;
        self.engine.unpark();
        Ok(())
    }

    fn next_chunk(&self, stream: &mut AudioStream) -> Result<Option<Vec<f32>>, Error> {
        if self.stop.is_cancelled() { Err(Error::Cancelled) } else { Ok(stream.next_chunk()?) }
    }

    fn send_channels(&self, audio: Audio) -> Result<(), Error> {
        match audio.voices(self.stop) {
            Ok(Voices { each, warnings }) => {
                self.send(Input::Channels(Channels {
                    indices: each.iter().map(|it| it.0).collect(),
                    warnings,
                }))?;
                each.into_iter().try_for_each(|(_, audio)| self.send(Input::Closed(self.read(audio))))
            }
            Err(error) => {
                let only = Input::Channels(Channels { indices: vec![0], warnings: Vec::new() });
                [only, Input::Opened { length: None }, Input::Closed(Err(error.into()))]
                    .into_iter()
                    .try_for_each(|it| self.send(it))
            }
        }
    }

    fn read(&self, audio: Audio) -> Result<Summary, Error> {
        if self.stop.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let (name, stream) = (audio.name(), audio.open(Pace::Recorded, self.stop));
        self.send(Input::Opened { length: stream.as_ref().ok().and_then(AudioStream::duration_hint) })?;
        let (mut stream, mut speech) = (stream?, Vec::new());
        let (length, skipped) = if self.detects_speech {
            let length = self.send_speech(&mut stream, &mut speech)?;
            (length, gaps(self.clips().map(|clip: Range<Samples>| clip.start..clip.end.min(length)), &speech))
        } else {
            (self.send_whole(&mut stream)?, Vec::new())
        };
        Ok(Summary {
            name,
            duration: length.seconds(),
            warnings: stream.take_warnings(),
            notes: stream.notes,
            skipped,
        })
    }

    /// The parts to transcribe.
    fn clips<U: Unit>(&self) -> impl Iterator<Item = Range<U>> {
        let times = if self.clip_times.is_empty() { &[0.0][..] } else { self.clip_times };
        times
            .chunks(2)
            .map(|pair| U::nearest(pair[0])..U::nearest(pair.get(1).copied().unwrap_or(Seconds::MAX)))
    }

    /// Sends the recording as one passage, and returns its length.
    fn send_whole(&self, stream: &mut AudioStream) -> Result<Samples, Error> {
        let (mut mel, mut length) = (MelWriter::new(self.filters), Samples(0));
        while let Some(samples) = self.next_chunk(stream)? {
            mel.push(&samples).map_err(Error::spool)?;
            length.0 += samples.len();
        }
        self.send(Input::Passage(Passage::whole(mel.finish().map_err(Error::spool)?, self.clips())))?;
        Ok(length)
    }

    /// Sends each chunk of speech as a passage and notes its span in `sent`. Returns the recording's length.
    fn send_speech(
        &self,
        stream: &mut AudioStream,
        sent: &mut Vec<Range<Samples>>,
    ) -> Result<Samples, Error> {
        let mut clips = self.clips().map(|clip| (Segmenter::starting_at(clip.start), clip));
        let (mut current, mut length, mut reported) = (clips.next(), Samples(0), Samples(0));
        while let Some(samples) = self.next_chunk(stream)? {
            let read = length..length + Samples(samples.len());
            length = read.end;
            while let Some((segmenter, clip)) = &mut current {
                let inside = |time: Samples| (time.clamp(read.start, read.end) - read.start).0;
                let is_over = clip.end <= read.end;
                self.send_chunks(
                    segmenter.push(&samples[inside(clip.start)..inside(clip.end)], is_over),
                    sent,
                )?;
                if !is_over {
                    break;
                }
                current = clips.next();
            }
            let settled = current.as_ref().map_or(length, |(segmenter, _)| segmenter.settled().min(length));
            if settled >= reported + QUIET_REPORT {
                self.send(Input::Quiet(settled.seconds()))?;
                reported = settled;
            }
        }
        if let Some((mut segmenter, _)) = current {
            self.send_chunks(segmenter.push(&[], true), sent)?;
        }
        Ok(length)
    }

    fn send_chunks(&self, chunks: Vec<SpeechChunk>, sent: &mut Vec<Range<Samples>>) -> Result<(), Error> {
        chunks.into_iter().try_for_each(|chunk| {
            sent.push(chunk.start..chunk.start + chunk.length);
            self.send(Input::Passage(Passage::of_speech(self.filters, chunk)?))
        })
    }
}

/// The parts of `clips` that `speech` does not cover. Both are in order, and speech lies inside clips.
fn gaps(clips: impl Iterator<Item = Range<Samples>>, speech: &[Range<Samples>]) -> Vec<Range<Seconds>> {
    let (mut gaps, mut speech) = (Vec::new(), speech.iter().peekable());
    for Range { mut start, end } in clips {
        while let Some(covered) = speech.next_if(|covered| covered.start < end) {
            gaps.push(std::mem::replace(&mut start, covered.end)..covered.start);
        }
        gaps.push(start..end);
    }
    gaps.iter()
        .filter(|gap| gap.length() >= SHORTEST_LISTED)
        .map(|gap| gap.start.seconds()..gap.end.seconds())
        .collect()
}

pub(super) fn has_panicked() -> Error {
    Error::broken("the thread that reads the audio panicked")
}
