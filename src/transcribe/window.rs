//! The part of a passage that the model is working on.

use std::ops::Range;

use super::passage::Passage;
use super::settings::Settings;
use crate::time::{MelFrames, Seconds, Span};

pub(super) struct Window<'a> {
    pub(super) settings: &'a Settings,
    pub(super) passage: &'a Passage,
    pub(super) frames: Range<MelFrames>,
    /// Where the session holds its encoding.
    pub(super) slot: usize,
    pub(super) language: Option<usize>,
}

impl Window<'_> {
    pub(super) fn length(&self) -> MelFrames {
        self.frames.length()
    }

    /// Its start and end in the recording.
    pub(super) fn times(&self) -> Range<Seconds> {
        self.passage.time(self.frames.start)..self.passage.time(self.frames.end)
    }

    /// A pause near `time`, or near the middle, that leaves enough on both sides.
    pub(super) fn split_point(&self, time: Option<Seconds>) -> MelFrames {
        let (Range { start, end }, policy) = (self.frames.clone(), &self.settings.policy);
        let middle = MelFrames(start.0.midpoint(end.0));
        let (time, among) = (
            time.unwrap_or(self.passage.time(middle)),
            start + policy.shortest_part..end - policy.shortest_part,
        );
        self.passage.pause_near(time, among, policy.split_distance_cost).unwrap_or(middle)
    }
}
