//! Chooses all of a passage's line and cue breaks together, by least cost.

use super::Rules;
use super::breaks::Unit;
use crate::output::cues::{Joint, Piece};

/// Bounds the search where the rules do not.
const MOST_UNITS: usize = 100;
const MOST_LINES: usize = 8;

// Costs, on the scale of those of breaks.
const CUE: f32 = 4.0;
/// A break between cues counts this many times as much as one between lines.
const CUE_BREAK: f32 = 1.5;
const EXTRA_LINE: f32 = 1.0;
/// For the squares of the lines' differences from their mean, in widths of a full line.
const IMBALANCE: f32 = 16.0;
const LONE_WORD_LINE: f32 = 4.0;
const LONE_WORD_CUE: f32 = 10.0;
/// A sentence starts in the cue, and does not end there.
const DANGLING_SENTENCE: f32 = 5.0;
/// For each second by which a pause in a cue is longer than so many milliseconds.
const HELD_PAUSE: (f32, u64) = (8.0, 600);
/// For a cue that cannot be shown long enough: outright, and for the share of the time that it lacks.
const TOO_SHORT: (f32, f32) = (5.0, 15.0);
const TOO_FAST: (f32, f32) = (4.0, 12.0);

/// The best way to set a cue's first units in so many lines.
#[derive(Clone, Copy)]
struct Setting {
    cost: f32,
    /// Where its last line starts.
    from: usize,
    /// The sum of its lines' widths, in widths of a full line.
    fill: f32,
}

/// The units' pieces, with the breaks as their joints. Nothing is shown after `until`.
pub(super) fn choose<'a>(mut units: Vec<Unit<'a>>, rules: &Rules, until: u64) -> Vec<Piece<'a>> {
    // For each unit: the cost of all the rest if a cue starts there, and where that cue's lines end.
    let mut best = vec![(0.0, Vec::new()); units.len() + 1];
    for first in (0..units.len()).rev() {
        let (rest, mut settings) = (&units[first..], vec![Vec::new()]);
        best[first].0 = f32::INFINITY;
        for count in 1..=rest.len().min(MOST_UNITS) {
            if count > 1 && rest[count - 1].piece.end().saturating_sub(rest[0].piece.start()) > rules.longest
            {
                break;
            }
            settings.push(set_lines(&rest[..count], &settings, rules));
            let whole = |(extra, setting): (usize, &Option<Setting>)| {
                setting.map(|it| (it.cost - IMBALANCE * it.fill * it.fill / (extra + 1) as f32, extra))
            };
            let costs = settings[count].iter().enumerate().filter_map(whole);
            let Some((cost, extra)) = costs.min_by(|a, b| a.0.total_cmp(&b.0)) else { break };
            let next_start = rest.get(count).map_or(until, |next| next.piece.start());
            let starts_sentence = first == 0 || units[first - 1].ends_sentence;
            let cost =
                cost + cue_cost(&rest[..count], starts_sentence, next_start, rules) + best[first + count].0;
            if cost < best[first].0 {
                let mut ends = vec![count];
                for line in (1..=extra).rev() {
                    ends.extend(settings[ends[ends.len() - 1]][line].map(|it| it.from));
                }
                best[first] = (cost, ends);
            }
        }
    }
    let mut first = 0;
    while let Some((count, line_ends)) = best[first].1.split_first() {
        units[first].piece.joint = Joint::Cue;
        line_ends.iter().for_each(|end| units[first + end].piece.joint = Joint::Line);
        first += count;
    }
    units.into_iter().map(|unit| unit.piece).collect()
}

/// The best setting of `cue` in each number of lines, given those of each of its beginnings.
fn set_lines(cue: &[Unit], shorter: &[Vec<Option<Setting>>], rules: &Rules) -> Vec<Option<Setting>> {
    let mut settings: Vec<Option<Setting>> = vec![None; rules.lines.min(MOST_LINES)];
    let (mut width, mut limit) = (0, usize::MAX);
    for from in (0..cue.len()).rev().take(rules.line_words) {
        let is_lone = from + 1 == cue.len();
        width +=
            cue[from].piece.glyphs.len() + usize::from(!is_lone && cue[from + 1].piece.joint == Joint::Space);
        width += if from == 0 { cue[0].label } else { 0 };
        limit = limit.min(cue[from].line_width);
        if width > limit {
            break;
        }
        let fill = width as f32 / limit as f32;
        let own = Setting { cost: IMBALANCE * fill * fill, from, fill };
        if from == 0 {
            settings[0] = Some(own);
            continue;
        }
        let lone_words = f32::from(u8::from(is_lone) + u8::from(from == 1));
        let extra = own.cost + EXTRA_LINE + cue[from - 1].break_cost + LONE_WORD_LINE * lone_words;
        for (setting, above) in settings[1..].iter_mut().zip(&shorter[from]) {
            let longer = above.map(|it| Setting { cost: it.cost + extra, from, fill: it.fill + fill });
            *setting = [*setting, longer].into_iter().flatten().min_by(|a, b| a.cost.total_cmp(&b.cost));
        }
    }
    settings
}

fn cue_cost(cue: &[Unit], starts_sentence: bool, next_start: u64, rules: &Rules) -> f32 {
    let Some((last, inner)) = cue.split_last() else { return 0.0 };
    let mut cost = CUE + CUE_BREAK * last.break_cost;
    if inner.is_empty() && !(starts_sentence && last.ends_sentence) {
        cost += LONE_WORD_CUE;
    }
    if !last.ends_sentence && inner.iter().any(|unit| unit.ends_sentence) {
        cost += DANGLING_SENTENCE;
    }
    let pauses = cue.windows(2).map(|pair| pair[1].piece.start().saturating_sub(pair[0].piece.end()));
    cost +=
        pauses.map(|pause| HELD_PAUSE.0 * pause.saturating_sub(HELD_PAUSE.1) as f32 / 1000.0).sum::<f32>();

    let room = next_start.saturating_sub(cue[0].piece.start().saturating_add(rules.gap)).min(rules.longest);
    let characters =
        cue.iter().map(|unit| unit.piece.glyphs.len() + usize::from(unit.piece.joint == Joint::Space));
    for (needed, (outright, by_share)) in
        [(rules.shortest, TOO_SHORT), (rules.reading_time(characters.sum()), TOO_FAST)]
    {
        if room < needed {
            cost += outright + by_share * (1.0 - room as f32 / needed as f32);
        }
    }
    cost
}
