//! Collects what the walks find, in whatever order, and hands it out in the recordings' own.

use std::collections::VecDeque;

use super::language::Evidence;
use super::plan::Plan;
use super::reader::Summary;
use crate::whisper::Event;
use crate::{Error, Segment, Transcript};

/// One passage's results that have not been handed out.
#[derive(Default)]
pub(super) struct Entry {
    pub(super) segments: VecDeque<Segment>,
    pub(super) reached: f64,
    pub(super) is_done: bool,
}

#[derive(Default)]
pub(super) struct Recording {
    length: Option<f64>,
    pub(super) evidence: Evidence,
    /// The prompt's tokens for its next passage.
    pub(super) history: Vec<u32>,
    entries: VecDeque<Entry>,
    /// The number of the first entry's passage.
    first_entry: usize,
    /// Its first failure. Later passages are not transcribed.
    pub(super) failure: Option<Error>,
    summary: Option<Summary>,
    segments: Vec<Segment>,
    quiet_until: f64,
    reported: f64,
}

impl Recording {
    /// Makes room for the next passage's results, and returns its number.
    pub(super) fn add_passage(&mut self, start: f64) -> usize {
        self.entries.push_back(Entry { reached: start, ..Entry::default() });
        self.first_entry + self.entries.len() - 1
    }

    pub(super) fn entry(&mut self, number: usize) -> &mut Entry {
        &mut self.entries[number - self.first_entry]
    }

    /// Notes that there is no speech between the last passage and `time`.
    pub(super) fn add_quiet(&mut self, time: f64) {
        self.quiet_until = time;
    }

    pub(super) fn is_busy(&self) -> bool {
        self.entries.iter().any(|entry| !entry.is_done)
    }

    pub(super) fn close(&mut self, result: Result<Summary, Error>) {
        let summary = result.unwrap_or_else(|error| {
            self.failure.get_or_insert(error);
            Summary { duration: self.reported, warnings: Vec::new() }
        });
        self.length = Some(summary.duration);
        self.summary = Some(summary);
    }

    fn next_event(&mut self, input: usize) -> Option<Event> {
        while let Some(entry) = self.entries.front_mut() {
            if let Some(mut segment) = entry.segments.pop_front() {
                segment.id = self.segments.len();
                self.segments.push(segment.clone());
                return Some(Event::Segment { input, segment });
            }
            let reached = entry.reached;
            if reached > self.reported {
                return self.progress(input, reached);
            }
            self.entries.pop_front_if(|entry| entry.is_done)?;
            self.first_entry += 1;
        }
        self.progress(input, self.quiet_until)
    }

    fn progress(&mut self, input: usize, done: f64) -> Option<Event> {
        let is_news = done > self.reported;
        self.reported = self.reported.max(done);
        is_news.then(|| Event::Progress { input, done, total: self.length.map(|length| length.max(done)) })
    }

    fn into_transcript(mut self, plan: &Plan) -> Result<Transcript, Error> {
        if let Some(error) = self.failure {
            return Err(error);
        }
        if plan.options.detect_speech && self.segments.is_empty() {
            self.evidence = Evidence::default();
        }
        let (Summary { duration, warnings }, tokens) = (self.summary.unwrap_or_default(), &plan.model.tokens);
        let language =
            if plan.detection.is_some() { self.evidence.language().map(Some) } else { Some(plan.language) };
        Ok(Transcript {
            text: tokens.decode(self.segments.iter().flat_map(|segment| &segment.tokens)),
            segments: self.segments,
            language: language.map_or("", |language| tokens.language_code(language)).to_owned(),
            language_probabilities: self.evidence.probabilities(plan),
            duration,
            warnings: [plan.warnings.clone(), warnings].concat(),
        })
    }
}

/// The recordings that have been opened and not yet handed out whole.
#[derive(Default)]
pub(super) struct Ledger {
    recordings: VecDeque<Recording>,
    /// The number of those that have.
    pub(super) finished: usize,
}

impl Ledger {
    /// Starts the next recording, and returns its index among the inputs.
    pub(super) fn open(&mut self, length: Option<f64>, history: Vec<u32>) -> usize {
        self.recordings.push_back(Recording { length, history, ..Recording::default() });
        self.finished + self.recordings.len() - 1
    }

    pub(super) fn recording(&mut self, input: usize) -> &mut Recording {
        &mut self.recordings[input - self.finished]
    }

    pub(super) fn next_event(&mut self, plan: &Plan) -> Option<Event> {
        let input = self.finished;
        if let Some(event) = self.recordings.front_mut()?.next_event(input) {
            return Some(event);
        }
        let recording = self
            .recordings
            .pop_front_if(|recording| recording.entries.is_empty() && recording.summary.is_some())?;
        self.finished += 1;
        Some(Event::Finished { input, result: recording.into_transcript(plan) })
    }
}
