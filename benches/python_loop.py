#!/usr/bin/env python3
"""Time clips in a loop from Python, beside the same loop in Rust. Run it where the wheel is installed.

python benches/python_loop.py CLIP...
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import rushlight

ROUNDS = 5


def seconds(transcribe: Callable[[str], object], clips: list[str]) -> float:
    start = time.perf_counter()
    for clip in clips:
        transcribe(clip)
    return time.perf_counter() - start


def main() -> None:
    clips, model = sys.argv[1:], rushlight.WhisperModel("base")
    # The Rust library's defaults.
    same = {"beam_size": 1, "best_of": 1, "vad_filter": True, "condition_on_previous_text": False}
    loops: dict[str, Callable[[str], object]] = {
        "Transcriber": model.transcriber.transcribe,
        "WhisperModel": lambda clip: list(model.transcribe(clip, **same)[0]),
    }
    ratios: dict[str, list[float]] = {name: [] for name in loops}
    for _ in range(ROUNDS):
        rust = float(subprocess.check_output(["cargo", "bench", "-q", "--bench", "callers", "--", "--loop", *clips]))
        for name, transcribe in loops.items():
            ratios[name].append(seconds(transcribe, clips) / rust)
    for name, found in ratios.items():
        print(f"{name}'s time over Rust's: {statistics.median(found):.2f}, from {min(found):.2f} to {max(found):.2f}")


if __name__ == "__main__":
    main()
