"""The exceptions that input can cause."""

EXCERPT_WIDTH = 160


class IgaDepsError(Exception):
    """Input that cannot be handled. `line` and `column` count from 1, where there is text."""

    def __init__(
        self,
        message: str,
        path: str | None = None,
        line: int | None = None,
        column: int | None = None,
        text: str = "",
    ) -> None:
        super().__init__(message)
        self.message = message
        self.path = path
        self.line = line
        self.column = column
        self.text = text

    @property
    def place(self) -> str:
        return ":".join(str(part) for part in (self.path, self.line, self.column) if part)

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message

    def render(self) -> str:
        """The message as the command prints it, with the line shown."""
        heading = f"{self.place or 'iga-deps'}: error: {printable(self.message)}"
        if not self.text or self.column is None:
            return heading
        skipped = max(0, self.column - EXCERPT_WIDTH + 20)
        shown = printable(self.text[skipped : skipped + EXCERPT_WIDTH])
        return f"{heading}\n  {shown}\n  {' ' * (self.column - 1 - skipped)}^"


class OperandError(IgaDepsError):
    """A fault in one operand, which a parser can point at."""

    def __init__(self, message: str, operand: object = None) -> None:
        super().__init__(message)
        self.operand = operand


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
