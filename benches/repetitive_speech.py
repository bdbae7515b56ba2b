#!/usr/bin/env python3
"""Synthesise speech that repeats its phrases, in which Whisper tends to lose its place.

    pip install piper-tts huggingface_hub
    benches/repetitive_speech.py FOLDER
    benches/compare.py --language en --batched FOLDER/*.wav

Each recording has its transcript beside it. The seed fixes the words, but Piper's sound varies from run to run.
"""

import argparse
import random
import wave
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice

VOICES = ["ljspeech", "john"]
RATE, SECONDS = 22_050, 100
# For each kind of speech, the phrases that open a sentence, and those that fill it.
KINDS = {
    "boxing": ("Next round; Keep your guard up; One more time", "jab; cross; left hook; right hook; duck and roll"),
    "sailing": ("Ready on deck; After the buoy; Now", "pull in the sheet; let it out; hold your course; bear away"),
    "sewing": ("For the collar; Along the hem; At the cuff", "fold it over; press it flat; pin it down; sew a line"),
    "music": ("In the first bar; For the bridge; To finish", "play two notes; rest one beat; play four notes; hold it"),
    "garden": ("In the first bed; By the wall; Near the gate", "a row of beans; a row of peas; a path; two tomatoes"),
}


@cache
def voice(name: str) -> Any:
    path = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    model, config = (hf_hub_download("rhasspy/piper-voices", path + suffix) for suffix in ("", ".json"))
    return PiperVoice.load(model, config)


@cache
def say(name: str, phrase: str, _take: int) -> Any:
    return np.concatenate([piece.audio_float_array for piece in voice(name).synthesize(phrase)])


def record(name: str, kind: str, chance: random.Random, path: Path) -> None:
    openings, fillings = (phrases.split("; ") for phrases in KINDS[kind])
    phrases: list[str] = []
    pieces: list[Any] = []
    while sum(map(len, pieces)) < SECONDS * RATE:
        *clauses, last = [chance.choice(openings), *chance.choices(fillings, k=chance.randint(5, 11))]
        for phrase in [*(f"{clause}," for clause in clauses), f"{last}."]:
            pause = chance.uniform(0.5, 0.9) if phrase.endswith(".") else chance.uniform(0.02, 0.3)
            pieces += [say(name, phrase, chance.randrange(3)), np.zeros(int(pause * RATE))]
            phrases.append(phrase)
    speech = np.concatenate(pieces) / 2
    room = np.random.default_rng(chance.getrandbits(32)).normal(0, 0.002, len(speech))
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(((speech + room) * 32767).astype("<i2").tobytes())
    path.with_suffix(".txt").write_text(" ".join(phrases) + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    chance = random.Random(args.seed)
    for name in VOICES:
        for kind in KINDS:
            record(name, kind, chance, args.folder / f"{kind}-{name}.wav")


if __name__ == "__main__":
    main()
