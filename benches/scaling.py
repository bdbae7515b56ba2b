#!/usr/bin/env python3
"""Time rushlight against itself: threads, loading, a long phrase list, and ten times the audio.

    benches/scaling.py ENGLISH_RECORDING...

Give a few minutes of continuous speech. Sides take turns, and each figure is a median over the rounds.
It needs ffmpeg, and GNU time at /usr/bin/time.
"""

import argparse
import random
import statistics
import tempfile
from pathlib import Path

from harness import Recording, Run, convert, licence_words, run_rushlight


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--bin", default="target/release/rushlight")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    recordings = [Recording(path, None) for path in args.files]

    def run(inputs: list[Recording], *flags: str) -> Run:
        return run_rushlight(args.bin, ["--language", "en", "--threads", "2", *flags], inputs)

    def show(name: str, ratios: list[float]) -> None:
        print(f"{name}: {statistics.median(ratios):.3f} (from {min(ratios):.3f} to {max(ratios):.3f})", flush=True)

    with tempfile.TemporaryDirectory() as name:
        scratch, rounds, chance = Path(name), range(args.rounds), random.Random(0)
        window = [convert(recordings[-1], scratch / "window.wav", "-t", "30")]
        stages = [run(window).stages for _ in range(3 * args.rounds)]
        show("loading over one full window", [s["loading"] / (s["encoder"] + s["decoder"]) for s in stages])

        phrases = [" ".join(chance.sample(licence_words(), 2)).title() for _ in range(1000)]
        (scratch / "phrases.txt").write_text("\n".join(phrases), encoding="utf-8")
        sides = [["--threads", "1"], [], ["--boost-file", str(scratch / "phrases.txt")]]
        seconds = [[run(recordings, *flags).seconds for flags in sides] for _ in rounds]
        show("two threads' speed over one's", [one / two for one, two, _ in seconds])
        show("time with 1000 boosts over without", [boosted / two for _, two, boosted in seconds])

        def looped(length: int) -> Run:
            flags = ["-af", "aloop=-1:2e9", "-t", str(length), "-ar", "44100", "-ac", "2"]
            return run([convert(recordings[-1], scratch / f"{length}.wav", *flags)])

        short, long = looped(270), looped(2700)
        print(f"45 over 4.5 minutes: {long.seconds / short.seconds:.1f} times the time, ", end="")
        print(f"{long.peak_mb / short.peak_mb:.2f} times the memory ({long.peak_mb:.0f} MB)")


if __name__ == "__main__":
    main()
