#!/usr/bin/env python3
"""Hold the figures of ../shared/trust.py, for base, to the project's limits.

../shared/trust.py --bin target/release/rushlight --only noise,single,seams | benches/trust_limits.py
"""

import json
import sys

# For each measure, the count that is limited and its largest share of the whole.
LIMITS: dict[str, tuple[str, float]] = {
    "noise": ("invented", 4 / 236),
    "single": ("lost", 1 / 30),
    "seams": ("false_stops", 0.03),
}


def main() -> None:
    figures, failures = json.loads(sys.stdin.readlines()[-1]), 0
    for measure, (name, share) in LIMITS.items():
        count, total = figures[measure][name], figures[measure]["of"]
        holds = count / total <= share
        print("ok    " if holds else "FAILED", f"{measure}: {name} {count} of {total}")
        failures += not holds
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
