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


def check(data):
    try:
        kernel = parse(data)
        for diagnostic in lint(kernel, strict=True, select="all"):
            diagnostic.as_json()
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
WORDS = [word for line in LINES for word in re.findall(rb"\w+", line)]


def mutate(data, most, seed):
    """Most changed bytes stop at the parser, so whole words and lines are changed too."""
    random = Random(seed)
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
