"""Runs a program that serves HTTP on loopback, and offers it as JSON-RPC on stdin and stdout.

A request's method is a verb and a path, and its params are the body. The method `listen` opens a
stream of events. It runs as a script, in the program's sandbox, and its arguments are the command.
"""

import base64
import json
import os
import re
import subprocess
import sys
import threading
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import IO, Any

LOGIN = "RALPH_LOOP_RELAY_LOGIN"  # It holds `user:password`.
LISTEN, EVENT = "listen", "event"


class Relay:
    def __init__(self, port: int, login: str) -> None:
        self.port, self.writing = port, threading.Lock()
        self.headers = {
            "authorization": f"Basic {base64.b64encode(login.encode()).decode()}",
            "content-type": "application/json",
        }

    def serve(self, request: dict[str, Any]) -> None:
        answer: dict[str, object]
        try:
            if request["method"] == LISTEN:
                self._listen(request["id"], **request["params"])
            with self._open(request["method"], request["params"]) as response:
                answer = {"result": json.loads(response.read() or "{}")}
        except (OSError, HTTPException, ValueError) as error:
            answer = {"error": {"message": str(error)}}
        if "id" in request:
            self._send(json.dumps({"id": request["id"], **answer}).encode())

    def _listen(self, id: int, path: str, wanted: str, unwanted: str) -> None:
        """Answers at the first event, so that no later one is missed. The patterns choose them."""
        events = (
            line[5:].strip() for line in self._open(f"GET {path}") if line.startswith(b"data:")
        )
        for number, event in enumerate(events):
            if not number:
                self._send(b'{"id": %d, "result": {}}' % id)
            if re.search(wanted.encode(), event) and not re.search(unwanted.encode(), event):
                self._send(b'{"method": "%s", "params": %s}' % (EVENT.encode(), event))
        print("The connection closed.", file=sys.stderr, flush=True)
        os._exit(1)

    def _open(self, method: str, body: object = None) -> HTTPResponse:
        verb, _, path = method.partition(" ")
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request(verb, path, json.dumps(body).encode() if body else None, self.headers)
        if (response := connection.getresponse()).status >= 300:
            raise HTTPException(f"{method}: {response.read(2000).decode(errors='replace')}")
        return response

    def _send(self, line: bytes) -> None:
        with self.writing:
            sys.stdout.buffer.write(line + b"\n")
            sys.stdout.buffer.flush()


def _exit_with(server: "subprocess.Popen[bytes]", output: IO[bytes]) -> None:
    threading.Thread(target=lambda: sys.stderr.buffer.writelines(output), daemon=True).start()
    os._exit(server.wait())


def main() -> None:
    login = os.environ.pop(LOGIN)
    server = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert server.stdout
    for line in server.stdout:
        if address := re.search(rb"http://127\.0\.0\.1:(\d+)", line):
            break
        print(line.decode(errors="replace"), end="", file=sys.stderr)
    else:
        sys.exit(server.wait())
    watcher = threading.Thread(target=_exit_with, args=[server, server.stdout], daemon=True)
    watcher.start()
    relay = Relay(int(address[1]), login)
    for line in sys.stdin.buffer:
        threading.Thread(target=relay.serve, args=[json.loads(line)], daemon=True).start()
    server.terminate()
    watcher.join()


if __name__ == "__main__":
    main()
