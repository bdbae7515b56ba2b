"""Transcribe every recording under a folder or a bucket's URL, on Ray. A second run skips what is done."""

import argparse
import os
import sys
from collections.abc import Callable
from typing import Any

from rushlight._options import Options
from rushlight._transcriber import Transcriber
from rushlight.ray import BATCH_SIZE, transcribe

# Only now, since that module says what to install.
import pyarrow.fs  # isort: skip
import pyarrow.json  # isort: skip
import pyarrow.parquet  # isort: skip
import ray.data  # isort: skip

EXTENSIONS = "3gp,aac,ac3,aif,aiff,amr,avi,caf,flac,m4a,m4b,m4v,mka,mkv,mov,mp3,mp4,oga,ogg,opus,ts,wav,webm,wma,wmv"
# A row holds a whole transcript, and Arrow reads JSON only in blocks that hold whole rows.
JSON_BLOCK_BYTES = 1 << 28


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="rushlight-ray", description=__doc__)
    parser.add_argument("input", help="a folder that every node can read, or a URL such as s3://bucket/calls")
    parser.add_argument("output", help="the same, for the rows")
    parser.add_argument("--format", choices=["parquet", "jsonl"], default="parquet")
    parser.add_argument("--extensions", default=EXTENSIONS, help="the files to take, with commas")
    parser.add_argument("--model", "-m", default="base")
    parser.add_argument("--language", "-l", help="by default it is detected")
    parser.add_argument("--task", choices=["transcribe", "translate"], default="transcribe")
    parser.add_argument("--word-timestamps", action="store_true")
    parser.add_argument("--per-channel", action="store_true", help="take each channel or track as one speaker")
    parser.add_argument("--beam-size", type=positive)
    parser.add_argument("--initial-prompt")
    parser.add_argument("--boost", action="append", default=[], metavar="PHRASE", help="repeatable")
    parser.add_argument("--ban", action="append", default=[], metavar="PHRASE", help="repeatable")
    parser.add_argument("--address", help="the cluster's; by default one that is running here, or else a new one")
    parser.add_argument("--actors", type=positive, help="by default, as many as there is room for")
    parser.add_argument("--cpus", type=positive, help="for each actor; by default 4, or fewer on a smaller node")
    parser.add_argument("--gpus", type=float, default=0, help="for each actor")
    parser.add_argument("--files-per-batch", type=positive, default=BATCH_SIZE, help="each batch is saved when it ends")
    return parser.parse_args()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def locate(place: str) -> tuple[Any, str]:
    if "://" not in place:
        return pyarrow.fs.LocalFileSystem(), os.path.realpath(place)
    filesystem, path = pyarrow.fs.FileSystem.from_uri(place)
    return filesystem, path


def files_under(filesystem: Any, folder: str, extensions: list[str], **selection: bool) -> list[str]:
    """Those with one of the extensions, in order, without hidden ones."""
    entries = filesystem.get_file_info(pyarrow.fs.FileSelector(folder, **selection))
    paths = (it.path for it in entries if it.is_file and it.extension.lower() in extensions)
    return sorted(path for path in paths if "/." not in "/" + path.removeprefix(folder))


def paths_in_parquet(file: Any) -> Any:
    return pyarrow.parquet.ParquetFile(file).read(["path"])


def paths_in_json(file: Any) -> Any:
    only_paths = pyarrow.json.ParseOptions(pyarrow.schema([("path", "string")]), unexpected_field_behavior="ignore")
    return pyarrow.json.read_json(file, pyarrow.json.ReadOptions(block_size=JSON_BLOCK_BYTES), only_paths)


READERS: dict[str, Callable[[Any], Any]] = {"parquet": paths_in_parquet, "json": paths_in_json}


def done_in(filesystem: Any, folder: str, extension: str) -> set[str]:
    """The recordings that have rows. A file that a stopped run left half written is renamed, and counts for nothing."""
    done: set[str] = set()
    for path in files_under(filesystem, folder, [extension], allow_not_found=True):
        try:
            with filesystem.open_input_file(path) as file:
                table = READERS[extension](file)
        except pyarrow.ArrowInvalid:
            parent, _, name = path.rpartition("/")
            # Readers of datasets pass over names that start so.
            filesystem.move(path, f"{parent}/_{name}.incomplete")
            print(f"warning: {path} is incomplete, and has been renamed", file=sys.stderr)
            continue
        if "path" not in table.column_names or table["path"].null_count:
            raise ValueError(f"{path} is not from this command; give an output folder of its own")
        done.update(table["path"].to_pylist())
    return done


def run(args: argparse.Namespace) -> None:
    (source, folder), (target, output) = locate(args.input), locate(args.output)
    extensions = [it.strip(". ") for it in args.extensions.lower().split(",")]
    recordings = files_under(source, folder, extensions, recursive=True)
    if not recordings:
        raise ValueError(f"{args.input} has no files that end in {args.extensions}")
    done = done_in(target, output, "parquet" if args.format == "parquet" else "json")
    waiting = pyarrow.table({"path": [path for path in recordings if path not in done]})
    print(f"{len(recordings)} recordings, of which {len(recordings) - len(waiting)} are done", file=sys.stderr)
    if not len(waiting):
        return

    options: Options = {"language": args.language, "task": args.task, "word_timestamps": args.word_timestamps}
    options |= {"beam_size": args.beam_size, "initial_prompt": args.initial_prompt}
    options |= {"boosts": args.boost, "bans": args.ban, "per_channel": args.per_channel, "ffmpeg": True}
    # A wrong model or option should fail here and once, and not in every actor.
    Transcriber(args.model, device="cpu").transcribe_many([], **options)
    ray.init(args.address)
    size = args.files_per_batch
    blocks = [
        pyarrow.table({"path": waiting["path"][at : at + size].to_pylist()}) for at in range(0, len(waiting), size)
    ]
    sizes = {"actors": args.actors, "cpus": args.cpus, "gpus": args.gpus, "files_per_batch": size}
    rows = transcribe(ray.data.from_arrow(blocks), args.model, filesystem=source, **sizes, **options)
    # The actors may hold every CPU.
    write = rows.write_parquet if args.format == "parquet" else rows.write_json
    write(output, filesystem=target, ray_remote_args={"num_cpus": 0})
    print(f"{len(waiting)} rows were added to {args.output}; those that failed have an `error`", file=sys.stderr)


def main() -> None:
    try:
        run(parse_arguments())
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("stopped; run it again to go on", file=sys.stderr)
        sys.exit(130)


if __name__ == "__main__":
    main()
