"""Model names and times, as faster-whisper has them."""

import os
import re
import shutil

from rushlight import _native

# The conversions to CTranslate2 that are known to be of the original checkpoints.
_CONVERSIONS = {
    r"(?:systran|guillaumekln|rhasspy|mobiuslabsgmbh|dropbox-dash|deepdml)/faster-whisper-(.+?)(?:-int8|-ct2)?": "{}",
    r"(?:systran|rhasspy)/faster-distil-whisper-(.+?)(?:-int8)?": "distil-{}",
    r"distil-whisper/(.+)-ct2": "{}",
    r"([^/]+)[.-]int8": "{}",
}


def _original(model: str | os.PathLike[str]) -> str:
    """The checkpoint that one of faster-whisper's names stands for. Any other name stays as it is."""
    if isinstance(model, os.PathLike):
        return os.path.abspath(model)
    matches = ((re.fullmatch(pattern, model.lower()), form) for pattern, form in _CONVERSIONS.items())
    names = (form.format(match[1]) for match, form in matches if match)
    return next((name for name in names if name in available_models()), model)


def _token(use_auth_token: str | bool | None) -> str | None:
    return use_auth_token if isinstance(use_auth_token, str) else "" if use_auth_token is False else None


def available_models() -> list[str]:
    """The short names of the models."""
    return _native.known_models()


def download_model(
    size_or_id: str,
    output_dir: str | os.PathLike[str] | None = None,
    local_files_only: bool = False,
    cache_dir: str | os.PathLike[str] | None = None,
    revision: str | None = None,
    use_auth_token: str | bool | None = None,
) -> str:
    """Download a model into the cache, copy it to `output_dir` if there is one, and return its folder."""
    hub = {"offline": local_files_only, "cache_dir": cache_dir, "revision": revision, "token": _token(use_auth_token)}
    folder = _native.download(_original(size_or_id), hub)
    return os.fspath(folder if output_dir is None else shutil.copytree(folder, output_dir, dirs_exist_ok=True))


def format_timestamp(seconds: float, always_include_hours: bool = False, decimal_marker: str = ".") -> str:
    """`MM:SS.mmm`, with `HH:` before it where there are hours."""
    if not seconds >= 0:
        raise ValueError(f"a timestamp must be 0 or more, not {seconds}")
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    clock = f"{whole // 60 % 60:02}:{whole % 60:02}{decimal_marker}{milliseconds:03}"
    return f"{whole // 3600:02}:{clock}" if always_include_hours or whole >= 3600 else clock
