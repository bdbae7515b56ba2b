"""faster-whisper's settings for its speech detector. Ours is another, so a change to any of them gives a warning."""

import math
from dataclasses import dataclass


@dataclass
class VadOptions:
    threshold: float = 0.5
    neg_threshold: float | None = None
    min_speech_duration_ms: int = 0
    max_speech_duration_s: float = math.inf
    min_silence_duration_ms: int = 2000
    speech_pad_ms: int = 400
