#!/usr/bin/env python3
"""Put two recordings on one channel each, leaking into each other, and score --per-channel beside each one alone.

    benches/channels.py --speech FOLDER [--sets long accuracy] [--leak=-20] [--delay 0]

Each set's first two recordings make a call. It fails if a side has over a point more errors than alone.
It needs ffmpeg.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import Recording, enter_virtual_environment, error_rate, read_set, run_rushlight

MOST_EXTRA_ERRORS = 1.0


def mix(sides: list[Recording], decibels: float, delay: int, path: Path) -> Recording:
    split = [f"[{at}]aformat=r=16000:cl=mono,asplit[own{at}][source{at}]" for at in (0, 1)]
    leak = [f"[source{at}]volume={decibels}dB,adelay={delay}[leak{at}]" for at in (0, 1)]
    add = [f"[own{at}][leak{1 - at}]amix=normalize=0[side{at}]" for at in (0, 1)]
    graph = ";".join([*split, *leak, *add, "[side0][side1]join=map=0.0-FL|1.0-FR"])
    inputs = [part for side in sides for part in ("-i", str(side.path))]
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *inputs, "-filter_complex", graph, path], check=True)
    return Recording(path, None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--speech", type=Path, required=True, help="a folder with a manifest.jsonl")
    parser.add_argument("--sets", nargs="+", default=["long", "accuracy"])
    parser.add_argument("--leak", type=float, default=-20, help="in decibels")
    parser.add_argument("--delay", type=int, default=0, help="the leak's, in milliseconds")
    parser.add_argument("--bin", default="target/release/rushlight")
    args = parser.parse_args()
    enter_virtual_environment()
    flags, extra = ["--language", "en"], []
    for name in args.sets:
        sides = read_set(args.speech, name)[:2]
        with tempfile.TemporaryDirectory() as folder:
            call = mix(sides, args.leak, args.delay, Path(folder) / "call.wav")
            [together] = run_rushlight(args.bin, [*flags, "--per-channel"], [call]).results
        for speaker, side, alone in zip("AB", sides, run_rushlight(args.bin, flags, sides).texts, strict=True):
            text = "".join(segment["text"] for segment in together["segments"] if segment["speaker"] == speaker)
            in_call, by_itself = (error_rate([side], [it], english=True) for it in (text, alone))
            print(f"{side.path.stem:16} {in_call:5.2f} % errors in the call, and {by_itself:5.2f} alone", flush=True)
            extra.append(in_call - by_itself)
    if max(extra) > MOST_EXTRA_ERRORS:
        sys.exit("a side lost too much to the other")


if __name__ == "__main__":
    main()
