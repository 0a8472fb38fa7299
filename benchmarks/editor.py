"""Times the language server as an editor meets it, beside `lint` in this process.

    python benchmarks/editor.py [FILE.asm...]

Without files it takes a made-up kernel of 2,000 instructions. Times are medians in milliseconds:
`edit` is the server's CPU time for one key, and the columns after `edit/lint` are what the editor
waits. The last two count the analyses for 30 keys, sent at once and at the pace of a held key.
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import iga_deps
from iga_deps.server.session import PAUSE_SECONDS
from shapes import shape_text

REPEAT = 15
Json = dict[str, Any]


class Client:
    """Speaks the protocol directly, so that no library's time is taken for the server's."""

    def __init__(self, path: Path, text: str) -> None:
        command = [sys.executable, "-P", "-m", "iga_deps", "server"]
        self.server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.file = {"uri": path.absolute().as_uri()}
        self.version = 0
        resolving = {"codeAction": {"resolveSupport": {"properties": ["edit"]}}}
        self.ask("initialize", capabilities={"textDocument": resolving})
        item = {**self.file, "languageId": "asm", "version": 0, "text": text}
        self.send("textDocument/didOpen", {"textDocument": item})
        self.analyses()

    def send(self, method: str, params: Json, **identity: int) -> None:
        assert self.server.stdin is not None
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **identity})
        self.server.stdin.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
        self.server.stdin.flush()

    def receive(self) -> Any:
        assert self.server.stdout is not None
        size = int(self.server.stdout.readline().split()[1])
        while self.server.stdout.readline().strip():
            pass
        return json.loads(self.server.stdout.read(size))

    def ask(self, method: str, **params: object) -> Any:
        self.send(method, params, id=1)
        while "id" not in (answer := self.receive()):
            pass
        return answer["result"]

    def press_key(self) -> None:
        """A blank at the start of the text, which changes nothing that the server could know."""
        self.version += 1
        change = {"range": _lines(0, 0), "text": " "}
        file = {**self.file, "version": self.version}
        self.send("textDocument/didChange", {"textDocument": file, "contentChanges": [change]})

    def analyses(self) -> int:
        """Waits for the diagnostics of the last key, and counts those that were sent."""
        count = 1
        while self.receive()["params"]["version"] != self.version:
            count += 1
        return count

    def cpu_seconds(self) -> float:
        time.sleep(0.01)  # Linux brings the figure up to date when the process goes to sleep
        return int(Path(f"/proc/{self.server.pid}/schedstat").read_text().split()[0]) / 1e9

    def burst(self, gap: float) -> int:
        time.sleep(2 * PAUSE_SECONDS)
        for _ in range(30):
            self.press_key()
            if gap:
                time.sleep(gap)
        return self.analyses()


def _lines(first: int, end: int) -> Json:
    return {"start": {"line": first, "character": 0}, "end": {"line": end, "character": 0}}


def _timed(call: Callable[[], object], clock: Callable[[], float]) -> float:
    start = clock()
    call()
    return 1000 * (clock() - start)


def measure(path: Path, text: str) -> Json:
    kernel = iga_deps.parse(text)
    line = (kernel.line(len(kernel) // 2) or 1) - 1
    client = Client(path, text)

    def request(method: str, **params: object) -> Any:
        return client.ask(f"textDocument/{method}", textDocument=client.file, **params)

    def edit() -> None:
        client.press_key()
        client.analyses()

    def assign() -> None:
        actions = request("codeAction", range=_lines(line, line), context={"diagnostics": []})
        client.ask("codeAction/resolve", **actions[-1])

    def hover() -> None:
        request("hover", position={"line": line, "character": 9})

    jobs: dict[str, tuple[Callable[[], object], Callable[[], float]]] = {
        "lint": (lambda: iga_deps.lint(iga_deps.parse(text)), time.process_time),
        "edit": (edit, client.cpu_seconds),
        "answer": (edit, time.perf_counter),
        "first hover": (hover, time.perf_counter),
        "hints": (lambda: request("inlayHint", range=_lines(line, line + 60)), time.perf_counter),
        "assign": (assign, time.perf_counter),
    }
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(REPEAT):
        for name, (job, clock) in jobs.items():
            if name in ("lint", "edit", "answer"):  # each after a pause, with cold caches
                time.sleep(1.25 * PAUSE_SECONDS)
            times[name].append(_timed(job, clock))
    medians = {name: round(statistics.median(each), 1) for name, each in times.items()}
    row = {"kernel": path.name, "instructions": len(kernel)}
    row |= {"lint": medians["lint"], "edit": medians["edit"]}
    row |= {"edit/lint": round(medians["edit"] / medians["lint"], 2), **medians}
    row |= {"burst": client.burst(0), "held key": client.burst(0.03)}
    client.server.communicate(b"")
    return row


def main(paths: list[str]) -> None:
    texts = {Path(path): Path(path).read_text() for path in paths}
    if not texts:
        plain = iga_deps.parse(shape_text("diamonds", 2000, "xehpc"))
        texts[Path("diamonds.asm")] = iga_deps.assign(plain).text
    rows = [measure(path, text) for path, text in texts.items()]
    for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main(sys.argv[1:])
