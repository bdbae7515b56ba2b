"""The least server that faster-whisper needs, in its fastest set-up for many clients: int8, greedy, a worker a core."""

import io
import json
import os
import sys
from email.parser import BytesParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import faster_whisper_peer


def command(model: str) -> list[str]:
    return [sys.executable, __file__, str(faster_whisper_peer.converted(model, "int8"))]


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def main() -> None:
    from faster_whisper import WhisperModel

    model = WhisperModel(sys.argv[1], device="cpu", compute_type="int8", cpu_threads=1, num_workers=os.cpu_count())

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
            parts = BytesParser().parsebytes(head + self.rfile.read(int(self.headers["Content-Length"]))).walk()
            form: dict[Any, Any] = {
                part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True) for part in parts
            }
            segments, _ = model.transcribe(io.BytesIO(form["file"]), language=form["language"].decode(), beam_size=1)
            body = json.dumps({"text": "".join(segment.text for segment in segments)}).encode()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

    server = Server(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
