"""Fuzzes the loading of machine code with atheris: only `IgaDepsError` may come out.

    python tests/fuzz/fuzz_containers.py -max_total_time=300

Arguments go to libFuzzer. It starts from the containers of the tests, and from their code.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["iga_deps.binary"]):
    import iga_deps.binary.zebin  # noqa: F401 - the loader would import it too late to instrument
    from iga_deps.binary.containers import MAGIC, read_container
    from iga_deps.binary.fields import FieldArrays
    from iga_deps.binary.loader import MachineCode
    from iga_deps.errors import IgaDepsError
    from iga_deps.hardware.settings import Layer, Request

SEEDS = Path(__file__).parent.parent / "data/binary/containers.tar.xz"
RAW_PLATFORMS = ["xelp", "xehp", "xehpg", "mtl", "xehpc"]


def check(data):
    is_raw = not data.startswith(MAGIC)
    platform = RAW_PLATFORMS[len(data) // 8 % len(RAW_PLATFORMS)] if is_raw else None
    try:
        request = Request([Layer("-p", {"platform": platform})], [])
        kernels = [each.kernel for each in MachineCode(data, "k.bin", request).load()]
    except IgaDepsError as error:
        assert error.line is None
        return
    if is_raw and len(data) % 8 == 0:
        # The library and the field arrays read the same bits independently.
        (kernel,) = kernels
        fields = FieldArrays(data, platform)
        assert fields.offsets.tolist() == kernel.offsets()[:-1]
        meant = [kernel.target.meaning(each, each.swsb) for each in kernel.instructions]
        assert list(zip(*fields.decode(), strict=True)) == [
            (each.pipe, each.distance, each.use, each.token) for each in meant
        ]


def main():
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(SEEDS) as archive:
            archive.extractall(folder, filter="data")
        for path in list(Path(folder).iterdir()):
            code = read_container(path.read_bytes())[0].kernels[0].data
            for size in (32, 64, 96, 128, 160, len(code)):
                Path(f"{path}.{size}").write_bytes(code[:size])
        atheris.Setup([*sys.argv, folder], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
