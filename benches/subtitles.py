#!/usr/bin/env python3
"""Check --subtitles against the broadcasters' rules, and count its faults beside those of plain cues.

    benches/subtitles.py --speech FOLDER [--half 1] [--keep DIR]

It fails if a cue breaks a limit, or if over half as many cues are too fast as with --max-line-width 42 and two lines.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import unicodedata
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import read_set

PLAIN = ["--max-line-width", "42", "--max-line-count", "2"]
WIDTHS = {"ja": 13, "ko": 16, "zh": 16}
SHORTEST, LONGEST, GAP, SPEED, EARLIEST = 5 / 6, 7.0, 0.08, 20, 0.3
FORBIDDEN = ["too wide", "too many lines", "too long", "overlapping", "early", "short with room", "text changed"]


@dataclass
class Cue:
    start: float
    end: float
    lines: list[str]


def read_cues(path: Path) -> list[Cue]:
    def seconds(stamp: str) -> float:
        return sum(float(part) * 60**at for at, part in enumerate(stamp.replace(",", ".").split(":")[::-1]))

    blocks = (block.split("\n") for block in path.read_text(encoding="utf-8").split("\n\n") if block)
    return [Cue(seconds(times[:12]), seconds(times[-12:]), lines) for _, times, *lines in blocks]


def length(text: str) -> int:
    return sum(unicodedata.category(letter) not in ("Mn", "Mc", "Cf") for letter in text)


def visible(text: str) -> str:
    return re.sub(r"[\s\u2060]", "", text)


def faults(cues: list[Cue], transcript: dict[str, Any]) -> Counter[str]:
    words = [word for segment in transcript["segments"] for word in segment["words"]]
    starts = [word["start"] for word in words for _ in visible(word["word"])]
    found, at = Counter({"cues": len(cues)}), 0
    found["text changed"] = visible("".join(line for cue in cues for line in cue.lines)) != visible(transcript["text"])
    for cue, later in zip(cues, [*(it.start for it in cues[1:]), float("inf")], strict=False):
        text, shown = " ".join(cue.lines), cue.end - cue.start
        found["too wide"] += max(map(length, cue.lines)) > WIDTHS.get(transcript["language"], 42)
        found["too many lines"] += len(cue.lines) > 2
        found["too long"] += shown > LONGEST + 1e-6
        found["overlapping"] += cue.end > later
        found["early"] += cue.start < starts[min(at, len(starts) - 1)] - EARLIEST
        found["short"] += shown < SHORTEST
        found["short with room"] += shown < SHORTEST <= later - cue.start - GAP
        found["too fast"] += length(text) > SPEED * shown + 1e-6
        at += len(visible(text))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--speech", type=Path, required=True, help="a folder with a manifest.jsonl")
    parser.add_argument("--sets", nargs="+", default=["long", "calls", "meetings", "languages"])
    parser.add_argument(
        "--half", type=int, choices=[0, 1], help="take every other recording of each set, from this one"
    )
    parser.add_argument("--bin", default="target/release/rushlight")
    parser.add_argument("--keep", type=Path, help="leave the subtitles here")
    args = parser.parse_args()
    half = slice(None) if args.half is None else slice(args.half, None, 2)
    files = [it.path for name in args.sets for it in read_set(args.speech, name)[half]]
    totals = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, flags in (("plain", PLAIN), ("preset", ["--subtitles"])):
            folder, totals[name] = Path(args.keep or scratch) / name, Counter[str]()
            subprocess.run([args.bin, "-q", "-f", "all", "-o", folder, *flags, *files], check=True)
            for saved in sorted(folder.glob("*.json")):
                totals[name].update(faults(read_cues(saved.with_suffix(".srt")), json.loads(saved.read_bytes())))
    for kind in ("cues", "too fast", "short", *FORBIDDEN):
        print(f"{kind:16} plain {totals['plain'][kind]:5}   preset {totals['preset'][kind]:5}")
    if (
        any(totals["preset"][kind] for kind in FORBIDDEN)
        or 2 * totals["preset"]["too fast"] > totals["plain"]["too fast"]
    ):
        sys.exit("the subtitles break a rule")


if __name__ == "__main__":
    main()
