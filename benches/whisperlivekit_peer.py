"""WhisperLiveKit with its default policy and faster-whisper's int8 encoder, in an environment of its own."""

import asyncio
import json
import sys
import time
from pathlib import Path
from typing import Any

from faster_whisper_peer import converted
from harness import CACHE, hub_file, torch_environment

HOME = CACHE / "whisperlivekit"
PERIOD, PERIOD_BYTES = 0.02, 640


def command(model: str, language: str, file: Path) -> list[str]:
    """What plays a file of 16 kHz samples, and prints a JSON line with the time and the text at each change."""
    torch_environment(HOME, ["whisperlivekit==0.2.26", "safetensors"])
    weights = [hub_file(model, name) for name in ("model.safetensors", "config.json", "generation_config.json")]
    job = {"model": model, "language": language, "file": str(file)}
    job |= {"encoder": str(converted(model, "int8")), "decoder": str(weights[0].parent)}
    return [str(HOME / "bin" / "python"), __file__, json.dumps(job)]


async def play(job: dict[str, Any]) -> None:
    from whisperlivekit import AudioProcessor, TranscriptionEngine
    from whisperlivekit.whisper import _ALIGNMENT_HEADS

    engine = TranscriptionEngine(
        decoder_model_path=job["decoder"],
        encoder_model_path=job["encoder"],
        custom_alignment_heads=_ALIGNMENT_HEADS[job["model"]].decode(),
        lan=job["language"],
        pcm_input=True,
        retention_seconds=0,
        warmup_file=str(Path(__file__).parent.parent / "samples" / "hello.flac"),
    )
    processor, samples = AudioProcessor(transcription_engine=engine), Path(job["file"]).read_bytes()
    results, started, cpu = await processor.create_tasks(), time.perf_counter(), time.process_time()

    async def feed() -> None:
        for count, at in enumerate(range(0, len(samples), PERIOD_BYTES), 1):
            await asyncio.sleep(started + count * PERIOD - time.perf_counter())
            await processor.process_audio(samples[at : at + PERIOD_BYTES])
        await processor.process_audio(b"")

    feeding = asyncio.create_task(feed())
    async for result in results:
        final = " ".join(line["text"] or "" for line in result.to_dict()["lines"])
        print(
            json.dumps([time.perf_counter() - started, final, result.buffer_transcription, time.process_time() - cpu])
        )
    await feeding
    await processor.cleanup()


if __name__ == "__main__":
    asyncio.run(play(json.loads(sys.argv[1])))
