"""Seeded clips of speech and of other sounds, on which the classifier is fitted and tested.

Both classes go through the same rooms, lines and levels, so that none of those tells them apart.
"""

import json
import random
import subprocess
import wave
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

RATE = 16000
VOICES = ["en-us", "en-gb", "de", "es", "fr", "ru", "ja", "cmn"]
Samples = Any
Row = dict[str, Any]


@dataclass
class Sound:
    samples: Samples
    # What is said, or a text that holds it.
    text: str = ""
    language: str = "en"


@dataclass
class Clip:
    path: Path
    kind: str
    text: str
    language: str
    # When somebody speaks or sings, in seconds. None if nobody does.
    speech: tuple[float, float] | None


def decode(source: str | Path, stdin: bytes = b"") -> Samples:
    command = ["ffmpeg", "-v", "error", "-i", str(source), "-f", "f32le", "-ar", str(RATE), "-ac", "1", "-"]
    return np.frombuffer(subprocess.run(command, input=stdin, capture_output=True, check=True).stdout, np.float32)


recording = cache(decode)


def level(samples: Samples) -> float:
    """The root mean square of the louder half of its 20 ms frames."""
    powers = np.square(np.resize(samples, (max(1, len(samples) // 320), 320))).mean(axis=1)
    return float(np.sqrt(np.sort(powers)[len(powers) // 2 :].mean())) + 1e-9


def filtered(samples: Samples, gain: Callable[[Samples], Samples]) -> Samples:
    """`gain` is a function of the frequency in hertz."""
    size = 1 << len(samples).bit_length()
    return np.fft.irfft(np.fft.rfft(samples, size) * gain(np.fft.rfftfreq(size, 1 / RATE)))[: len(samples)]


def sped_up(samples: Samples, factor: float) -> Samples:
    return np.interp(np.arange(0, len(samples) - 1, factor), np.arange(len(samples)), samples)


class Maker:
    """It draws only on one `half` of each set of the speech folder."""

    def __init__(self, speech: Path, half: int, seed: int) -> None:
        rows = [json.loads(line) for line in (speech / "manifest.jsonl").read_text(encoding="utf-8").splitlines()]
        rows = [row | {"path": speech / row["path"]} for row in rows]
        self.sets: dict[str, list[Row]] = {
            name: [row for row in rows if row["set"] == name][half::2] for name in {r["set"] for r in rows}
        }
        self.draw, self.random = random.Random(seed), np.random.default_rng(seed)

    def pick(self, *sets: str) -> Row:
        return self.draw.choice(self.sets[self.draw.choice(sets)])

    def piece(self, samples: Samples, shortest: float, longest: float) -> Samples:
        length = min(len(samples), int(RATE * shortest * (longest / shortest) ** self.draw.random()))
        start = self.draw.randint(0, len(samples) - length)
        return samples[start : start + length]

    def hiss(self, length: int) -> Samples:
        slope = self.draw.uniform(0, 1)
        return filtered(self.random.standard_normal(length), lambda hertz: (hertz + 50) ** -slope)

    def in_turn(self, parts: list[Samples]) -> Samples:
        pause = np.zeros(int(RATE * self.draw.uniform(0.05, 1.2)))
        return np.concatenate([piece for part in parts for piece in (part, pause)][:-1])

    def timed_words(self, row: Row, count: int) -> Sound:
        lines = row["path"].with_suffix(".words.tsv").read_text(encoding="utf-8").splitlines()[1:]
        first = self.draw.randint(0, max(0, len(lines) - count))
        said = [line.split("\t") for line in lines[first : first + count]]
        start, end = float(said[0][0]), min(float(said[-1][1]), float(said[0][0]) + 20)
        samples = recording(row["path"])[int(start * RATE) : int(end * RATE)]
        if end - start < 0.25:
            return self.timed_words(row, count + 1)
        return Sound(samples, " ".join(word[2] for word in said), row["language"])

    def synthesised(self, variant: str) -> Sound:
        voice = self.draw.choice(VOICES[:2] * 6 + VOICES)
        if voice.startswith("en"):
            text = self.timed_words(self.pick("aligned"), self.draw.randint(1, 7)).text
        else:
            text = " ".join(str(self.draw.randrange(100)) for _ in range(self.draw.randint(1, 4)))
        command = ["espeak-ng", "-v", voice + variant, "-s", str(self.draw.randint(120, 180)), "--stdout", text]
        wav = subprocess.run(command, capture_output=True, check=True).stdout
        return Sound(np.trim_zeros(decode("-", wav)), text, voice[:2])

    # Speech

    def words(self) -> Sound:
        return self.timed_words(self.pick("aligned", "aligned", "aligned", "words"), self.draw.randint(1, 5))

    def talk(self) -> Sound:
        return self.timed_words(self.pick("meetings", "words"), self.draw.randint(4, 20))

    def reading(self) -> Sound:
        row = self.pick("voices", "short", "aligned")
        return Sound(self.piece(recording(row["path"]), 2, 20), row["text"])

    def other_language(self) -> Sound:
        row = self.pick("multilingual", "multilingual", "languages")
        whole = recording(row["path"])
        pieces = (self.piece(whole, 0.7, 8) for _ in range(100))
        return Sound(next(piece for piece in pieces if level(piece) > 0.5 * level(whole)), row["text"], row["language"])

    def digit(self) -> Sound:
        row = self.pick("single-words")
        return Sound(recording(row["path"]), row["text"])

    def number(self) -> Sound:
        digits = [self.digit() for _ in range(self.draw.choice((1, 2, 8)))]
        said = self.draw.choices(digits, k=self.draw.randint(2, 12))
        return Sound(self.in_turn([digit.samples for digit in said]), " ".join(digit.text for digit in said))

    def repeats(self) -> Sound:
        said = self.words()
        return Sound(self.in_turn([said.samples] * self.draw.randint(2, 6)), said.text)

    def synthetic_voice(self) -> Sound:
        return self.synthesised(self.draw.choice(("", "+f3", "+m3")))

    def synthetic_whisper(self) -> Sound:
        return self.synthesised(self.draw.choice(("+whisper", "+whisperf")))

    def whisper(self) -> Sound:
        """A real voice's spectral envelope, with noise in place of its pitch and with no bass."""
        voice, window = self.draw.choice((self.words, self.reading, self.other_language))(), np.hanning(512)
        padded = np.pad(voice.samples, 512)
        breath, whispered = self.random.standard_normal(len(padded)), np.zeros(len(padded))
        for start in range(0, len(padded) - 512, 128):
            frame = slice(start, start + 512)
            power = np.abs(np.fft.rfft(padded[frame] * window)) ** 2
            envelope = np.sqrt(np.convolve(power, np.hanning(13), "same"))
            whispered[frame] += window * np.fft.irfft(np.fft.rfft(breath[frame] * window) * envelope)
        return Sound(filtered(whispered, lambda hertz: np.minimum(1, hertz / 900) ** 2), voice.text, voice.language)

    def singing(self) -> Sound:
        return self.timed_words(self.pick("songs"), self.draw.randint(4, 30))

    # Other sounds

    def noise(self) -> Sound:
        return Sound(recording(self.pick("noise")["path"]))

    def changed_noise(self) -> Sound:
        whole = sped_up(self.noise().samples[:: self.draw.choice((1, 1, -1))], 1.4 ** self.draw.uniform(-1, 1))
        return Sound(max((self.piece(whole, 0.4, 7) for _ in range(2)), key=level))

    def several_noises(self) -> Sound:
        return Sound(self.in_turn([self.changed_noise().samples for _ in range(self.draw.randint(2, 5))]))

    def music(self) -> Sound:
        """What a song has before its first word, or strings."""
        song = self.pick("songs")["path"]
        first_word = float(song.with_suffix(".words.tsv").read_text(encoding="utf-8").splitlines()[1].split("\t")[0])
        strings = [recording(row["path"]) for row in self.sets["nonspeech"] if row["seconds"] > 10]
        whole = self.draw.choice([recording(song)[: int((first_word - 1) * RATE)], *strings])
        return Sound(sped_up(self.piece(whole, 1, 20), 1.3 ** self.draw.uniform(-1, 1)))

    def rubbing(self) -> Sound:
        """Noise that comes and goes at about the pace of syllables, as breath or cloth on a microphone does."""
        length = int(RATE * self.draw.uniform(0.5, 8))
        knots = self.random.random(2 + int(self.draw.uniform(2, 10) * length / RATE)) ** self.draw.uniform(1, 4)
        return Sound(self.hiss(length) * np.interp(np.linspace(0, len(knots) - 1, length), range(len(knots)), knots))

    def notes(self) -> Sound:
        """Beeps, chimes and sirens."""
        partials, decay = self.draw.randint(1, 8), self.draw.choice((0, 3, 12))
        glide = self.draw.choice((0, 0, 0.3))

        def note() -> Samples:
            time = np.arange(int(RATE * self.draw.uniform(0.08, 0.9))) / RATE
            phase = 2 * np.pi * 110 * 8 ** self.draw.random() * (time + glide * self.draw.uniform(-1, 1) * time**2)
            return sum(np.sin(partial * phase) / partial for partial in range(1, partials + 1)) * np.exp(-decay * time)

        return Sound(self.in_turn([note() for _ in range(self.draw.randint(1, 8))]))

    # What happens to both

    def placed(self, samples: Samples) -> tuple[Samples, tuple[float, float]]:
        """The samples as some microphone heard them, and their times in that."""
        before, after = (int(RATE * self.draw.choice((0, 0.3, 1, 3)) * self.draw.random()) for _ in range(2))
        heard = np.pad(samples / level(samples), (before, after))
        if self.draw.random() < 0.2:
            decay = np.exp(-np.arange(RATE // 2) / RATE / self.draw.uniform(0.02, 0.1))
            echoes = np.append(1, self.random.standard_normal(len(decay)) * decay * self.draw.uniform(0.01, 0.04))
            heard = filtered(heard, lambda hertz: np.fft.rfft(echoes, 2 * len(hertz) - 2))
        background = self.draw.random()
        if background < 0.25:
            noise = np.resize(self.noise().samples, len(heard))
            heard = heard + noise / level(noise) * 10 ** (-self.draw.uniform(3, 20) / 20)
        elif background < 0.6:
            hiss = self.hiss(len(heard))
            heard = heard + hiss / level(hiss) * 10 ** (-self.draw.uniform(3, 45) / 20)
        if self.draw.random() < 0.2:
            heard = filtered(heard, lambda hertz: (hertz > 300) & (hertz < 3400))
        peak = 10 ** (-self.draw.uniform(1, self.draw.choice((15, 45))) / 20)
        return heard * peak / (np.abs(heard).max() + 1e-9), (before / RATE, (before + len(samples)) / RATE)

    def clip(self, path: Path, is_speech: bool) -> Clip:
        kinds = SPEECH if is_speech else OTHER_SOUNDS
        (make,) = self.draw.choices(list(kinds), list(kinds.values()))
        sound = make(self)
        samples, times = self.placed(sound.samples)
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes(np.round(samples * 32767).astype("<i2").tobytes())
        return Clip(path, make.__name__, sound.text, sound.language, times if is_speech else None)


# Each kind with its share. Short and odd speech has the most, since that is where the doubt is.
SPEECH: dict[Callable[[Maker], Sound], int] = {
    Maker.words: 24,
    Maker.talk: 4,
    Maker.reading: 6,
    Maker.other_language: 14,
    Maker.digit: 10,
    Maker.number: 10,
    Maker.repeats: 4,
    Maker.synthetic_voice: 4,
    Maker.synthetic_whisper: 12,
    Maker.whisper: 6,
    Maker.singing: 6,
}
OTHER_SOUNDS: dict[Callable[[Maker], Sound], int] = {
    Maker.noise: 25,
    Maker.changed_noise: 40,
    Maker.several_noises: 7,
    Maker.music: 10,
    Maker.rubbing: 10,
    Maker.notes: 8,
}
