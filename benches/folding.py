#!/usr/bin/env python3
"""Measure what folding changes: errors, languages, no-speech probabilities and word times.

    benches/folding.py --speech FOLDER [--model small]

The folder's manifest.jsonl has the sets short and languages. It needs GNU time at /usr/bin/time.
"""

import argparse
import statistics
from pathlib import Path
from typing import Any

from harness import enter_virtual_environment, error_rate, matching_places, read_set, run_rushlight

Result = dict[str, Any]


def word_shifts(folded: Result, full: Result) -> list[float]:
    """How far each boundary moves, in the words that both transcripts have."""
    ours, others = ([word for segment in each["segments"] for word in segment["words"]] for each in (folded, full))
    places = matching_places([word["word"] for word in ours], [word["word"] for word in others])
    return [abs(ours[first][edge] - others[second][edge]) for first, second in places for edge in ("start", "end")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--speech", type=Path, required=True)
    parser.add_argument("--bin", default="target/release/rushlight")
    parser.add_argument("--model", default="base")
    parser.add_argument("--fold-audio", action="store_true", help="fold a large model's pauses too")
    args = parser.parse_args()
    enter_virtual_environment()
    pairs: list[tuple[Result, Result]] = []
    for name in ("short", "languages"):
        recordings, flags = read_set(args.speech, name), ["--model", args.model, "--word-timestamps"]
        unfolded = ["--fold-padding=False", "--fold-audio=False"]
        chosen = ["--fold-audio=True"] if args.fold_audio else []
        folded, full = (run_rushlight(args.bin, flags + more, recordings) for more in (chosen, unfolded))
        errors = [error_rate(recordings, run.texts, english=name == "short") for run in (folded, full)]
        print(f"{name}: {errors[0]:.2f}% errors folded, {errors[1]:.2f}% not", flush=True)
        pairs += zip(folded.results, full.results, strict=True)

    print(f"the same language in {sum(a['language'] == b['language'] for a, b in pairs)} of {len(pairs)} recordings")
    changes = [abs(a["segments"][0]["no_speech_prob"] - b["segments"][0]["no_speech_prob"]) for a, b in pairs]
    print(f"the no-speech probability changes by at most {max(changes):.3f}")
    shifts = [shift for pair in pairs for shift in word_shifts(*pair)]
    print(f"{statistics.mean(shift < 0.021 for shift in shifts):.1%} of word boundaries move by 20 ms or less")


if __name__ == "__main__":
    main()
