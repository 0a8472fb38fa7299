"""The exceptions that input can cause."""

EXCERPT_WIDTH = 160
_SHOWN_FROM_CARET = 21  # the least that an excerpt shows of a long line, from the fault on
MOST_ERRORS = 100  # for one file: one with more errors is probably no assembly at all


class IgaDepsError(Exception):
    """Input that cannot be handled. `line` and `column` count from 1, where there is text.

    `text` is that line or a part of it, and `caret` the index in it of the fault. Where one run
    finds several faults, the first is raised and has the rest in `others`.
    """

    def __init__(
        self,
        message: str,
        path: str | None = None,
        line: int | None = None,
        column: int | None = None,
        text: str = "",
        caret: int | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.path = path
        self.line = line
        self.column = column
        self.text = text
        self.caret = (column or 1) - 1 if caret is None else caret
        self.position: int | None = None  # in bytes of the file that was read, for an editor
        self.others: list[IgaDepsError] = []

    @property
    def place(self) -> str:
        return ":".join(str(part) for part in (self.path, self.line, self.column) if part)

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message

    def render(self) -> str:
        """The messages as the command prints them, each with its line shown."""
        lines = [printable(f"{self.place or 'iga-deps'}: error: {self.message}")]
        if self.text and self.column is not None:
            skipped = max(0, self.caret + _SHOWN_FROM_CARET - EXCERPT_WIDTH)
            lines.append(f"  {printable(self.text[skipped : skipped + EXCERPT_WIDTH])}")
            lines.append(f"  {' ' * (self.caret - skipped)}^")
        return "\n".join([*lines, *(other.render() for other in self.others)])


class OperandError(IgaDepsError):
    """A fault in one operand, which a parser can point at."""

    def __init__(self, message: str, operand: object = None) -> None:
        super().__init__(message)
        self.operand = operand


def gathered(errors: list[IgaDepsError]) -> IgaDepsError:
    """The one error to raise for all of these."""
    errors[0].others = errors[1:]
    return errors[0]


def printable(text: str) -> str:
    """`text` at the same length, with nothing in it that a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c == "\t" else "?" for c in text)


def suggestion(name: str, known: list[str]) -> str:
    """The end of a message about a misspelt `name`."""
    import difflib

    close = difflib.get_close_matches(name[:64], known, 1)
    return f"did you mean `{close[0]}`?" if close else "choose from " + ", ".join(known)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
