"""Fuzzes text with atheris: only `IgaDepsError` may come out, and what is assigned is safe.

    python tests/fuzz/fuzz_text.py -max_total_time=300 -max_len=1500

Arguments go to libFuzzer. It starts from the cases. Only interpreted modules report coverage, so
give a compiled run the folder that an interpreted one has filled.
"""

import re
import sys
import tempfile
from pathlib import Path
from random import Random

import atheris

with atheris.instrument_imports(include=["iga_deps"]):
    from iga_deps import IgaDepsError, assign, fix, lint, parse
    from iga_deps.api.fixes import fix_through_macros, obstacle, replacements_of
    from iga_deps.hardware.settings import Request
    from iga_deps.linter.messages.snippets import render
    from iga_deps.text.parser import parse_source
    from iga_deps.text.preprocessor import Preprocessor

MACROS = b"#define ID(...) __VA_ARGS__\n#define TWICE(x) x; x\n#define NOTHING\n#define REG r10\n"


def check_with_macros(data):
    """What `--fix` makes of the author's text still has its macros, and is the same program."""
    kernel = parse_source(Preprocessor([], []).expand(MACROS + data, "k.asm"), Request([], []), [])
    found = lint(kernel)
    render(found, False)
    for diagnostic in found:
        obstacle(diagnostic)
    for each in kernel.instructions:
        start, end = kernel.source.written_span(each.start, each.end)
        assert 0 <= start <= end <= len(MACROS + data)
    repaired = fix_through_macros(kernel, False)
    assert repaired.source.written.original().startswith(MACROS)
    programs = [
        [str(each).partition(" {")[0] for each in k.instructions if not each.only_waits()]
        for k in (kernel, repaired)
    ]
    assert programs[0] == programs[1] or kernel.references.displacements


def check(data):
    try:
        if re.search(rb"ID|TWICE|NOTHING|REG", data) and b"include" not in data:
            check_with_macros(data)
        kernel = parse(data)
        for diagnostic in lint(kernel, strict=True, select="all"):
            diagnostic.as_json()
            replacements_of(diagnostic)
        result = assign(kernel)
        fix(kernel)
    except IgaDepsError as error:
        error.render()
        return
    if b"iga-deps" not in data:  # a note can ask for what is unsafe
        assert lint(result.kernel, strict=True) == []
        assert assign(result.kernel).data == result.data


def seeds():
    for path in sorted((Path(__file__).parent.parent / "cases").rglob("*.asm")):
        lines = [line for line in path.read_bytes().splitlines() if not line.startswith(b"// ")]
        yield b"".join(b" ".join(line.split()) + b"\n" for line in lines)


LINES = [line for seed in seeds() for line in seed.splitlines(keepends=True)[1:]]
DISGUISES = [
    b"ID(X)",
    b"ID(\nX\n)",
    b"TWICE(X)",
    b"X NOTHING",
    b"REG",
    b"; ",
    b" \\\nX",
    b'X\n# 7 "a.h"\n',
]
WORDS = [word for line in LINES for word in re.findall(rb"\w+", line)]


def mutate(data, most, seed):
    """Most changed bytes stop at the parser, so whole words and lines are changed too."""
    random = Random(seed)
    if random.random() < 0.1:
        places = list(re.finditer(rb"\{.*\}|\br\d+|(?m:^\w.*)|\n", data))
        start, end = random.choice(places).span() if places else (0, 0)
        return (
            data[:start] + random.choice(DISGUISES).replace(b"X", data[start:end]) + data[end:]
        )[:most]
    pattern, choices = random.choice([(rb"\w+", WORDS), (rb".*\n", LINES), (rb"(?m)^", LINES)])
    places = list(re.finditer(pattern, data))[1:]
    if not places or random.random() < 0.25:
        return atheris.Mutate(data, most)
    start, end = random.choice(places).span()
    return (data[:start] + random.choice(choices) + data[end:])[:most]


def main():
    with tempfile.TemporaryDirectory() as folder:
        for number, seed in enumerate(seeds()):
            Path(folder, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, folder], check, custom_mutator=mutate)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
