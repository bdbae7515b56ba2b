"""OpenVINO GenAI with int8 weights, in an environment and a process of its own."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from harness import CACHE, torch_environment

HOME = CACHE / "openvino"
PYTHON = HOME / "bin" / "python"
PACKAGES = ["optimum-intel", "openvino-genai", "nncf", "soundfile", "librosa"]
RATE = 16_000
# This keeps its telemetry off.
os.environ["CI"] = "true"


def exported(model: str) -> Path:
    """Install OpenVINO and export the hub checkpoint to its format, once each."""
    torch_environment(HOME, PACKAGES)
    folder = CACHE / f"{model}-openvino"
    if not (folder / "ready").exists():
        options = ["--model", f"openai/whisper-{model}", "--weight-format", "int8"]
        subprocess.run([HOME / "bin" / "optimum-cli", "export", "openvino", *options, folder], check=True)
        (folder / "ready").touch()
    return folder


def samples(path: str) -> list[float]:
    command = ["ffmpeg", "-nostdin", "-v", "error", "-i", path, "-ar", str(RATE), "-ac", "1", "-f", "f32le", "-"]
    return list(memoryview(subprocess.run(command, capture_output=True, check=True).stdout).cast("f"))


def transcribe(job: dict[str, Any]) -> None:
    import openvino_genai

    options = {"num_beams": job["beam"]}
    options |= {"language": f"<|{job['language']}|>", "task": "transcribe"} if job["language"] else {}
    start = time.perf_counter()
    pipeline = openvino_genai.WhisperPipeline(job["folder"], "CPU", INFERENCE_NUM_THREADS=job["threads"])
    seconds, texts = time.perf_counter() - start, []
    # It reads no audio files, so their decoding is left out of its time.
    for sound in map(samples, job["files"]):
        start = time.perf_counter()
        texts.append(str(pipeline.generate(sound, return_timestamps=len(sound) > 30 * RATE, **options)))
        seconds += time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "results": [{"text": text} for text in texts]}))


if __name__ == "__main__":
    transcribe(json.loads(sys.argv[1]))
