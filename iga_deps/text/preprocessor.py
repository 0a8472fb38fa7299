"""Runs the system's C preprocessor."""

import os
import re
import shutil
import signal
import subprocess
from typing import Final, final

from iga_deps.errors import MOST_ERRORS, IgaDepsError, gathered
from iga_deps.kernel.markers import COMMENT, MARKER, STANDARD_INPUT, quoted, unquoted
from iga_deps.kernel.source import Source, decode, encode
from iga_deps.text.expansion import Expansion, LandmarkedText
from iga_deps.text.notes import has_remarks
from iga_deps.text.parser import refuse_non_text

MOST_SECONDS: Final = 30
_DEFINITION: Final = r"[A-Za-z_]\w*(\([\w, .]*\))?(=[^\n\0]*)?"
_MACRO: Final = rb"(?m)^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*define\b(?:\\\r?\n|%b|[^\n])*+" % COMMENT
_COMPLAINT: Final = r"(?m)^(.+?)(?::(\d+))?(?::(\d+))?: (?:fatal )?error: (.*)"


@final
class Preprocessor:
    """`include` lists folders, and `define` has items like `NAME` and `NAME=VALUE`."""

    def __init__(self, include: list[str], define: list[str]) -> None:
        # A configuration may come from anyone. The compiler would read an argument that starts
        # with `@` as a file of options, and an option can name a program.
        for each in define:
            if not re.fullmatch(_DEFINITION, each, re.ASCII):
                raise IgaDepsError(f"`{each[:60]}` is no definition; write NAME or NAME=VALUE")
        self.include: Final = [os.path.abspath(folder) for folder in include]
        self.define: Final = define

    def expand(self, data: bytes, path: str) -> Expansion:
        """`data` stands for the file at `path`, beside which `#include "..."` looks first."""
        written = Source(data, path)
        refuse_non_text(written)
        marked = LandmarkedText(written)
        expansion = self._expansion(marked, "-C")
        # `-C` drops the comments of a `#define`. `-CC` repeats them wherever the macro is used,
        # which makes lines hard to read and breaks `##`, so it serves only where a note needs it.
        if self._has_notes_in_macros(expansion):
            return self._expansion(marked, "-CC")
        return expansion

    def _expansion(self, marked: LandmarkedText, comments_option: str) -> Expansion:
        written = marked.source
        # In a comment that it keeps, GCC takes CRLF for two line ends.
        text = marked.text().replace(b"\r\n", b"\n")
        status, output, complaints = self._run(text, written.path, comments_option)
        if status != 0:
            raise _refusal(decode(complaints), written)
        return Expansion(marked, _with_portable_markers(output, written.path), self.expand)

    def _has_notes_in_macros(self, expansion: Expansion) -> bool:
        found = any([has_remarks(encode(each)) for each in self.define])
        for file in expansion.files():
            for macro in re.finditer(_MACRO, file.data) if has_remarks(file.data) else ():
                if has_remarks(macro[0]):
                    _refuse_line_note(file, macro)
                    found = True
        return found

    def _run(self, text: bytes, path: str, comments_option: str) -> tuple[int, bytes, bytes]:
        program = shutil.which("cpp")
        if program is None:
            raise IgaDepsError("`cpp` is not on PATH; install GCC or Clang", path)
        # Without -ffreestanding, GCC includes a header of the C library, comments and all.
        command = [os.path.abspath(program), comments_option, "-ffreestanding", "-w"]
        command += [f"-I{each}" for each in self.include] + [f"-D{each}" for each in self.define]
        folder = os.path.dirname(path)
        try:
            process = subprocess.Popen(
                [*command, "-"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=folder if os.path.isdir(folder) else None,
                env={**os.environ, "LC_ALL": "C"},
                process_group=0,
            )
        except (OSError, ValueError) as error:
            raise IgaDepsError(f"cannot run `cpp`: {error}", path) from None
        try:
            output, complaints = process.communicate(text, MOST_SECONDS)
        except subprocess.TimeoutExpired:
            raise IgaDepsError(f"`cpp` was stopped after {MOST_SECONDS} seconds", path) from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)  # the work is done by a child of `cpp`
                process.wait()
        return process.returncode, output, complaints


def _refuse_line_note(file: Source, macro: re.Match[bytes]) -> None:
    """The preprocessor would turn it into a `/* */` note, which is about one statement only."""
    has_several = re.search(rb";(?!\d)\s*[^\s;]", re.sub(COMMENT, b"", macro[0])) is not None
    for comment in re.finditer(COMMENT, macro[0]):
        if has_several and comment[0].startswith(b"//") and has_remarks(comment[0]):
            raise file.error(
                macro.start() + comment.start(),
                "in a macro of several statements, write this note as /* iga-deps: ... */ behind"
                " each statement that it is about",
            )


def _file_named(name: str, path: str) -> str:
    """The preprocessor runs in the folder of `path`, and reads that file from standard input."""
    if name.startswith("<"):
        return path if name == STANDARD_INPUT else name
    found = os.path.normpath(os.path.join(os.path.dirname(path), name))
    is_near = not os.path.isabs(path) and found.startswith(os.getcwd() + os.sep)
    return os.path.relpath(found) if is_near else found


def _with_portable_markers(output: bytes, path: str) -> bytes:
    """Markers become comments, since the assembler refuses them as they are."""

    def respelled(match: re.Match[bytes]) -> bytes:
        if match[2] is None:
            return match[0]
        name = unquoted(match[2])
        if name != STANDARD_INPUT and name.startswith("<"):  # what is built in has no text
            return b""
        return b"//.line %b %b\n" % (match[1], quoted(_file_named(name, path)))

    return re.sub(MARKER + rb"[^\n]*\n", respelled, output)


def _refusal(complaints: str, written: Source) -> IgaDepsError:
    errors: list[IgaDepsError] = []
    for name, line, column, message in re.findall(_COMPLAINT, complaints)[:MOST_ERRORS]:
        is_missing = "No such file" in message or "file not found" in message
        text = f"cpp: {message}" + ("; name its folder with -I" if is_missing else "")
        start = written.start_of_line(int(line)) if line and name == STANDARD_INPUT else -1
        if start >= 0:
            # Landmarks have shifted the columns of any line but a directive.
            is_directive = written.data[start : written.line_end(start)].lstrip().startswith(b"#")
            shift = int(column or 1) - 1 if is_directive else 0
            errors.append(written.error(min(start + shift, written.line_end(start) - 1), text))
        elif line:
            errors.append(IgaDepsError(text, _file_named(name, written.path), int(line)))
        else:
            errors.append(IgaDepsError(text, written.path))
    if not errors:
        return IgaDepsError(f"`cpp` failed: {complaints.strip()[:200]}", written.path)
    return gathered(errors)
