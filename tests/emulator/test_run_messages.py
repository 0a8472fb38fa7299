"""Loads, stores and atomics, in each spelling."""

import numpy as np
import pytest

import iga_deps
from emulator.running import dwords, executed, findings, parsed

BASE = 0x1_0000_0000
LANES = np.arange(16)


def numbered(count=256, dtype=np.uint32):
    return np.arange(count, dtype=dtype)


@pytest.mark.parametrize(
    ("platform", "load"),
    [
        ("xe2", "load.ugm.d32x2.a64 (16) r10:2 [r2:2+8]"),
        ("xe2", "load_quad.ugm.d32.zw.a64 (16) r10:2 [r2:2]"),
        ("xe2", "load.ugm.d32x2.a32 (16) r10:2 bti[3][r4:1+8]"),
        ("xe2", "send.ugm (16) r10 r2 null:0 0x8000 0x04201580"),
        ("xe2", "send.ugm (16) r10 r4 null:0 0x8000:a0.2 0x22201500"),
        ("xe3", "send.ugm (16) r10 r[s0.8] 0x8000 0x04201580"),
        ("xe3p", "sendg.ugm (16) r10 r4:1 null:0 s0.0 0x801080"),
        ("xehpc", "send.ugm (16) r10 r2 null:0 0x0 0x0420C582"),
    ],
)
def test_two_components_for_each_channel(platform, load):
    registers = {"r2": BASE + 16 * LANES, "r4": (16 * LANES).astype(np.uint32)}
    registers |= {"a0.2": np.uint32(0x1000), "s0": np.array([BASE, 0x0302], np.uint64)}
    memory = numbered()
    run = executed(load, registers, {BASE: memory}, platform, surfaces={3: memory, 0x1000: memory})
    assert run.read("r10", np.uint32, 32).tolist() == [*(4 * LANES + 2), *(4 * LANES + 3)]


@pytest.mark.parametrize(
    ("load", "expected"),
    [
        ("send.dc1 (8) r10 r4 null 0x0 0x02106E03", [0, 4, 8, 12]),  # untyped
        ("send.dc1 (8) r10 r2 null 0x0 0x041401FF", [0, 4, 8, 12]),  # 64-bit addresses
        ("send.dc0 (8) r10 r4 null 0x0 0x02110003", [0, 4, 8, 12]),  # bytes
        ("send.dc0 (8) r10 r4 null 0x0 0x02180203", [128, 129, 130, 131]),  # a block, by owords
        ("send.dc0 (8) r10 r4 null 0x0 0x02184203", [8, 9, 10, 11]),  # and by bytes
    ],
)
def test_the_data_ports(load, expected):
    registers = {"r2": BASE + 16 * LANES[:8], "r4": (16 * LANES[:8]).astype(np.uint32)}
    memory = numbered()
    run = executed(load, registers, {BASE: memory}, "xelp", surfaces={3: memory})
    assert run.read("r10", np.uint32, 4).tolist() == expected


def test_narrow_and_unaligned_elements_under_a_mask():
    memory = numbered(64, np.uint8)
    run = executed(
        """
        load.ugm.d16u32.a64 (16) r10:1 [r2:2]
        store.ugm.d8u32.a64 (16) [r2:2] r11:1
        """,
        {"r2": BASE + 3 * LANES, "r10": dwords(-1, -1, -1), "r11": dwords(0x1AA, 0x1BB, 0x1CC)},
        {BASE: memory},
        mask=0b110,
    )
    assert run.read("r10", np.uint32, 3).tolist() == [0xFFFFFFFF, 0x0403, 0x0706]
    assert memory[:8].tolist() == [0, 1, 2, 0xBB, 4, 5, 0xCC, 7]


