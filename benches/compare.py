#!/usr/bin/env python3
"""Time and score rushlight beside faster-whisper on the same audio, in one run.

    benches/compare.py talk.mp3 call.opus [--language en] [--flags='--exact']
    benches/compare.py --speech FOLDER --set long --language en --batched

A file is scored if its transcript lies beside it, as talk.txt. Each side runs as a fresh process, in turn,
with the same weights, threads and beam size. The peer runs in int8 and in float32, and its best of each
figure counts. Its time leaves out Python's start-up and imports; rushlight's is the whole process.
The first call installs the peer under ~/.cache. It needs GNU time at /usr/bin/time.
"""

import argparse
import json
import os
import shlex
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import peer
from harness import Recording, Run, enter_virtual_environment, error_rate, hub_file, measure, read_set, run_rushlight

Figures = dict[str, float]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--speech", type=Path, help="a folder with a manifest.jsonl, in place of files")
    parser.add_argument("--set", default="short", help="which of the manifest's sets")
    parser.add_argument("--every", type=int, default=1, help="take every Nth file")
    parser.add_argument("--bin", default="target/release/rushlight")
    parser.add_argument("--model", default="base", help="the name after openai/whisper-")
    parser.add_argument("--language", help="by default it is detected")
    parser.add_argument("--beam", type=int, default=1)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--batched", action="store_true", help="the peer's batched mode, its best on long audio")
    parser.add_argument("--rounds", type=int, default=1, help="medians over the rounds are reported")
    parser.add_argument("--flags", default="", help="passed on to rushlight")
    args = parser.parse_args()
    if bool(args.files) == bool(args.speech):
        parser.error("give either files or --speech")
    return args


def with_transcript(path: Path) -> Recording:
    beside = path.with_suffix(".txt")
    return Recording(path, beside.read_text(encoding="utf-8-sig") if beside.exists() else None)


def run_peer(args: argparse.Namespace, recordings: list[Recording], precision: str) -> Run:
    job = {key: getattr(args, key) for key in ("threads", "batched", "language", "beam")}
    job |= {"folder": str(peer.converted(args.model, precision)), "precision": precision}
    job |= {"files": [str(recording.path) for recording in recordings]}
    _, peak_mb, done = measure([sys.executable, peer.__file__, json.dumps(job)])
    return Run(peak_mb=peak_mb, stages={}, **json.loads(done.stdout))


def combine(how: Callable[[list[float]], float], runs: list[Figures]) -> Figures:
    return {figure: round(how([run[figure] for run in runs]), 2) for figure in runs[0]}


def main() -> None:
    args = parse_arguments()
    enter_virtual_environment()
    recordings = read_set(args.speech, args.set) if args.speech else [with_transcript(path) for path in args.files]
    recordings = recordings[:: args.every]
    for name in ("model.safetensors", "config.json", "generation_config.json", "tokenizer.json"):
        hub_file(args.model, name)  # Keeps downloads out of the timings.
    flags = ["--model", f"openai/whisper-{args.model}", "--threads", str(args.threads), *shlex.split(args.flags)]
    flags += ["--language", args.language] if args.language else []
    flags += ["--beam-size", str(args.beam)] if args.beam > 1 else []

    def report(name: str, run: Run) -> Figures:
        error = error_rate(recordings, run.texts, english=args.language == "en")
        print(f"{name:24} {run.seconds:7.1f} s {run.peak_mb:6.0f} MB {error:6.2f} % errors", flush=True)
        return {"seconds": run.seconds, "peak_mb": run.peak_mb, "error": error}

    ours, stages, theirs = [], [], []
    for _ in range(args.rounds):
        run = run_rushlight(args.bin, flags, recordings)
        ours.append(report("rushlight", run))
        stages.append(run.stages)
        peers = [report(f"faster-whisper {kind}", run_peer(args, recordings, kind)) for kind in ("int8", "float32")]
        theirs.append(combine(min, peers))
    for name, runs in (("stages", stages), ("rushlight", ours), ("faster-whisper", theirs)):
        print(name, combine(statistics.median, runs))
    ratios = [peers["seconds"] / own["seconds"] for peers, own in zip(theirs, ours, strict=True)]
    print(f"speedup {statistics.median(ratios):.2f}")


if __name__ == "__main__":
    main()
