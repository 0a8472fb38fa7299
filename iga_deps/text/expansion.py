"""Leads from the preprocessor's output back to the text that the author wrote.

Line markers give the line. To find the place within it, the author's text gets a numbered comment
at each `;`, `{` and closing `)` before it goes to the preprocessor, which keeps comments. These
*landmarks*, and the ends of lines, are known in both texts.

From a landmark, the two texts are compared word by word. As far as they agree, the output is the
author's own text. Where they part, a macro was expanded.
"""

import os
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable
from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from iga_deps.kernel.markers import COMMENT
from iga_deps.kernel.source import Source, decode, encode
from iga_deps.text.scanner import (
    CLOSE,
    NEWLINE,
    OPEN,
    OPEN_BRACE,
    SEMICOLON,
    SLASH,
    is_blank,
    is_digit,
    is_letter,
)

NOWHERE: Final = -1
_BACKSLASH: Final = 92
# Each alternative of these patterns begins with a fixed byte, which makes the search much faster.
_DIRECTIVE: Final = rb"\n[ \t]*#(?:\\\r?\n|%b|[^\n])*+" % COMMENT
_PUNCTUATION: Final = rb"%b|%b|;(?!\d)|\{|\(|\)|\\(?<=[ \t]\\)(?=\r?\n)" % (_DIRECTIVE, COMMENT)
# Where the author continues a line, the preprocessor breaks it, which would end the statement.
# A `+` in the landmark says that the break has to be hidden in a comment.
_LANDMARK: Final = rb"/\*@iga-deps([+ ])(\d+)\*/"
_COMMENT: Final = re.compile(COMMENT)

_Span = tuple[int, int]
# A word is a run of letters and digits, or one other visible byte. Its start and its end are packed
# into one number, so that a vector can hold many.
_OFFSET_LIMIT: Final = 1 << 32
_NO_WORDS: Final = vec[i64]()


@final
class LandmarkedText:
    """The author's text, and the same with landmarks for the preprocessor."""

    def __init__(self, source: Source) -> None:
        self.source: Final = source
        self.brackets: Final[list[_Span]] = []  # the outermost, which may hold a macro's arguments
        self._joins: Final[dict[int, bool]] = {}  # for each landmark, whether it continues a line
        self._find_landmarks()
        self.landmarks: Final = sorted(self._joins)

    def _find_landmarks(self) -> None:
        data, first = self.source.data, self.source.first
        opened: list[int] = []
        continued: list[int] = []
        text = b"\n" + data[first:]
        for match in re.finditer(_PUNCTUATION, text):
            start: int = match.start()
            sign, at = text[start], first + start - 1
            if sign == OPEN:
                opened.append(at)
            elif sign == CLOSE and opened:
                self._add_bracket(opened.pop(), at + 1)
            elif sign == SEMICOLON or sign == OPEN_BRACE:
                self._joins[at] = False
            elif sign == _BACKSLASH:
                continued.append(self.source.line_end(at))
        for start, end in self.brackets:
            is_multiline = data.find(b"\n", start, end) >= 0
            # A macro may expand to the name of another, and a comment between that name and a
            # following `(` would keep it from being expanded.
            if is_multiline or (is_blank(data[end]) and data[end + 1] != ord("(")):
                self._joins[end] = is_multiline
        self._joins.update({at: True for at in continued if self.bracket_at(at - 1)[0] == NOWHERE})

    def _add_bracket(self, start: int, end: int) -> None:
        """Only closed ones count: text under `#if 0` may open a bracket and leave it so."""
        while self.brackets and self.brackets[-1][0] > start:
            self.brackets.pop()
        self.brackets.append((start, end))

    def text(self) -> bytes:
        data, copied = self.source.data, int(self.source.first)
        pieces: list[bytes] = []
        for at in self.landmarks:
            sign = b"+" if self._joins[at] else b" "
            pieces += [data[copied:at], b"/*@iga-deps%b%d*/" % (sign, at)]
            copied = at
        return b"".join([*pieces, data[copied:]])

    def bracket_at(self, offset: int) -> _Span:
        """The outermost brackets that hold the byte at `offset`; both are `NOWHERE` if none do."""
        count = bisect_left(self.brackets, (offset + 1, 0))
        if count and offset < self.brackets[count - 1][1]:
            return self.brackets[count - 1]
        return NOWHERE, NOWHERE


def _without_landmarks(output: bytes) -> tuple[bytes, list[_Span]]:
    """The output, and each landmark's offset in it and in the author's text."""
    pieces = re.split(_LANDMARK, output)
    kept: list[bytes] = []
    size = 0
    landmarks: list[_Span] = []
    for n in range(1, len(pieces), 3):
        before: bytes = pieces[n - 1]
        origin, broken = int(pieces[n + 1]), before.find(b"\n", len(before.rstrip()))
        if broken >= 0 and pieces[n] == b"+":
            landmarks.append((size + broken, origin))
            after: bytes = pieces[n + 2]
            leads_to_landmark = n + 3 < len(pieces) and after.isspace()
            if leads_to_landmark or not after.startswith(b"\n"):
                before = b"%b /*%b*/ " % (before[:broken], before[broken:])
        kept.append(before)
        size += len(before)
        landmarks.append((size, origin))
    kept.append(pieces[-1])
    # An argument that its macro uses twice corresponds to no one place.
    uses = Counter([int(number) for number in pieces[2::3]])
    return b"".join(kept), [landmark for landmark in landmarks if uses[landmark[1]] == 1]


