"""What the speed and quality checks share: their Python environment, the recordings, running and scoring."""

import difflib
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

CACHE = Path.home() / ".cache" / "rushlight-compare"
PACKAGES = ["faster-whisper==1.2.1", "jiwer", "safetensors", "transformers"]


@dataclass
class Recording:
    path: Path
    text: str | None


@dataclass
class Run:
    seconds: float
    peak_mb: float
    results: list[dict[str, Any]]
    stages: dict[str, float]

    @property
    def texts(self) -> list[str]:
        return [result["text"] for result in self.results]


def enter_virtual_environment() -> None:
    """Start this script again with the packages that it needs, installing them the first time."""
    venv = CACHE / "venv"
    if Path(sys.prefix) == venv:
        return
    python = str(venv / "bin" / "python")
    if not (venv / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PACKAGES], check=True)
        (venv / "ready").touch()
    os.execve(python, [python, *sys.argv], {**os.environ, "TRANSFORMERS_VERBOSITY": "error"})


def torch_environment(home: Path, packages: list[str]) -> None:
    """Install a Python with PyTorch for the CPU and these packages, once."""
    if not (home / "ready").exists():
        # OpenVINO's export needs a PyTorch that still has torch.jit.trace.
        base = ["python=3.11", "pytorch-cpu=2.10", "torchvision=*=cpu*", "torchaudio=*=cpu*", "pip"]
        subprocess.run(["micromamba", "create", "-q", "-y", "-p", home, "-c", "conda-forge", *base], check=True)
        subprocess.run([home / "bin" / "python", "-m", "pip", "install", "-q", "torch==2.10.*", *packages], check=True)
        (home / "ready").touch()


def hub_file(model: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(f"openai/whisper-{model}", name))


def read_set(folder: Path, name: str) -> list[Recording]:
    """One set of a folder's manifest.jsonl, whose lines have `set`, `path` and `text`."""
    rows = map(json.loads, (folder / "manifest.jsonl").read_text(encoding="utf-8").splitlines())
    return [Recording(folder / row["path"], row["text"]) for row in rows if row["set"] == name]


def with_transcript(path: Path) -> Recording:
    beside = path.with_suffix(".txt")
    return Recording(path, beside.read_text(encoding="utf-8-sig") if beside.exists() else None)


def measure(command: list[str]) -> tuple[float, float, subprocess.CompletedProcess[str]]:
    """Wall seconds, peak resident megabytes and the output of one process."""
    with tempfile.NamedTemporaryFile("r") as peak:
        timed = ["/usr/bin/time", "-f", "%M", "-o", peak.name, *command]
        start = time.perf_counter()
        done = subprocess.run(timed, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start
        if done.returncode:
            sys.exit(f"{done.stderr[-2000:]}\n{command[0]} failed with status {done.returncode}")
        return seconds, int(peak.read()) / 1024, done


def run_rushlight(binary: str, flags: list[str], recordings: list[Recording]) -> Run:
    files = [str(recording.path) for recording in recordings]
    seconds, peak_mb, done = measure([binary, "--device", "cpu", "--profile", "-f", "json", *flags, *files])
    lines = [line.split(": ") for line in done.stderr.splitlines() if line.startswith("profile: ")]
    stages = {stage: float(spent.removesuffix(" s")) for _, stage, spent in lines}
    return Run(seconds, peak_mb, [json.loads(line) for line in done.stdout.split("\n") if line], stages)


@cache
def normalizer(english: bool) -> Any:
    from transformers.models.whisper.english_normalizer import BasicTextNormalizer, EnglishTextNormalizer

    if not english:
        return BasicTextNormalizer()
    return EnglishTextNormalizer(json.loads(hub_file("base", "normalizer.json").read_text(encoding="utf-8")))


def error_rate(recordings: list[Recording], texts: list[str], english: bool) -> float:
    """Percent of words wrong for English, and of characters otherwise. NaN if no recording has a transcript."""
    import jiwer

    normalize, score = normalizer(english), jiwer.wer if english else jiwer.cer
    pairs = [(normalize(r.text), normalize(text)) for r, text in zip(recordings, texts, strict=True) if r.text]
    return 100 * float(score([pair[0] for pair in pairs], [pair[1] for pair in pairs])) if pairs else float("nan")


def convert(recording: Recording, path: Path, *flags: str) -> Recording:
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-i", recording.path, *flags, path], check=True)
    return Recording(path, recording.text)


def matching_places(left: list[str], right: list[str]) -> list[tuple[int, int]]:
    """Where each word that the two lists share stands in each, in order."""
    blocks = difflib.SequenceMatcher(None, left, right, autojunk=False).get_matching_blocks()
    return [(first + index, second + index) for first, second, count in blocks for index in range(count)]


def long_words(recordings: list[Recording]) -> list[str]:
    """The transcripts' words of seven letters or more."""
    words = {word for recording in recordings for word in (recording.text or "").lower().split()}
    return sorted(word for word in words if len(word) >= 7 and word.isalpha())


@cache
def licence_words() -> list[str]:
    """Words with no tie to the audio: the Apache licence's long ones, in a fixed random order."""
    text = (Path(__file__).parent.parent / "LICENSE-APACHE").read_text(encoding="utf-8")
    words = long_words([Recording(Path(), text)])
    return random.Random(0).sample(words, len(words))
