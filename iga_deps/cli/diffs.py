"""`lint --diff`."""

import difflib
import io
import os

from iga_deps.kernel.markers import quoted


class _Matcher(difflib.SequenceMatcher[bytes]):
    """Takes linear time, where difflib's search is quadratic or worse on code that repeats.

    It relies on what a repair does: it changes, inserts and removes a few lines, and moves none.
    """

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(None, [], [])
        self.old, self.new = old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        old, new = self.old, self.new
        blocks: list[difflib.Match] = []
        i, j = self._next_match(0, 0)
        while i < len(old):
            size = 1
            while i + size < len(old) and j + size < len(new) and old[i + size] == new[j + size]:
                size += 1
            blocks.append(difflib.Match(i, j, size))
            i, j = self._next_match(i + size, j + size)
        return [*blocks, difflib.Match(len(old), len(new), 0)]

    def _next_match(self, i: int, j: int) -> tuple[int, int]:
        """The nearest pair of equal lines from `i` and `j` on, or the ends of both texts."""
        old, new = self.old, self.new
        in_old: dict[bytes, int] = {}
        in_new: dict[bytes, int] = {}
        for step in range(max(len(old) - i, len(new) - j)):
            if j + step < len(new):
                in_new.setdefault(new[j + step], j + step)
                if new[j + step] in in_old:
                    return in_old[new[j + step]], j + step
            if i + step < len(old):
                in_old.setdefault(old[i + step], i + step)
                if old[i + step] in in_new:
                    return i + step, in_new[old[i + step]]
        return len(old), len(new)


def unified_diff(path: str, before: bytes, after: bytes) -> bytes:
    """One that `patch -p0` applies."""
    if before == after:
        return b""
    old, new = io.BytesIO(before).readlines(), io.BytesIO(after).readlines()
    name = os.fsencode(path) if path.isprintable() else quoted(path)
    name += b"\t" if b" " in name else b""  # or `patch` would end the name at the blank
    lines = [b"--- %b\n" % name, b"+++ %b\n" % name]
    for hunk in _Matcher(old, new).get_grouped_opcodes():
        ranges = _range(hunk[0][1], hunk[-1][2]), _range(hunk[0][3], hunk[-1][4])
        lines.append(b"@@ -%b +%b @@\n" % ranges)
        for kind, i, old_end, j, new_end in hunk:
            lines += [(b" " if kind == "equal" else b"-") + line for line in old[i:old_end]]
            lines += [] if kind == "equal" else [b"+" + line for line in new[j:new_end]]
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in lines
    )


def _range(start: int, end: int) -> bytes:
    return b"%d,%d" % (start + (end > start), end - start)