def test_one_message_may_reach_several_buffers():
    memory = {0x1000: dwords(5), 0x2000: dwords(6, 7)}
    registers = {"r2": np.array([0x2004, 0x1000, 0x2000])}
    run = executed("load.ugm.d32.a64 (16) r10:1 [r2:2]", registers, memory, mask=0b111)
    assert run.read("r10", np.uint32, 3).tolist() == [7, 5, 6]


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("d16", [[22, 23, 0, 0], [30, 31, 0, 0]]),
        ("d16t", [[22, 30], [23, 31], [0, 0], [0, 0]]),
        ("d16v", [[22, 30, 23, 31], [0, 0, 0, 0]]),
    ],
)
def test_a_2d_block_reads_zeros_outside_its_matrix(form, expected):
    header = dwords(0, 1, 15, 3, 15, 6, 2, 0x0103)  # 4 rows of 8 words; 4 by 2 from (6, 2) on
    load = f"(W) load_block2d.ugm.{form}.a64 (1) r10:1 [r2:1]"
    run = executed(load, {"r2": header}, {BASE: numbered(32, np.uint16)})
    assert run.read("r10", np.uint16, 8).tolist() == np.ravel(expected).tolist()


UPDATES = {
    "iadd": lambda old, a, b: (old + a) % 2**32,
    "idec": lambda old, a, b: (old - 1) % 2**32,
    "umax": lambda old, a, b: max(old, a),
    "xor": lambda old, a, b: old ^ a,
    "store": lambda old, a, b: a,
    "icas": lambda old, a, b: b if old == a else old,
}


@pytest.mark.parametrize("addresses", [2, 50])
@pytest.mark.parametrize("name", UPDATES)
def test_atomics_take_effect_in_the_order_of_threads_and_channels(name, addresses):
    random = np.random.default_rng(0)
    places, operands = random.integers(0, addresses, (9, 16)), random.integers(0, 4, (9, 32))
    data = {"idec": "null:0", "icas": "r4:2"}.get(name, "r4:1")
    memory, expected, olds = np.zeros(addresses, np.uint32), [0] * addresses, []
    for thread, lane in np.ndindex(places.shape):
        place = places[thread, lane]
        olds.append(expected[place])
        expected[place] = UPDATES[name](olds[-1], *operands[thread, lane::16].tolist())
    registers = {"r2": BASE + 4 * places, "r4": operands.astype(np.uint32)}
    text = f"atomic_{name}.ugm.d32.a64 (16) r10:1 [r2:2] {data}"
    run = executed(text, registers, {BASE: memory}, threads=9)
    assert (memory.tolist(), run.read("r10", np.uint32, 16).ravel().tolist()) == (expected, olds)


@pytest.mark.parametrize(
    ("access", "address", "words"),
    [
        ("load.ugm.d32.a64 (16) r10:1 [r2:2]", BASE + 64, "reads 4 bytes at offset 64 of the buf"),
        ("store.ugm.d32x2.a64 (16) [r2:2] r4:2", BASE + 60, "writes 8 bytes at offset 60 of"),
        ("store.ugm.d32.a64 (16) [r2:2] r4:1", BASE - 4, "at offset -4 of"),
        ("atomic_iinc.ugm.d32.a64 (16) null:0 [r2:2] null:0", 0, "0x0, where no buffer lies"),
        ("load.slm.d32.a32 (16) r10:1 [r2:1]", 1 << 16, "offset 65,536 of local memory"),
        ("load.ugm.d32.a32 (16) r10:1 bti[7][r2:1]", 0, "surface 7, to which nothing is bound"),
    ],
)
def test_an_access_outside_the_buffers(access, address, words):
    registers, memory = {"r2": np.uint64(address)}, {BASE: numbered(16)}
    with pytest.raises(iga_deps.KernelFault, match=f"line 1: in thread 0, this .*{words}"):
        executed(access, registers, memory, mask=1)
    assert findings(f"{access} {{$0}}", registers, memory, mask=0) == []


def test_a_prefetch_may_go_anywhere():
    assert findings("load.ugm.d32.a64.ca.ca (16) null:0 [r2:2] {$0}") == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("send.smpl (16) r10 r2 null:0 0x0 0x04840001", "samplers and images are not emulated"),
        ("send.ugm (16) r10 r2 null:0 0x0 0x04101580", "needs 2 GRFs of result, and has 1"),
        ("atomic_fadd.ugm.d8u32.a64 (16) null:0 [r2:2] r4:1", "16 bits or more"),
        ("srnd (8) r10:w r4:hf r9:hf", "operands of these types"),
        ("(W) sync.bar 0x1", "named barriers"),
    ],
)
def test_what_cannot_run_is_named(text, words):
    with pytest.raises(iga_deps.IgaDepsError, match=f"<text>:2:1: cannot run this: .*{words}"):
        iga_deps.execute(parsed(f"nop\n{text}"))
