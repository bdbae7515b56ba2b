//! An MP4 track's edit list: which parts of it are played, and when.

use super::input::big_endian;

/// In seconds.
struct Edit {
    media_start: f64,
    length: f64,
    /// Where it starts in the movie.
    start: f64,
}

/// With none, the whole track is played.
#[derive(Default)]
pub(super) struct Edits(Vec<Edit>);

impl Edits {
    /// From the body of an `elst` box. An empty edit delays those after it, and one of no length goes on to the end.
    pub fn parse(body: &[u8], movie_scale: u64, track_scale: u64) -> Self {
        let width = if body.first() == Some(&1) { 8 } else { 4 };
        let (mut edits, mut start) = (Vec::new(), 0.0);
        for entry in body.get(8..).unwrap_or_default().chunks_exact(2 * width + 4) {
            let [ticks, media_ticks] = [0, width].map(|at| big_endian(entry, at, width).unwrap_or(0));
            let length = ticks as f64 / movie_scale as f64;
            if media_ticks >> (8 * width - 1) == 0 {
                let media_start = media_ticks as f64 / track_scale as f64;
                edits.push(Edit {
                    media_start,
                    length: if ticks == 0 { f64::INFINITY } else { length },
                    start,
                });
            }
            start += length;
        }
        Self(edits)
    }

    /// A fragmented file's list was written before its length was known.
    pub fn leave_open(&mut self) {
        self.0.last_mut().into_iter().for_each(|last| last.length = f64::INFINITY);
    }

    /// When the track is first heard.
    pub fn delay(&self) -> f64 {
        self.0.first().map_or(0.0, |first| first.start)
    }

    /// When a track of so many seconds is last heard.
    pub fn end(&self, seconds: f64) -> f64 {
        self.0.last().map_or(seconds, |last| last.start + last.length.min(seconds - last.media_start))
    }

    /// When a packet is played, if at all. Those before the first edit prime the decoder, and so are kept.
    pub fn time_of(&self, media_time: f64) -> Option<f64> {
        if self.0.is_empty() {
            return Some(media_time);
        }
        let index = self.0.partition_point(|edit| edit.media_start <= media_time).saturating_sub(1);
        let offset = media_time - self.0[index].media_start;
        (offset < self.0[index].length).then_some(self.0[index].start + offset)
    }

    /// Whether packets can be played in the order of the file.
    pub fn are_in_order(&self) -> bool {
        self.0.is_sorted_by(|edit, next| edit.media_start < next.media_start)
    }
}

#[test]
fn edits_delay_cut_and_trim() {
    let entries = [[2000, u32::MAX, 1], [1000, 8000, 1], [500, 32_000, 1]];
    let body: Vec<u8> =
        [0, 3].iter().chain(entries.as_flattened()).flat_map(|field| field.to_be_bytes()).collect();
    let edits = Edits::parse(&body, 1000, 8000);
    let times = [0.75, 1.5, 2.0, 3.9, 4.25, 4.5].map(|time| edits.time_of(time));
    assert_eq!(times, [Some(1.75), Some(2.5), None, None, Some(3.25), None]);
    assert_eq!(
        (edits.delay(), edits.end(9.0), edits.end(4.25), edits.are_in_order()),
        (2.0, 3.5, 3.25, true)
    );
}
