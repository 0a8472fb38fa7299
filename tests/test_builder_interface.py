"""A declared kernel gets what the runtime passes, and its zebin asks for what its code needs."""

import io

import numpy as np
import pytest
import yaml
from elftools.elf.elffile import ELFFile

import iga_deps
from iga_deps import IgaDepsError, KernelBuilder
from iga_deps.frontend.addresses import Local
from iga_deps.frontend.interface import declare
from iga_deps.frontend.memory import atomic, load, store
from iga_deps.frontend.messages import barrier, end_thread, fence
from iga_deps.frontend.operands import grf, imm, null, retyped

PLATFORMS = ["xehpg", "mtl", "xehpc", "xe2", "xe3", "xe3p"]
WIDTHS = [("xehpg", 8), *[(platform, simd) for platform in PLATFORMS for simd in (16, 32)]]

pytestmark = pytest.mark.usefixtures("iga64")


def finished(builder):
    end_thread(builder)
    return iga_deps.assign(builder.build())


def environment(program):
    text = ELFFile(io.BytesIO(program)).get_section_by_name(".ze_info").data()
    return yaml.safe_load(text)["kernels"][0]["execution_env"]


def byte_offsets(builder, kernel, index, size):
    """`index * size`, in halves that every platform can take."""
    for first in range(0, kernel.simd, 8):
        part = index.region(4 * first, 8)
        builder.emit("mul", 8, part, part, imm(size, "uw"), no_mask=True)
    return index


