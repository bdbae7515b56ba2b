"""The one name of faster-whisper's tokenizer module that programs read."""

from rushlight._native import known_languages

_LANGUAGE_CODES = tuple(code for code, _ in known_languages())
