"""What a host runs at every prompt and every end of turn, loop or no loop.

Most of those concern no loop. They are ruled out here from the raw bytes, because even importing
`json` would double the time. Whatever may matter goes on to be read properly.
"""

import os
import sys

from ralph_loop.system import paths


def main() -> None:
    host, event = sys.argv[1:3]
    payload = sys.stdin.buffer.read()
    if "RALPH_LOOP_ID" in os.environ:  # This is a loop's own agent or oracle.
        return
    try:
        may_matter = _may_have_loop(host, payload) or _may_start_loop(payload)
    except OSError:
        may_matter = True  # The handler will say what is wrong.
    if may_matter:
        import gc

        gc.set_threshold(50_000)  # Collecting while the modules load would free nothing.
        from ralph_loop.hosts.hooked import handler

        handler.handle(host, event, payload, project_copy="--project" in sys.argv)
        os._exit(0)  # All is written, and a normal exit would add a tenth to the time.


def _may_have_loop(host: str, payload: bytes) -> bool:
    if host == "gemini":  # Its conversation's id is the one that opens the transcript.
        transcript = payload.partition(b'"transcript_path":')[2].split(b'"', 2)[1:2]
        payload += _read(os.fsdecode(b"".join(transcript)), 200)
    for key in (b'"session_id":', b'"sessionId":'):
        for rest in payload.split(key)[1:]:
            conversation = rest.partition(b'"')[2].partition(b'"')[0].decode(errors="replace")
            if record := _read(paths.link_file(host, conversation)):
                folder = os.path.join(paths.projects(), os.fsdecode(record))
                state = _read(os.path.join(folder, "state.json"))
                if b'"ending": "cancelled"' in state:  # A cancel in mid-turn leaves us the ending.
                    return not os.path.exists(os.path.join(folder, "change.diff"))
                if b'"ending": "done"' not in state:
                    return True
    return False


def _may_start_loop(payload: bytes) -> bool:
    prompt = payload.partition(b'"prompt":')[2].lower()
    if not prompt or b"ralph" in prompt or b"ulw" in prompt or b"ultrawork" in prompt:
        return bool(prompt)
    configs, folder = [paths.user_config()], os.getcwd()
    while folder != os.path.dirname(folder):
        configs.append(paths.project_config(folder))
        folder = os.path.dirname(folder)
    return any(b"keywords" in _read(path).lower() for path in configs)


def _read(path: str, size: int = -1) -> bytes:
    if not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        return file.read(size)