@final
class _Agreement:
    """How far the two texts agree, going from a landmark towards an offset of the output."""

    def __init__(self, output: bytes, words: vec[i64], written: bytes, own: vec[i64]) -> None:
        count: i64 = 0
        while count < min(len(words), len(own)):
            if not _are_equal(output, words[count], written, own[count]):
                break
            count += 1
        self.lacking: Final = len(words) - count  # the words between the parting and the offset
        # The author's last word that agrees, and the one after it.
        self.last: Final = _span(own[count - 1]) if count else None
        self.next: Final = _span(own[count]) if count < len(own) else None


@final
class Expansion(Source):
    """The preprocessor's output. Its columns are those of the author's text."""

    def __init__(
        self, marked: LandmarkedText, output: bytes, expand: Callable[[bytes, str], "Expansion"]
    ) -> None:
        """`expand` preprocesses another version of the author's text in the same way."""
        data, landmarks = _without_landmarks(output)
        super().__init__(data, marked.source.path)
        self.expand: Final = expand
        self._marked: Final = marked
        self._landmarks: Final = landmarks
        self._definitions: Final[dict[str, str]] = {}

    @property
    def written(self) -> Source:
        return self._marked.source

    def written_span(self, start: i64, end: i64) -> tuple[int, int]:
        """For text that came from a macro or an included file, this is its use or `#include`."""
        if self.path_at(start) != self.path:
            return self._written_line(self.markers().line_on_return(start, self.path) - 1)
        first, last = self.written_offset(start, False), self.written_offset(end, True)
        first = self._macro_span(start)[0] if first == NOWHERE else first
        last = self._macro_span(end)[1] if last == NOWHERE else last
        if first == NOWHERE:
            return self._written_line(self.line_number(start))
        return first, max(first, last)

    def _written_line(self, line: int) -> _Span:
        start = max(self.written.start_of_line(line), 0)
        return start, start + len(self.written.data[start : self.written.line_end(start)].rstrip())

    def column(self, offset: i64) -> int:
        if self.path_at(offset) != self.path:
            return super().column(offset)
        place = self.written_span(offset, offset)[0]
        is_on_line = self.written.line_number(place) == self.line_number(offset)
        return self.written.column(place) if is_on_line else 1

    def written_offset(self, offset: i64, ends_word: bool) -> int:
        """The same place in the author's text, or `NOWHERE` if it lies inside an expansion.

        An offset between two words stands for the end of the first if `ends_word` is set, and
        otherwise for the start of the second.
        """
        if self.path_at(offset) != self.path:
            return NOWHERE
        origin, left = self._from_left(offset, ends_word)
        if origin != NOWHERE and not left.lacking:
            if ends_word or left.next is None:
                return origin if left.last is None else left.last[1]
            return left.next[0]
        origin, right = self._from_right(offset)
        if origin == NOWHERE or right.lacking:
            return NOWHERE
        if ends_word and right.next is not None:
            return right.next[1]
        return origin if right.last is None else right.last[0]

    def written_line_start(self, offset: i64) -> int:
        if self.path_at(offset) != self.path:
            return NOWHERE
        return self.written.start_of_line(self.line_number(offset))

    def is_in_arguments(self, written_offset: int) -> bool:
        return self._marked.bracket_at(written_offset)[0] not in (NOWHERE, written_offset)

    def files(self) -> list[Source]:
        """The author's text, and each file that it includes."""
        paths = dict.fromkeys([marker.path for marker in self.markers().all])
        included = [Source(_content(path), path) for path in paths if path != self.path]
        return [self.written, *included]

    def holder(self, offset: i64) -> str:
        """Names, for a message, the macro or the included file from which `offset` came."""
        if self.path_at(offset) != self.path:
            return f"the included file {self.path_at(offset)}"
        start, end = self._macro_span(offset)
        name = decode(self.written.data[start:end].partition(b"(")[0].strip())
        if not name.isidentifier():
            return "a macro"
        if name not in self._definitions:
            self._definitions[name] = self._definition(name)
        return f"the macro `{name}`{self._definitions[name]}"

    def _definition(self, name: str) -> str:
        """Where a macro is defined, unless there are several such places."""
        pattern = rb"(?m)^[ \t]*#[ \t]*define[ \t]+%b\b" % re.escape(encode(name))
        places: list[str] = []
        for file in self.files():
            for match in re.finditer(pattern, file.data):
                places.append(f" ({file.path}:{file.lines_before(match.start()) + 1})")
        return places[0] if len(places) == 1 else ""

    def _macro_span(self, offset: i64) -> _Span:
        """The name and the arguments of the macro at which the texts part, on the nearer side."""
        sides = [self._from_left(offset, False)[1], self._from_right(offset)[1]]
        if not sides[0].lacking or 0 < sides[1].lacking < sides[0].lacking:
            sides.reverse()
        word = sides[0].next or sides[1].next or sides[0].last
        if word is None:
            return NOWHERE, NOWHERE
        data = self.written.data
        opening, end = self._marked.bracket_at(word[0])
        if opening != NOWHERE:
            before = _words(data, self._written_start(opening), opening)
            return _span(before[len(before) - 1])[0] if len(before) else opening, end
        following = word[1]
        while is_blank(data[following]):
            following += 1
        return word[0], max(word[1], self._marked.bracket_at(following)[1])

    def _from_left(self, offset: i64, ends_word: bool) -> tuple[int, _Agreement]:
        """Compares from the landmark before `offset`. Gives that one's place in the author's text.

        The end of a word goes with that word, and not with a landmark directly behind it.
        """
        count = bisect_left(self._landmarks, (offset if ends_word else offset + 1, 0))
        start, origin = self._landmarks[count - 1] if count else (NOWHERE, NOWHERE)
        if start < self.line_start(offset):
            start, origin = self.line_start(offset), self.written_line_start(offset)
        written = self.written.data
        own = _NO_WORDS if origin == NOWHERE else _words(written, origin, self._written_end(origin))
        return origin, _Agreement(self.data, _words(self.data, start, offset), written, own)

    def _from_right(self, offset: i64) -> tuple[int, _Agreement]:
        """Likewise, backwards from the landmark after `offset`."""
        count = bisect_left(self._landmarks, (offset, 0))
        end, origin = (
            self._landmarks[count] if count < len(self._landmarks) else (len(self.data), 0)
        )
        if end >= self.line_end(offset):
            end, origin = self.line_end(offset) - 1, self.written_line_start(offset)
            origin = NOWHERE if origin == NOWHERE else self.written.line_end(origin) - 1
        written = self.written.data
        own = _NO_WORDS
        if origin != NOWHERE:
            own = _words(written, self._written_start(origin), origin)
        words = _words(self.data, offset, end)
        return origin, _Agreement(self.data, _reversed(words), written, _reversed(own))

    def _written_start(self, offset: int) -> int:
        """The last landmark or line start before `offset`."""
        landmarks = self._marked.landmarks
        count = bisect_left(landmarks, offset)
        return max(landmarks[count - 1] if count else 0, int(self.written.line_start(offset)))

    def _written_end(self, offset: int) -> int:
        """The first landmark or line end after `offset`."""
        landmarks = self._marked.landmarks
        count = bisect_right(landmarks, offset)
        line_end = int(self.written.line_end(offset)) - 1
        return min(landmarks[count], line_end) if count < len(landmarks) else line_end


