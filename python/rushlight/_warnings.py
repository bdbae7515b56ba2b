"""Warnings, each shown at the caller's own line."""

import inspect
import os
import warnings


class IgnoredArgumentWarning(UserWarning):
    """One of faster-whisper's arguments was given a value that cannot be honoured."""


class TranscriptWarning(UserWarning):
    """Something went wrong without stopping the work, such as a file that ends early."""


def warn(message: str, category: type[Warning]) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_code.co_filename.startswith(os.path.dirname(__file__) + os.sep):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def ignore(argument: str, reason: str) -> None:
    warn(f"{argument} is ignored: {reason}", IgnoredArgumentWarning)
