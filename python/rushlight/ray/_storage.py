"""Lists a folder's files, and writes and reads the rows in one, through Arrow."""

import hashlib
import json
import sys
from collections.abc import Callable
from typing import Any

import pyarrow.fs
import pyarrow.json
import pyarrow.parquet

# A row holds a whole transcript, and Arrow reads JSON only in blocks that hold whole rows.
JSON_BLOCK_BYTES = 1 << 28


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


def write_json(rows: Any, file: Any) -> None:
    file.write("".join(json.dumps(row) + "\n" for row in rows.to_pylist()).encode())


READERS: dict[str, Callable[[Any], Any]] = {"parquet": paths_in_parquet, "json": paths_in_json}
WRITERS: dict[str, Callable[[Any, Any], None]] = {"parquet": pyarrow.parquet.write_table, "json": write_json}


def save(filesystem: Any, folder: str, extension: str, rows: Any) -> Any:
    """Write a batch to a file named for its recordings, so that a retry replaces it. Returns only their paths."""
    name = hashlib.sha256(json.dumps(rows["path"].to_pylist()).encode()).hexdigest()[:32]
    with filesystem.open_output_stream(f"{folder}/{name}.{extension}") as file:
        WRITERS[extension](rows, file)
    return rows.select(["path"])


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
