"""Fuzzes text with atheris: only `IgaDepsError` may come out, and what is assigned is safe.

    python tests/fuzz/fuzz_text.py -max_total_time=300 -max_len=1500

Arguments go to libFuzzer. It starts from the cases. Only interpreted modules report coverage, so
give a compiled run the folder that an interpreted one has filled.
"""

import sys
import tempfile
from pathlib import Path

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


def main():
    with tempfile.TemporaryDirectory() as folder:
        for path in (Path(__file__).parent.parent / "cases").rglob("*.asm"):
            lines = path.read_bytes().splitlines(keepends=True)
            code = [line for line in lines if not line.startswith(b"// ")]
            Path(folder, path.name).write_bytes(
                b"".join(b" ".join(e.split()) + b"\n" for e in code)
            )
        atheris.Setup([*sys.argv, folder], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
