"""A server in a process of its own, and a client plain enough to misbehave."""

import json
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPResponse
from pathlib import Path

BOUNDARY = "rushlight-bench-boundary"


@dataclass
class Served:
    pid: int
    port: int
    temporary: Path

    def status(self, field: str) -> int:
        """A number from Linux's account of the process, such as VmRSS in kB."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))

    def send(self, audio: bytes, fields: dict[str, str], share: float = 1.0, pause: float = 0.0) -> socket.socket:
        """Send this share of a request, in ten pieces with a pause after each."""
        head = f"--{BOUNDARY}\r\nContent-Disposition: form-data; name="
        parts = "".join(f'{head}"{name}"\r\n\r\n{value}\r\n' for name, value in fields.items())
        body = f'{parts}{head}"file"; filename="audio"\r\n\r\n'.encode() + audio + f"\r\n--{BOUNDARY}--\r\n".encode()
        connection = socket.create_connection(("127.0.0.1", self.port))
        connection.sendall(
            f"POST /v1/audio/transcriptions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
            f"Content-Type: multipart/form-data; boundary={BOUNDARY}\r\n\r\n".encode()
        )
        end = int(len(body) * share)
        for piece in range(10):
            connection.sendall(body[end * piece // 10 : end * (piece + 1) // 10])
            if pause:
                time.sleep(pause)
        return connection

    def transcribe(self, audio: bytes, fields: dict[str, str], pause: float = 0.0) -> tuple[int, str]:
        """The status, and the text if there is one."""
        with self.send(audio, fields, pause=pause) as connection, HTTPResponse(connection) as response:
            response.begin()
            # A stream's last event has the text too.
            last = [line for line in response.read().decode().split("\n") if "{" in line][-1]
            return response.status, json.loads(last.removeprefix("data: ")).get("text", "")


@contextmanager
def serve(command: list[str]) -> Iterator[Served]:
    """Run a server that prints its address once it is ready, with a temporary folder of its own."""
    with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile("r") as log:
        environment = {name: value for name, value in os.environ.items() if name != "RUSHLIGHT_API_KEY"}
        process = subprocess.Popen(command, stdout=log, stderr=log, env={**environment, "TMPDIR": folder})
        try:
            while not (found := re.search(r"http://127\.0\.0\.1:(\d+)", Path(log.name).read_text())):
                if process.poll() is not None:
                    raise SystemExit(Path(log.name).read_text())
                time.sleep(0.1)
            yield Served(process.pid, int(found[1]), Path(folder))
        finally:
            process.kill()
            process.wait()
