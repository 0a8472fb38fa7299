"""Each message is the same call on every platform, and moves the bytes that numpy would."""

import numpy as np
import pytest

import iga_deps
from iga_deps import IgaDepsError, KernelBuilder
from iga_deps.frontend.addresses import Local, add_offset
from iga_deps.frontend.blocks import Matrix, load_2d, load_block, matrix, store_2d, store_block
from iga_deps.frontend.buffers import Span
from iga_deps.frontend.integers import multiply
from iga_deps.frontend.memory import atomic, load, store
from iga_deps.frontend.messages import end_thread
from iga_deps.frontend.operands import arf, bits, flag, grf, imm

PLATFORMS = ["xehpg", "xehpc", "xe2", "xe3", "xe3p"]
NUMPY = {"ub": "u1", "hf": "f2", "uw": "u2", "ud": "u4", "d": "i4", "f": "f4", "uq": "u8"}
BASE = (5 << 32) - 256  # Offsets from here carry into the high half of the address.


class Bench:
    """A builder with a pointer to 4 KB of memory, and buffers that start with given contents."""

    def __init__(self, platform, type="ud", **settings):
        self.builder = KernelBuilder(platform, **settings)
        self.registers = {}
        self.memory = np.arange(4096 // np.dtype(NUMPY[type]).itemsize).astype(NUMPY[type])
        self.before = self.memory.copy()
        self.base = self.buffer([BASE], "uq").sub()

    def buffer(self, values, type="ud"):
        values = np.asarray(values).astype(NUMPY[type]).ravel()
        grfs = -(-values.nbytes // self.builder.target.grf_bytes)
        buffer = self.builder.claim("x", grfs, type)
        self.registers[f"r{buffer.grfs[0]}"] = values
        return buffer

    def run(self):
        end_thread(self.builder)
        self.result = iga_deps.assign(self.builder.build())
        assert iga_deps.lint(self.result.kernel, strict=True) == []
        self.ran = iga_deps.execute(self.result.kernel, self.registers, {BASE: self.memory})

    def read(self, buffer, count):
        return self.ran.read(f"r{buffer.grfs[0]}", NUMPY[buffer.type], count).tolist()


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("type", ["ub", "hf", "f", "uq"])
@pytest.mark.parametrize("size", [1, 8, 32])
def test_each_enabled_channel_loads_and_stores_its_element(platform, type, size):
    bench = Bench(platform, type)
    builder, width = bench.builder, bench.memory.itemsize
    indices, enabled = np.arange(size)[::-1] * 9, np.arange(size) % 3 != 1
    offsets, data = bench.buffer(indices * width), bench.buffer([77] * 32, type)
    builder.emit("mov", 1, arf("f", 0, "ud", 0), bits(0x6DB6DB6D, "ud"), no_mask=True)
    load(builder, data, bench.base, offsets, plus=2 * width, size=size, pred=flag(0))
    store(builder, data, bench.base, offsets, size=size)
    bench.run()
    loaded = np.where(enabled, bench.before[indices + 2], 77)
    assert bench.read(data, 32) == [*loaded, *[77] * (32 - size)]
    bench.before[indices] = loaded
    assert bench.memory.tolist() == bench.before.tolist()


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize(("size", "count"), [(16, 3), (16, 13), (32, 5)])
def test_consecutive_elements_become_rows_and_pass_through_local_memory(platform, size, count):
    bench = Bench(platform)
    builder, shape = bench.builder, {"size": size, "count": count}
    offsets, start = bench.buffer(np.arange(size) * 64, "uw"), bench.buffer([128]).sub()
    first, second = (bench.buffer(np.zeros(size * count)) for _ in range(2))
    load(builder, first, bench.base, offsets, **shape)
    store(builder, first, Local(start), offsets, plus=8, **shape)
    load(builder, second, Local(136), offsets, **shape)
    bench.run()
    expected = bench.before.reshape(-1, 16)[:size, :count].T
    assert bench.read(second, size * count) == expected.ravel().tolist()


@pytest.mark.parametrize("platform", [*PLATFORMS, "xehpc-early"])
def test_addresses_carry_and_borrow(platform):
    bench = Bench(platform)
    builder, scalars = bench.builder, bench.buffer([0, 0], "uq")
    offsets, data = bench.buffer(-np.arange(16) * 64, "d"), bench.buffer(np.zeros(16))
    add_offset(builder, scalars.sub(0), bench.base, bench.buffer([2000]).sub())
    add_offset(builder, scalars.sub(0), scalars.sub(0), -1000)
    add_offset(builder, scalars.sub(8), scalars.sub(0), -1000)
    load(builder, data, scalars.sub(0), offsets, size=16)
    bench.run()
    assert bench.read(scalars, 2) == [BASE + 1000, BASE]
    assert bench.read(data, 16) == list(range(250, 0, -16))


@pytest.mark.parametrize("platform", PLATFORMS)
def test_an_address_for_each_channel_may_share_registers_with_the_result(platform):
    bench = Bench(platform, "uq")
    pointers = bench.buffer(BASE + 24 * np.arange(32), "uq")
    load(bench.builder, pointers, pointers, size=32)
    bench.run()
    assert bench.read(pointers, 32) == list(range(0, 96, 3))
    for send in bench.result.kernel.instructions[:-1]:
        assert "send" not in str(send) or send.dst.number != send.sources[0].number


# fmt: off
ATOMICS = {
    "iinc": lambda x, y: x + 1, "idec": lambda x, y: x - 1, "load": lambda x, y: x,
    "store": lambda x, y: y, "iadd": np.add, "isub": np.subtract, "smin": np.minimum,
    "smax": np.maximum, "umin": np.minimum, "umax": np.maximum, "and": np.bitwise_and,
    "or": np.bitwise_or, "xor": np.bitwise_xor, "fadd": np.add, "fsub": np.subtract,
    "fmin": np.minimum, "fmax": np.maximum,
    "icas": lambda x, y: np.where(x == 7, y, x), "fcas": lambda x, y: np.where(x == 7, y, x),
}
# fmt: on


@pytest.mark.parametrize("platform", ["xehpg", "xe2", "xe3p"])
@pytest.mark.parametrize("operation", ATOMICS)
def test_an_atomic_changes_memory_and_returns_what_was_there(platform, operation):
    type = "f" if operation.startswith("f") else "d"
    bench, given = Bench(platform, type), np.arange(32)[::-1]
    offsets, old = bench.buffer(4 * np.arange(32)), bench.buffer(np.zeros(32), type)
    values = [] if operation in ("iinc", "idec", "load") else [bench.buffer(given, type)]
    if operation.endswith("cas"):
        values.insert(0, bench.buffer([7], type).sub())
    atomic(bench.builder, operation, bench.base, offsets, *values, result=old, size=32)
    bench.run()
    assert bench.read(old, 32) == list(range(32))
    assert bench.memory[:32].tolist() == ATOMICS[operation](np.arange(32), given).tolist()


@pytest.mark.parametrize("platform", PLATFORMS)
def test_all_channels_count_in_local_memory_and_add_64_bits_in_global(platform):
    bench = Bench(platform, "uq")
    builder, count = bench.builder, bench.buffer([0, 9])
    store(builder, imm(-2, "d"), Local(8), size=1)
    atomic(builder, "iinc", Local(8), size=16)
    load(builder, count.sub(), Local(8), size=1)
    atomic(builder, "iadd", bench.base, 8, bench.buffer([1 << 40], "uq").sub(), size=16)
    atomic(builder, "iadd", bench.base, 8, imm((1 << 50) + 3, "uq"), size=16)
    bench.run()
    assert (bench.read(count, 2), bench.memory[1]) == ([14, 9], 49 + (16 << 40) + (16 << 50))


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_block_is_split_at_gaps_and_at_the_largest_message(platform):
    bench = Bench(platform)
    builder = bench.builder
    scattered, plain = builder.claim("x", 14, at=[40, 20]), builder.claim("y", 14)
    size = plain.size - builder.target.grf_bytes + 12
    load_block(builder, scattered, bench.base, bench.buffer([100]).sub())
    store_block(builder, scattered, Local(64))
    load_block(builder, plain, Local(0), 64)
    store_block(builder, plain.span(0, size), bench.base, 2048)
    bench.run()
    bench.before[512 : 512 + size // 4] = np.arange(25, 25 + size // 4)
    assert bench.memory.tolist() == bench.before.tolist()


@pytest.mark.parametrize("platform", PLATFORMS[1:])
@pytest.mark.parametrize(
    ("type", "shape", "options", "arrange"),
    [
        ("uw", (8, 16), {}, lambda block: block),
        ("uw", (32, 16), {"blocks": 2}, lambda block: np.stack(np.hsplit(block, 2))),
        ("uw", (8, 16), {"layout": "vnni"}, lambda block: block.reshape(4, 2, 16).swapaxes(1, 2)),
        ("ud", (16, 8), {"layout": "transposed"}, lambda block: block.T),
    ],
)
def test_a_2d_block_is_loaded_with_zeros_outside(platform, type, shape, options, arrange):
    bench = Bench(platform, type)
    builder, sizes = bench.builder, bench.buffer([14, 32, 6])
    source = matrix(builder, bench.base, type, sizes.sub(0), sizes.sub(4), pitch=40)
    padded = np.pad(bench.before[: 14 * 40].reshape(14, 40)[:, :32], (0, 40))
    expected = arrange(padded[3:, 8:][: shape[0], : shape[1] * options.get("blocks", 1)])
    data = bench.buffer(np.zeros(expected.size), type)
    load_2d(builder, None, source, 0, 0, shape, **options)
    load_2d(builder, data, source, 2, sizes.sub(8), shape, plus=(1, 2), **options)
    bench.run()
    assert bench.read(data, expected.size) == expected.ravel().tolist()


@pytest.mark.parametrize("platform", PLATFORMS[1:])
def test_a_2d_block_is_stored_only_inside(platform):
    bench, block = Bench(platform), np.arange(64).reshape(4, 16) + 5000
    destination = matrix(bench.builder, bench.base, "ud", 6, 20)
    store_2d(bench.builder, bench.buffer(block), destination, 4, 8, (4, 16))
    bench.run()
    bench.before[:120].reshape(6, 20)[4:, 8:] = block[:2, :12]
    assert bench.memory.tolist() == bench.before.tolist()


@pytest.mark.parametrize("platform", ["xehpg", "xe2", "xe3p"])
@pytest.mark.parametrize("factor", [3, -3, 40000, -40000, 0x89ABCDEF, "scalar", "vector"])
def test_a_product_has_the_low_32_bits(platform, factor):
    bench, values = Bench(platform), np.arange(16) * 0x01234567 - 9
    left, other = bench.buffer(values, "d"), bench.buffer(values[::-1], "d")
    right, numbers = {"scalar": (other.sub(4), values[-2]), "vector": (other, values[::-1])}.get(
        factor, (factor, factor)
    )
    multiply(bench.builder, 16, left, left, right)
    bench.run()
    assert bench.read(left, 16) == (values * numbers).astype("i4").tolist()


@pytest.mark.parametrize("platform", PLATFORMS)
def test_iga64_reads_the_cache_controls_as_named(platform, iga64):
    bench = Bench(platform)
    data = bench.buffer(np.zeros(16))
    for cache in ("uncached", "cached", "streaming"):
        load(bench.builder, data, bench.base, size=16, cache=cache)
        store(bench.builder, data, bench.base, size=16, cache=cache)
    code, warnings = iga64.run(platform, iga_deps.assign(bench.builder.build()).text, "-a", "-Wall")
    controls = [each[:5] for each in iga64.disassemble(platform, code).split("d32.a64.")[1:]]
    assert (controls, warnings) == (["uc.uc", "uc.uc", "ca.ca", "wb.wb", "st.ca", "st.wb"], "")


def test_a_message_has_its_tag_its_memory_and_a_handle_to_wait_for():
    bench = Bench("xehpg")
    builder = bench.builder
    builder.wait(store(builder, bench.buffer([0] * 32), bench.base, size=32, tag="t", memory="c"))
    builder.emit("nop")
    *emitted, waiting = builder.build().instructions
    assert {each.tag for each in emitted} == {"t"}
    assert [emitted[index].notes.memory for index in waiting.notes.after] == ["c", "c"]


X, P, INDICES = grf(10, "f"), grf(4, "uq", 0), grf(12, "ud")


def described(builder, type="uw"):
    return Matrix(builder.registers.buffers[0], type)


@pytest.mark.parametrize(
    ("platform", "message", "misuse"),
    [
        ("xehp", "needs Xe-HPG", lambda b, x: load(b, X, P, size=8)),
        ("xe2", "call `declare` first", lambda b, x: load(b, X, P)),
        ("xe2", "the buffer `x` ends", lambda b, x: load(b, x, P, 4, size=16, count=2)),
        ("xe2", "use `Local`", lambda b, x: load(b, X, x.sub(), size=16)),
        ("xe2", "an offset is an integer", lambda b, x: load(b, X, P, X, size=16)),
        (
            "xe2",
            "would overwrite `r12",
            lambda b, x: load(b, INDICES, P, INDICES, size=16, count=9),
        ),
        (
            "xe2",
            "would overwrite `r1.0",
            lambda b, x: load_block(b, Span([range(64, 384)]), P, x.sub()),
        ),
        ("xe2", "no cache", lambda b, x: load(b, X, Local(), 4, size=16, cache="cached")),
        ("xe2", "takes two values", lambda b, x: atomic(b, "icas", P, 0, x, size=16)),
        ("xe2", "works on floats", lambda b, x: atomic(b, "fadd", P, 0, x, size=16)),
        ("xe2", "loop on `icas`", lambda b, x: atomic(b, "fadd", Local(), 0, X, size=16)),
        ("xe2", "a block starts a register", lambda b, x: load_block(b, x.span(0, 20), P, 4)),
        ("xe2", "one integer", lambda b, x: load_block(b, x, P, x.reg())),
        ("xehpg", "no 2D block", lambda b, x: matrix(b, P, "f", 8, 16)),
        ("xe2", "from 64 to", lambda b, x: matrix(b, P, "f", 8, 8)),
        ("xe2", "multiple of 16 bytes", lambda b, x: matrix(b, P, "f", 8, 17)),
        ("xe2", "the buffer `x` ends", lambda b, x: load_2d(b, x, described(b), 0, 0, (8, 16))),
        ("xe3p", "takes 4 GRFs, not 1", lambda b, x: load_2d(b, x, described(b), 0, 0, (8, 16))),
        ("xe2", "64 bytes of a row", lambda b, x: load_2d(b, X, described(b), 0, 0, (8, 64))),
        ("xe2", "not at column 1", lambda b, x: load_2d(b, X, described(b), 0, 1, (8, 16))),
        ("xe2", "is 1 to 8", lambda b, x: store_2d(b, X, described(b), 0, 0, (16, 16))),
    ],
)
def test_a_refused_message_leaves_no_instruction_and_no_claim(platform, message, misuse):
    builder = KernelBuilder(platform)
    x = builder.claim("x", 1)
    builder.claim("named", 24, at=2)
    free = builder.registers.free
    with pytest.raises(IgaDepsError, match=message):
        misuse(builder, x)
    assert len(builder) == 0 and builder.registers.free == free
