"""When each word of a live transcript appeared, against when it was spoken."""

import csv
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import matching_places


def plain_words(text: str) -> list[str]:
    words = ("".join(filter(str.isalnum, word)).lower() for word in text.split())
    return [word for word in words if word]


def true_ends(path: Path, offline: dict[str, Any]) -> list[tuple[str, float]]:
    """Each word and its end, from the labels beside the recording or else from its offline transcript."""
    labels = path.with_suffix(".words.tsv")
    if labels.exists():
        rows = list(csv.DictReader(labels.read_text(encoding="utf-8").splitlines(), delimiter="\t"))
    else:
        rows = [word for segment in offline["segments"] for word in segment["words"]]
    return [(word, float(row["end"])) for row in rows for word in plain_words(row["word"])]


@dataclass
class Display:
    """What a reader of one stream has been shown. Times are from the start of its audio."""

    text: str = ""
    # When each word first stood at each place in the text: at all, and as final.
    first: dict[tuple[int, str], float] = field(default_factory=dict)
    final: dict[tuple[int, str], float] = field(default_factory=dict)

    def show(self, at: float, final: str, tentative: str) -> None:
        self.text = final
        for times, text in ((self.final, final), (self.first, final + tentative)):
            for place in enumerate(plain_words(text)):
                times.setdefault(place, at)

    def follow(self, at: float, event: dict[str, Any]) -> None:
        """Take in one of rushlight's events."""
        if event["type"] == "final":
            self.show(at, self.text + event["text"], "")
        elif event["type"] == "tentative":
            self.show(at, self.text, event["text"])

    def latencies(self, ends: list[tuple[str, float]]) -> list[tuple[float, float, float]]:
        """For each word that is right: its true end, and how long after that it first came and was final."""
        words = plain_words(self.text)
        pairs = [(ends[true][1], (own, words[own])) for true, own in matching_places([it[0] for it in ends], words)]
        return [
            (end, min(self.first.get(it, self.final[it]), self.final[it]) - end, self.final[it] - end)
            for end, it in pairs
        ]
