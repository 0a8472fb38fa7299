"""Fuzzes the reading and writing of machine code with atheris.

Only `IgaDepsError` may come out, and whatever is written has to be read again.

    python tests/fuzz/fuzz_containers.py -max_total_time=300

Arguments go to libFuzzer. It starts from the containers of the tests, and from their code.
"""

import random
import sys
import tarfile
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["iga_deps.binary"]):
    # These would otherwise be imported too late to be instrumented.
    import iga_deps.binary.patching
    import iga_deps.binary.writer  # noqa: F401
    from iga_deps.api.assigning import strip
    from iga_deps.api.patching import Program
    from iga_deps.binary.containers import Container, Kind, kind_of
    from iga_deps.binary.fields import FieldArrays
    from iga_deps.binary.walk import COMPACTED_NOP
    from iga_deps.errors import IgaDepsError
    from iga_deps.hardware.settings import Layer, Request
    from iga_deps.kernel.source import Source
    from iga_deps.linter.rules import RULES

SEEDS = Path(__file__).parent.parent / "data/binary/containers.tar.xz"
RAW_PLATFORMS = ["xelp", "xehp", "xehpg", "mtl", "xehpc"]


def check(data):
    is_raw = kind_of(data) is Kind.RAW
    platform = RAW_PLATFORMS[len(data) // 8 % len(RAW_PLATFORMS)] if is_raw else None
    request = Request([Layer("-p", {"platform": platform})], [])
    try:
        program = Program(data, "k.bin", request)
        kernels = program.kernels
    except IgaDepsError as error:
        assert error.line is None
        return
    if is_raw and len(data) % 8 == 0 and COMPACTED_NOP not in data:
        check_fields(kernels[0], FieldArrays(data, platform))
    for write in (stripped, grown, Program.assign)[: 3 if len(data) < 2000 else 2]:
        try:
            output = write(program).data
        except IgaDepsError:
            continue
        if output.strip(b"\0"):  # raw code may have held nothing but waits
            assert len(Program(output, "k.bin", request).kernels) == len(kernels)


def check_fields(kernel, fields):
    """The library and the field arrays read the same bits independently."""
    assert fields.offsets.tolist() == kernel.offsets()[:-1]
    meant = [kernel.target.meaning(each, each.swsb) for each in kernel.instructions]
    assert list(zip(*fields.decode(), strict=True)) == [
        (each.pipe, each.distance, each.use, each.token) for each in meant
    ]


def stripped(program):
    return program.rewritten(strip(kernel).edits for kernel in program.kernels)


def grown(program):
    """With an instruction behind each label, whatever hazards that makes."""
    text = next(iter(program.texts().values())).replace(b":\n", b":\nmov (1) r1:d 7:d\n")
    return program.patched([Source(text, "k.asm")], lambda _: {"ignore": list(RULES)})


def mutate(data, max_size, seed):
    """Mostly in place, since a container whose parts have shifted never reaches the writer."""
    if kind_of(data) is Kind.RAW or seed % 8 == 0:
        return atheris.Mutate(data, max_size)
    start = random.Random(seed).randrange(len(data))
    window = data[start : start + 8]
    changed = atheris.Mutate(window, len(window)).ljust(len(window), b"\0")
    return data[:start] + changed + data[start + len(window) :]


def main():
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(SEEDS) as archive:
            archive.extractall(folder, filter="data")
        for path in list(Path(folder).iterdir()):
            container = Container(path.read_bytes())
            code = container.codes(container.members[0])[0].data
            for size in (32, 64, 96, 128, 160, len(code)):
                Path(f"{path}.{size}").write_bytes(code[:size])
        atheris.Setup([*sys.argv, folder], check, custom_mutator=mutate)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
