//! The thread that decodes a job's audio into passages while the model works on earlier ones.

use std::ops::Range;
use std::sync::Arc;
use std::thread::{self, Thread};

use flume::{Receiver, Sender};

use crate::audio::AudioStream;
use crate::speech::{Segmenter, SpeechChunk};
use crate::time::{SAMPLE_RATE, Samples, Seconds, Span, Unit};
use crate::transcribe::{Input, Passage, Settings, Summary};
use crate::whisper::mel::{MelFilters, MelWriter};
use crate::{Audio, Cancel, Error};

/// Messages that may wait for the model. Few are needed, since reading is far faster than encoding.
const READ_AHEAD: usize = 6;
/// While no speech comes, progress is reported after this much.
const QUIET_REPORT: Samples = Samples(30 * SAMPLE_RATE);
/// A shorter gap between passages is a pause, and is not listed as dropped.
const SHORTEST_LISTED: Samples = Samples(SAMPLE_RATE);

/// The thread ends when the recordings do, or soon after `stop` is set and the receiver is dropped.
pub(super) fn spawn(
    settings: &Settings,
    audio: Vec<Audio>,
    stop: Cancel,
    engine: Thread,
) -> Result<Receiver<Input>, Error> {
    let (sender, receiver) = flume::bounded(READ_AHEAD);
    let reader = Reader {
        filters: Arc::clone(&settings.model.mel),
        detects_speech: settings.options.detect_speech,
        clip_times: settings.options.clip_timestamps.clone(),
        stop,
        sender,
        engine,
    };
    let work = move || audio.into_iter().try_for_each(|audio| reader.send(Input::Closed(reader.read(audio))));
    let spawned = thread::Builder::new().name("rushlight-audio".into()).spawn(work);
    spawned.map_err(|cause| Error::System { action: "start the audio thread", cause })?;
    Ok(receiver)
}

/// It holds no model, since a read that never returns would keep that in memory.
struct Reader {
    filters: Arc<MelFilters>,
    detects_speech: bool,
    clip_times: Vec<Seconds>,
    stop: Cancel,
    sender: Sender<Input>,
    engine: Thread,
}

impl Reader {
    fn send(&self, input: Input) -> Result<(), Error> {
        self.sender.send(input).map_err(|_| Error::Cancelled)?;
        self.engine.unpark();
        Ok(())
    }

    fn next_chunk(&self, stream: &mut AudioStream) -> Result<Option<Vec<f32>>, Error> {
        if self.stop.is_cancelled() { Err(Error::Cancelled) } else { Ok(stream.next_chunk()?) }
    }

    fn read(&self, audio: Audio) -> Result<Summary, Error> {
        let stream = audio.open(&self.stop);
        self.send(Input::Opened { length: stream.as_ref().ok().and_then(AudioStream::duration_hint) })?;
        let (mut stream, mut speech) = (stream?, Vec::new());
        let (length, skipped) = if self.detects_speech {
            let length = self.send_speech(&mut stream, &mut speech)?;
            (length, gaps(self.clips().map(|clip: Range<Samples>| clip.start..clip.end.min(length)), &speech))
        } else {
            (self.send_whole(&mut stream)?, Vec::new())
        };
        Ok(Summary {
            name: stream.name(),
            duration: length.seconds(),
            warnings: stream.take_warnings(),
            skipped,
        })
    }

    /// The parts to transcribe.
    fn clips<U: Unit>(&self) -> impl Iterator<Item = Range<U>> {
        let times = if self.clip_times.is_empty() { &[0.0][..] } else { &self.clip_times };
        times
            .chunks(2)
            .map(|pair| U::nearest(pair[0])..U::nearest(pair.get(1).copied().unwrap_or(Seconds::MAX)))
    }

    /// Sends the recording as one passage, and returns its length.
    fn send_whole(&self, stream: &mut AudioStream) -> Result<Samples, Error> {
        let (mut mel, mut length) = (MelWriter::new(&self.filters), Samples(0));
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
            let mut mel = MelWriter::new(&self.filters);
            let mel = mel.push(&chunk.samples).and_then(|()| mel.finish()).map_err(Error::spool)?;
            sent.push(chunk.start..chunk.start + chunk.length);
            self.send(Input::Passage(Passage::of_speech(mel, chunk)))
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
