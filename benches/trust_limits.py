#!/usr/bin/env python3
"""Hold the figures of ../shared/trust.py to the project's limits.

../shared/trust.py --bin target/release/rushlight --only noise,single,seams | benches/trust_limits.py
../shared/trust.py --bin target/release/rushlight --only noise,single --model tiny | benches/trust_limits.py tiny
"""

import json
import sys

# For each model and measure, the count that is limited and its largest share of the whole.
LIMITS: dict[str, dict[str, tuple[str, float]]] = {
    "base": {"noise": ("invented", 4 / 236), "single": ("lost", 1 / 30), "seams": ("false_stops", 0.03)},
    "tiny": {"noise": ("invented", 8 / 236), "single": ("lost", 2 / 30)},
}


def main() -> None:
    model = sys.argv[1] if sys.argv[1:] else "base"
    figures, failures = json.loads(sys.stdin.readlines()[-1]), 0
    for measure, (name, share) in LIMITS[model].items():
        count, total = figures[measure][name], figures[measure]["of"]
        holds = count / total <= share
        print("ok    " if holds else "FAILED", f"{model}, {measure}: {name} {count} of {total}")
        failures += not holds
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
