"""The comment lines in which a compiler dump describes itself."""

from typing import Any, Final, final

from mypy_extensions import i64

from iga_deps.errors import IgaDepsError
from iga_deps.hardware.catalog import builtin_platforms
from iga_deps.hardware.settings import STATED_COUNTS, Layer, Request
from iga_deps.hardware.target import Target, make_target
from iga_deps.kernel.source import Source, decode

_KEYS: Final = (b"//.kernel", b"//.instCount", b"//.platform", b"//.thread_config", b"//.movable")
_COUNTS: Final = {"numGRF": "grf", "numSWSB": "tokens"}


@final
class Header:
    """Collects those lines, and settles the target from them and from what the caller asks."""

    def __init__(self, source: Source, name: str, request: Request, stated: list[Layer]) -> None:
        self.source: Final = source
        self.request: Final = request
        self.stated: Final = list(stated)
        self.name = name
        self.count_at: i64 = -1
        self.movable = False  # the text goes back into a container through `patch`
        self.origins: dict[str, str] = {}
        self._values: dict[str, Any] = {}
        self._last_setting: i64 = -1

    def read(self, start: i64, end: i64) -> bool:
        """Take in one `//.` line. True if it may change the target."""
        if not self.source.data.startswith(_KEYS, start):
            return False
        words = [decode(word) for word in self.source.data[start:end].replace(b",", b" ").split()]
        self.movable = self.movable or words == ["//.movable"]
        if len(words) < 2:
            return False
        if words[0] == "//.kernel":
            self.name = words[1]
        elif words[0] == "//.instCount" and words[1].isascii() and words[1].isdigit():
            self.count_at = self.source.data.index(words[1].encode(), start)
        elif words[0] == "//.platform":
            self._state("//.platform", "platform", words[1], start)
            return True
        elif words[0] == "//.thread_config":
            self._read_counts(" ".join(words[1:]), start)
            return True
        return False

    def _read_counts(self, text: str, start: i64) -> None:
        words = text.replace("=", " ").split()
        for name, number in zip(words, [*words[1:], ""], strict=True):
            if name in _COUNTS:
                if not (number.isascii() and number.isdigit() and len(number) < 6):
                    raise self.source.error(start, f"`{name}` needs a number, as in {name}=16")
                self._state(STATED_COUNTS, _COUNTS[name], int(number), start)

    def _state(self, origin: str, key: str, value: object, start: i64) -> None:
        earlier = self._values.setdefault(key, value)
        if earlier != value:
            message = f"this line says {value}, an earlier one {earlier}; a file holds one kernel"
            raise self.source.error(start, message)
        self.stated.append(Layer(origin, {key: value}))
        if key == "platform" or self._last_setting < 0:
            self._last_setting = start

    def target(self, needed_at: i64) -> Target:
        try:
            target, self.origins = self.request.resolve(self.name, self.stated, self.source.data)
        except IgaDepsError as error:
            if error.path is not None:  # a fault in a platform file
                raise
            position = needed_at if self._last_setting < 0 else self._last_setting
            raise self.source.error(position, error.message) from None
        return target

    def target_without_code(self) -> Target:
        """A text without instructions need not name a platform, so it gets an arbitrary one."""
        if "platform" in self._values or self.request.names_platform(self.name):
            return self.target(0)
        return make_target(builtin_platforms()[0]._replace(name="none"))
