#!/usr/bin/env python3
"""Draw docs/speed.svg from the first table of docs/performance.md."""

from html import escape
from itertools import dropwhile, takewhile
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
WIDTH, LEFT, TOP, ROW = 680, 230, 44, 26


def main() -> None:
    lines = (DOCS / "performance.md").read_text(encoding="utf-8").splitlines()
    table = list(takewhile(lambda line: line.startswith("|"), dropwhile(lambda line: not line.startswith("|"), lines)))
    cells = [[cell.strip().replace("`", "") for cell in line.split("|")] for line in table[2:]]
    bars = [(escape(f"{row[1]}, {row[2]}"), float(row[3])) for row in cells]
    scale, bottom = (WIDTH - LEFT - 60) / max(speedup for _, speedup in bars), TOP + ROW * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}" font-family="sans-serif"',
        ' font-size="13"><rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="24" font-size="15" font-weight="bold">Times as fast as faster-whisper, on two cores</text>',
    ]
    for index, (name, speedup) in enumerate(bars):
        top, length = TOP + ROW * index, speedup * scale
        parts += [
            f'<text x="{LEFT - 8}" y="{top + 14}" text-anchor="end">{name}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{length:.0f}" height="19" fill="#e3a23c"/>',
            f'<text x="{LEFT + length + 6:.0f}" y="{top + 14}">{speedup:.1f}</text>',
        ]
    parts += [
        f'<path d="M{LEFT + scale:.0f} {TOP - 4}V{bottom + 2}" stroke="#333" stroke-dasharray="4 3"/>',
        f'<text x="{LEFT + scale:.0f}" y="{bottom + 18}" text-anchor="middle">faster-whisper</text></svg>',
    ]
    (DOCS / "speed.svg").write_text("\n".join(parts) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
