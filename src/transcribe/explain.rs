//! Puts evidence and verdicts into words, for `--explain`.

use std::fmt;

use super::coverage::Gap;
use super::evidence::{AlignmentScores, Evidence, Method, SpeechScores};
use super::verdict::{Change, Fault, Verdict};
use crate::decode::Stop;
use crate::speech::VoiceActivity;

impl fmt::Display for Evidence {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Method { temperature, is_folded, is_boosted, is_prompted } = self.method;
        write!(out, "temperature {temperature}")?;
        for (holds, name) in [(is_folded, "folded"), (is_boosted, "boosted"), (is_prompted, "prompted")] {
            if holds {
                write!(out, ", {name}")?;
            }
        }
        if let Some(VoiceActivity { seconds, peak }) = self.voice {
            write!(out, "; voice {seconds:.1} s, peak {peak:.2}")?;
        }
        if let Some(SpeechScores { log_odds, share, gap, .. }) = self.speech {
            write!(out, "; speech in {:.0}%, log-odds {log_odds:.1}", 100.0 * share)?;
            if let Some(Gap { start, end, .. }) = gap {
                write!(out, ", no words for {start:.2} to {end:.2} s")?;
            }
        }
        write!(out, "; no-speech {:.2}", self.scores.no_speech)?;
        if let Some(share) = self.scores.language_share {
            write!(out, ", language share {share:.2}")?;
        }
        let Self { text_tokens, avg_logprob, compression_ratio, .. } = self;
        write!(
            out,
            "; {text_tokens} tokens, log-probability {avg_logprob:.2}, compression {compression_ratio:.2}"
        )?;
        match self.stop {
            Stop::Ended => {}
            Stop::MaxLength => write!(out, ", out of room")?,
            Stop::GivenUp => write!(out, ", stopped in a loop")?,
        }
        if let Some(AlignmentScores { words, missed, wide, spread, .. }) = self.alignment {
            let (missed, wide) = (100.0 * missed, 100.0 * wide);
            write!(
                out,
                "; attention misses {missed:.0}% and is wide on {wide:.0}% of {words} words, spread {spread:.2} s"
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Accept => write!(out, "accept"),
            Self::AcceptEarlier(index) => {
                write!(out, "accept attempt {}, the best of those that failed", index + 1)
            }
            Self::Drop(reason) => write!(out, "drop ({})", reason.code()),
            Self::Retry(change, fault) => {
                let how = match change {
                    Change::Unboost => "without boosts",
                    Change::Unfold => "unfolded",
                    Change::UnboostAndUnfold => "unfolded and without boosts",
                    Change::Unprompt => "without the prompt",
                    Change::Reheat => "at a higher temperature",
                };
                let why = match fault {
                    Fault::Unlikely => "the text is unlikely",
                    Fault::Repetitive => "the text is repetitive",
                    Fault::Incomplete => "some speech has no words",
                    Fault::Suspect => "the boosts may have made the text up",
                    Fault::Disputed(_) => "the detector hears speech where the model does not",
                };
                write!(out, "retry {how}, since {why}")
            }
            Self::Split { near: Some(time), .. } => {
                write!(out, "split near {time:.2} s, where speech was skipped or doubled")
            }
            Self::Split { near: None, .. } => {
                write!(out, "split near the middle, since the text is repetitive or missing")
            }
            Self::Focus => write!(out, "decode only the parts with speech"),
            Self::NeedAlignment => write!(out, "align"),
            Self::NeedDetector => write!(out, "run the neural detector"),
        }
    }
}
