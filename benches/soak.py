#!/usr/bin/env python3
"""Send a server good, damaged, slow and abandoned requests, and fail if it leaks or gets a text wrong.

    benches/soak.py --speech FOLDER [--requests 2000]

The folder needs a manifest.jsonl with the set `short`. It reads the server's state from Linux's /proc.
"""

import argparse
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from harness import read_set, run_rushlight
from served import Served, serve

KINDS = {"good": 30, "streamed": 10, "slow": 10, "damaged": 15, "not audio": 10, "cut off": 10, "abandoned": 15}
WARM_UP, CLIENTS, MOST_GROWTH = 100, 8, 1.15
# Long enough for the server's spare threads to end.
SETTLING_SECONDS = 3


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--speech", type=Path, required=True)
    parser.add_argument("--bin", default="target/release/rushlight")
    parser.add_argument("--model", default="base")
    parser.add_argument("--requests", type=int, default=2000)
    return parser.parse_args()


def request(server: Served, clips: list[tuple[bytes, str]], seed: int) -> tuple[str, bool]:
    """Its kind, and whether the answer was right."""
    rng = random.Random(seed)
    (audio, expected), [kind] = rng.choice(clips), rng.choices(list(KINDS), list(KINDS.values()))
    fields = {"stream": "true"} if kind == "streamed" or (kind == "abandoned" and rng.random() < 0.5) else {}
    if kind in ("cut off", "abandoned"):
        with server.send(audio, fields, share=rng.random() if kind == "cut off" else 1.0):
            time.sleep(0.3 * rng.random())
        return kind, True
    if kind == "not audio":
        return kind, server.transcribe(b"These are notes.\n" * rng.randrange(1000), fields)[0] == 400
    if kind == "damaged":
        at = rng.randrange(len(audio)) >> rng.randrange(12)
        damaged = audio[:at] + rng.randbytes(500) + audio[at + 500 : rng.randrange(len(audio))]
        return kind, server.transcribe(damaged, fields)[0] in (200, 400)
    return kind, server.transcribe(audio, fields, pause=0.1 if kind == "slow" else 0.0) == (200, expected)


def state(server: Served) -> dict[str, int]:
    time.sleep(SETTLING_SECONDS)
    threads = [name.read_text() for name in Path(f"/proc/{server.pid}/task").glob("*/comm")]
    return {
        "MB": server.status("VmRSS") // 1024,
        # candle starts one pool for the process when it first needs it. Its threads have a name each, so a second
        # pool would still count.
        "threads": len(threads) - len({name for name in threads if name.startswith("candle-bp-")}),
        "open files": len(list(Path(f"/proc/{server.pid}/fd").iterdir())),
        "temporary files": len(list(server.temporary.iterdir())),
    }


def main() -> None:
    args = parse_arguments()
    recordings = read_set(args.speech, "short")
    texts = run_rushlight(args.bin, ["--model", args.model], recordings).texts
    clips = [(recording.path.read_bytes(), text.strip()) for recording, text in zip(recordings, texts, strict=True)]
    outcomes: Counter[tuple[str, bool]] = Counter()
    with serve([args.bin, "serve", "--device", "cpu", "--port", "0", "--model", args.model]) as server:
        states = [state(server)]
        for seeds in (range(WARM_UP), range(WARM_UP, args.requests)):
            with ThreadPoolExecutor(CLIENTS) as pool:
                outcomes.update(pool.map(partial(request, server, clips), seeds))
            states.append(state(server))
    for count, found in zip((0, WARM_UP, args.requests), states, strict=True):
        print(f"after {count:5} requests:", ", ".join(f"{value} {name}" for name, value in found.items()))
    print(
        ", ".join(
            f"{count} {kind}{'' if is_right else ' WRONG'}" for (kind, is_right), count in sorted(outcomes.items())
        )
    )
    fresh, warm, last = states
    has_leaked = last.pop("MB") > MOST_GROWTH * warm["MB"] or any(last[name] > fresh[name] for name in last)
    if has_leaked or not all(is_right for _, is_right in outcomes):
        sys.exit("the server leaked, or gave a wrong answer")


if __name__ == "__main__":
    main()