def _word_from(data: bytes, start: i64, limit: i64) -> i64:
    """The next word, or `NOWHERE`."""
    while start < limit and (is_blank(data[start]) or data[start] == NEWLINE):
        start += 1
    end = start
    while end < limit and (is_letter(data[end]) or is_digit(data[end])):
        end += 1
    if start >= limit:
        return NOWHERE
    return start * _OFFSET_LIMIT + max(end, start + 1)


def _start(word: i64) -> i64:
    return word // _OFFSET_LIMIT


def _end(word: i64) -> i64:
    return word % _OFFSET_LIMIT


def _span(word: i64) -> _Span:
    return _start(word), _end(word)


def _are_equal(data: bytes, word: i64, other_data: bytes, other: i64) -> bool:
    start, other_start = _start(word), _start(other)
    size = _end(word) - start
    if size != _end(other) - other_start:
        return False
    for position in range(size):
        if data[start + position] != other_data[other_start + position]:
            return False
    return True


def _words(data: bytes, start: i64, end: i64) -> vec[i64]:
    """Those between two offsets, without any backslash that continues a line."""
    words = vec[i64]()
    while (word := _word_from(data, start, end)) != NOWHERE:
        start = _end(word)
        if data[start - 1] != _BACKSLASH or not data.startswith((b"\n", b"\r\n"), start, end):
            words = append(words, word)
    return words


def _reversed(words: vec[i64]) -> vec[i64]:
    return vec[i64]([words[n] for n in range(len(words) - 1, -1, -1)])


def _content(path: str) -> bytes:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return b""
    with open(path, "rb") as file:
        return file.read()


def same_words(first: bytes, second: bytes) -> bool:
    """Whether two texts differ only in blanks and in comments, line markers among them."""
    one = other = i64(0)
    while True:
        one, other = _code_from(first, _end(one)), _code_from(second, _end(other))
        if one == NOWHERE or other == NOWHERE:
            return one == other
        if not _are_equal(first, one, second, other):
            return False


def _code_from(data: bytes, start: i64) -> i64:
    """The next word outside comments."""
    while (word := _word_from(data, start, len(data))) != NOWHERE:
        comment = _COMMENT.match(data, _start(word)) if data[_start(word)] == SLASH else None
        if comment is None:
            break
        start = comment.end()
    return word