@pytest.mark.parametrize(("platform", "simd"), WIDTHS)
@pytest.mark.parametrize("dimension", [0, 1, 2])
def test_ids_and_sizes_are_those_of_the_launch(platform, simd, dimension):
    builder = KernelBuilder(platform)
    kernel = declare(builder, {"out": "global"}, simd=simd)
    (out,) = kernel.arguments.values()
    offsets = byte_offsets(builder, kernel, kernel.global_id(dimension), 16)
    values = kernel.local_id, kernel.group_id, kernel.local_size, kernel.group_count
    for number, value in enumerate(values):
        store(builder, value(dimension), out, offsets, plus=4 * number)
    local, groups, found = (10, 3, 2), (2, 3, 4), np.zeros((20, 4), "u4")
    iga_deps.run(finished(builder).zebin, (20, 9, 8), local, found)
    size, count = local[dimension], groups[dimension]
    expected = [[id % size, id // size, size, count] for id in range(size * count)]
    assert found[: size * count].tolist() == expected


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize(("local_ids", "repeats"), [(True, 1), (False, 1), (True, 12)])
def test_arguments_of_every_size_arrive(platform, local_ids, repeats):
    kinds = ["b", "uq", "hf", "f", "uw", "df"] * repeats
    types = ["i1", "u8", "f2", "f4", "u2", "f8"] * repeats
    builder = KernelBuilder(platform)
    arguments = {f"x{number}": kind for number, kind in enumerate(kinds)} | {"out": "global"}
    *values, out = declare(builder, arguments, local_ids=local_ids).arguments.values()
    for number, value in enumerate(values):
        store(builder, value, out, 8 * number, size=1)
    given = [np.dtype(type).type(number + 1) for number, type in enumerate(types)]
    found = np.zeros(8 * len(given), "u1")
    iga_deps.run(finished(builder).zebin, 1, 1, *given, found)
    assert found.tobytes() == b"".join(each.tobytes().ljust(8, b"\0") for each in given)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_local_pointer_lies_behind_the_kernels_own_local_memory(platform):
    builder = KernelBuilder(platform)
    kernel = declare(builder, {"shared": "local", "out": "global"}, local_memory=256)
    shared, out = kernel.arguments.values()
    own = byte_offsets(builder, kernel, kernel.global_id(), 4)
    other, value = kernel.vector("other"), kernel.vector("value")
    builder.emit("xor", 16, other, own, imm(252, "uw"))
    store(builder, own, Local(shared), own)
    store(builder, kernel.group_id(), Local(0), own)
    fence(builder, memory="slm")
    barrier(builder)
    load(builder, value, Local(shared), other)
    store(builder, value, out, own)
    found = np.zeros(64, "u4")
    iga_deps.run(finished(builder).zebin, 64, 64, iga_deps.LocalMemory(256), found)
    assert found.tolist() == list(range(252, -1, -4))


def test_the_environment_follows_from_the_code():
    plain, busy = KernelBuilder("xe2"), KernelBuilder("xe2", grf=256)
    declare(plain, {}, local_ids=False)
    kernel = declare(busy, {"p": "global"}, simd=32, group_size=(32, 2), local_memory=100)
    sums = busy.claim("sums", 8, "f")
    busy.emit("dpas.8x8", 16, sums, null("f"), grf(100, "bf"), grf(110, "bf"))
    atomic(busy, "iinc", kernel.arguments["p"])
    barrier(busy)
    result = finished(busy)
    base, found = environment(finished(plain).zebin), environment(result.zebin)
    assert (base["grf_count"], base["simd_size"]) == (128, 16)
    assert {key: value for key, value in found.items() if base.get(key) != value} == {
        "barrier_count": 1,
        "grf_count": 256,
        "has_dpas": True,
        "has_global_atomics": True,
        "offset_to_skip_per_thread_data_load": result.labels["cross_thread_prolog"],
        "required_sub_group_size": 32,
        "required_work_group_size": [32, 2, 1],
        "simd_size": 32,
        "slm_size": 100,
    }


@pytest.mark.parametrize("platform", [*PLATFORMS, "xehpc-early", "nvl-p"])
def test_a_program_is_read_back_as_what_it_is(platform, tmp_path):
    builders = [KernelBuilder(platform, name) for name in ("first", "null")]
    for builder in builders:
        declare(builder, {"x": "f"})
    (tmp_path / "program").write_bytes(iga_deps.link(*map(finished, builders)))
    kernels = iga_deps.load(tmp_path / "program")
    assert [kernel.name for kernel in kernels] == ["first", "null"]
    assert kernels[0].platform == builders[0].target.platform
    assert iga_deps.lint(kernels[0], strict=True) == []


def test_scalars_of_one_label_share_a_register_until_it_is_full():
    kernel = declare(KernelBuilder("xehpg"), {}, local_ids=False)
    scalars = [kernel.scalar("s", type) for type in ("w", "uq", "f", "uq", "d")]
    assert " ".join(map(str, scalars)) == "r3.0:w r3.1:uq r3.4:f r3.3:uq r4.0:d"


def test_an_operand_can_be_read_as_another_type():
    assert str(retyped(grf(4, "ud", 1), "uw")) == "r4.2:uw"
    with pytest.raises(IgaDepsError, match="cannot be read as :uq"):
        retyped(grf(4, "ud", 1), "uq")


def used_local_memory(builder):
    store(builder, declare(builder, {}).vector("x"), Local(0))
    return finished(builder)


def unended(builder):
    declare(builder, {})
    return iga_deps.assign(builder.build())


@pytest.mark.parametrize(
    ("message", "misuse"),
    [
        ("did you mean `global`", lambda b: declare(b, {"a": "globl"})),
        ("unknown kind of argument", lambda b: declare(b, {"a": "u4"})),
        ("cannot name", lambda b: declare(b, {"a\nb": "d"})),
        ("one of 16, 32, not `8`", lambda b: declare(b, {}, simd=8)),
        ("at most 1024 work-items", lambda b: declare(b, {}, group_size=(64, 32))),
        ("0 to 131072", lambda b: declare(b, {}, local_memory=1 << 20)),
        ("2048 is the most", lambda b: declare(b, {f"a{n}": "q" for n in range(300)})),
        ("call `declare` once", lambda b: (b.claim("x", 1), declare(b, {}))),
        ("local_ids=False", lambda b: declare(b, {}, local_ids=False).global_id()),
        ("needs the kernel's interface", lambda b: finished(b).zebin),
        ("neither its size nor a pointer", lambda b: used_local_memory(b).zebin),
        ("no thread would ever end", lambda b: unended(b).zebin),
        ("two kernels are called", lambda b: iga_deps.link(*[finished(b)] * 2)),
    ],
)
def test_a_wrong_declaration_is_refused(message, misuse):
    with pytest.raises(IgaDepsError, match=message):
        misuse(KernelBuilder("xe2"))
