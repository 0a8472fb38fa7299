"""Times the language server as an editor meets it, beside `lint` in this process.

    python benchmarks/editor.py [FILE.asm...]

Without files it takes a made-up kernel of 2,000 instructions. Times are medians of wall time, in
milliseconds. A burst is 30 keys, sent at once or at the pace of a held key.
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

    def burst(self, gap: float) -> int:
        time.sleep(2 * PAUSE_SECONDS)
        for _ in range(30):
            self.press_key()
            if gap:
                time.sleep(gap)
        return self.analyses()


def _lines(first: int, end: int) -> Json:
    return {"start": {"line": first, "character": 0}, "end": {"line": end, "character": 0}}


def _timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - start)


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

    jobs: dict[str, Callable[[], object]] = {
        "lint": lambda: iga_deps.lint(iga_deps.parse(text)),
        "edit": edit,
        "first hover": lambda: request("hover", position={"line": line, "character": 9}),
        "hints": lambda: request("inlayHint", range=_lines(line, line + 60)),
        "assign": assign,
    }
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(REPEAT):
        for name, job in jobs.items():
            if name in ("lint", "edit"):  # both start after a pause, with cold caches
                time.sleep(1.25 * PAUSE_SECONDS)
            times[name].append(_timed(job))
    row = {name: round(statistics.median(each), 1) for name, each in times.items()}
    bursts = {"burst": client.burst(0), "held key": client.burst(0.03)}
    client.server.communicate(b"")
    ratio = round(row["edit"] / row["lint"], 2)
    return {"kernel": path.name, "instructions": len(kernel), **row, "edit/lint": ratio, **bursts}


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
