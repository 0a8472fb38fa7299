"""Every kind of container that is written loads in Intel's drivers, and creates its kernels."""

import pytest

import iga_deps
from iga_deps import Program
from intel_runtime import DEVICES, Load
from support import write
from zebins import compressed, decompressed, grown, host

SOURCE = """
kernel void scale(global float *p) { p[get_global_id(0)] *= p[9]; }
kernel void fill(global float *p) { p[get_global_id(0)] = 1; }
"""


def compiled(ocloc, devices, *options):
    """With its SPIR-V, unlike what `ocloc.compile` gives."""
    write(ocloc.folder / "k.cl", SOURCE)
    ocloc.run("compile", "-file", "k.cl", "-device", devices, "-o", "k.out", *options)
    return (ocloc.folder / "k.out").read_bytes()


def in_every_form(folder, image, change):
    """What `change` makes of the image alone, and inside a host file, plain and compressed."""
    results = [change(write(folder / "alone.bin", image))]
    for pack, unpack in ((bytes, bytes), (compressed, decompressed)):
        data, (place,) = host(pack(image))
        results.append(unpack(change(write(folder / "lib.so", data))[place]))
    assert image not in results
    return results


@pytest.mark.corpus
@pytest.mark.parametrize("platform", DEVICES)
def test_what_is_written_loads(runtime, ocloc, tmp_path, platform):
    def assigned(path):
        return Program.load(path, platform=platform).assign().data

    def patched(path):
        text = iga_deps.extract(path, "scale", platform=platform)["scale"]
        return iga_deps.patch(path, grown(text) + "//.slm_size 256\n//.barrier_count 1\n").data

    device = DEVICES[platform]
    bindful = ["-stateful_address_mode", "bindful"] if platform in ("xehpg", "mtl") else []
    other = "pvc" if platform == "xelp" else "tgllp"
    images = [compiled(ocloc, each, *bindful) for each in (device, f"{other},{device}")]
    programs = [
        program
        for image in images
        for change in (assigned, patched)
        for program in in_every_form(tmp_path, image, change)
    ]
    for driver in (runtime.level_zero, runtime.opencl):
        assert driver(platform, *programs) == [Load(kernels=2, recompiled=False)] * len(programs)


def test_opencl_does_with_a_bindless_kernel_what_the_notes_say(runtime, ocloc, tmp_path):
    program = Program.load(write(tmp_path / "k.zebin", compiled(ocloc, "dg2-g10")))
    kept, dropped = program.assign(), program.assign(drop_ir=True)
    assert "always in OpenCL" in kept.notes[0] and "OpenCL needs that SPIR-V" in dropped.notes[1]
    assert runtime.level_zero("xehpg", kept.data, dropped.data) == [Load(2), Load(2)]
    with_source, without = runtime.opencl("xehpg", kept.data, dropped.data)
    assert with_source == Load(2, recompiled=True) and without.error
