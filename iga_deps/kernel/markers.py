"""Line markers, by which a preprocessor says which file and line its output came from."""

import re
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.kernel.bisection import count_below

COMMENT: Final = rb"//[^\n]*|/\*(?s:.*?)\*/"
# A preprocessor writes `# 5 "k.asm"` or `#line 5 "k.asm"`. The assembler refuses those, so expanded
# text that is written out has `//.line 5 "k.asm"` instead.
MARKER: Final = (
    rb'(?m:^)[ \t]*(?:#[ \t]*(?:line)?|//\.line)[ \t]*(\d{1,10})\b[ \t]*(?:"((?:\\.|[^"\\\n])*)")?'
)
STANDARD_INPUT: Final = "<stdin>"


@final
class Marker:
    """The text after the marker at `offset` begins with line `line` of `path`."""

    def __init__(self, offset: int, line: int, path: str) -> None:
        self.offset: Final = offset
        self.line: Final = line
        self.path: Final = path


@final
class Markers:
    """All those of one text. `mix_files` says whether its code comes from more than one file."""

    def __init__(self, data: bytes, path: str) -> None:
        self.all: Final = _find(data, path) if b"#" in data or b"//.line" in data else []
        self._offsets: Final = vec[i64]([marker.offset for marker in self.all])
        self.mix_files: Final = len(self.all) > 0 and len(self._files_with_code(data, path)) > 1

    def before(self, offset: int) -> Marker | None:
        count = count_below(self._offsets, offset + 1)
        return self.all[count - 1] if count else None

    def line_on_return(self, offset: int, path: str) -> int:
        """The line at which `path` goes on, after the included file in which `offset` lies."""
        for position in range(count_below(self._offsets, offset + 1), len(self.all)):
            if self.all[position].path == path:
                return self.all[position].line
        return 0

    def _files_with_code(self, data: bytes, path: str) -> set[str]:
        no_code = re.compile(rb"(?:[\s;]+|#[^\n]*|\A\xef\xbb\xbf|%b)*+" % COMMENT)
        paths = [path, *[marker.path for marker in self.all]]
        starts, ends = [0, *self._offsets], [*self._offsets, len(data)]
        return {
            paths[n] for n in range(len(paths)) if not no_code.fullmatch(data, starts[n], ends[n])
        }


def _find(data: bytes, own_path: str) -> list[Marker]:
    markers: list[Marker] = []
    path = own_path
    for match in re.finditer(MARKER + rb"[^\n]*\n|" + COMMENT, data):
        if match[1] is not None:
            name = path if match[2] is None else unquoted(match[2])
            path = own_path if name == STANDARD_INPUT else name
            markers.append(Marker(match.end(), int(match[1]), path))
    return markers


def unquoted(name: bytes) -> str:
    """A file name from between the quotes of a marker, where it has C's escapes."""
    return re.sub(rb"\\([0-3][0-7][0-7]|.)", _unescaped, name).decode("utf-8", "surrogateescape")


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 8)]) if len(escape[1]) == 3 else escape[1].replace(b"n", b"\n")


def quoted(path: str) -> bytes:
    """A file name as a string of C, which is how both a marker and a diff write it."""
    name = path.encode("utf-8", "surrogateescape")
    return b'"%b"' % re.sub(rb'["\\\x00-\x1f\x7f]|\xc2[\x80-\x9f]', _escaped, name)


def _escaped(special: re.Match[bytes]) -> bytes:
    return b"".join([b"\\%03o" % byte for byte in special[0]])
