"""The package's version."""

from rushlight._native import VERSION

__version__ = VERSION
