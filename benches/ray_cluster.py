#!/usr/bin/env python3
"""Time rushlight-ray on two local nodes of one CPU, beside the command on two. It needs rushlight[ray].

    python benches/ray_cluster.py [--copies N] CLIP...

Ray's start-up is left out: its time runs from when the first actor opens a batch to when the last rows are written.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.parquet

SCRIPTS = Path(sys.executable).parent
FLAGS = ["--model", "base", "--language", "en"]


def command_seconds(files: list[Path]) -> float:
    start = time.perf_counter()
    subprocess.run(
        [SCRIPTS / "rushlight", "-q", "--threads", "2", *FLAGS, *files], stdout=subprocess.DEVNULL, check=True
    )
    return time.perf_counter() - start


def ray_seconds(audio: Path, rows: Path, temporary: Path) -> float:
    # An actor makes a folder in here for each batch.
    os.environ |= {"TMPDIR": str(temporary), "RAY_TMPDIR": "/tmp", "RAY_USAGE_STATS_ENABLED": "0"}
    # Ray reads this when it is imported. It keeps the cluster on loopback, on Linux too.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        cluster.add_node(**node)
        run = subprocess.Popen([SCRIPTS / "rushlight-ray", audio, rows, "--address", cluster.address, *FLAGS])
        while run.poll() is None and not any(it.is_dir() for it in temporary.glob("tmp*")):
            time.sleep(0.02)
        start = time.time()
        if run.wait():
            sys.exit("rushlight-ray failed")
        return max(it.stat().st_mtime for it in rows.iterdir()) - start
    finally:
        cluster.shutdown()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", nargs="+", type=Path)
    parser.add_argument("--copies", type=int, default=4)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        audio, rows, temporary = (Path(folder) / name for name in ("audio", "rows", "temporary"))
        audio.mkdir()
        temporary.mkdir()
        files = [
            Path(shutil.copy(clip, audio / f"{at}-{clip.name}")) for at in range(args.copies) for clip in args.clips
        ]
        before, on_ray, after = command_seconds(files), ray_seconds(audio, rows, temporary), command_seconds(files)
        duration = sum(pyarrow.parquet.read_table(rows)["duration"].to_pylist())
    print(f"{len(files)} files: the command {before:.1f} and {after:.1f} s, Ray {on_ray:.1f} s")
    print(f"Ray's throughput over the command's: {(before + after) / 2 / on_ray:.2f}")
    print(f"hours of audio for each hour of a core: {duration / on_ray / 2:.1f}")


if __name__ == "__main__":
    main()
