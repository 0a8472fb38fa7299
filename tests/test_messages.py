"""The named messages of the frontend: `iga64` has to read each as what it is called."""

import re

import pytest

import iga_deps
from iga_deps import IgaDepsError, KernelBuilder
from iga_deps.frontend.messages import barrier, end_thread, fence
from iga_deps.frontend.operands import flag, grf, imm
from iga_deps.hardware.messages import decode_message
from iga_deps.isa.opcodes import Form
from intel_runtime import DEVICES
from strategies import PLATFORMS

PORT = ["synchronized SLM fence", "global fence flushing", "global fence flushing L1"]
CACHE = ["fence.slm.none.group", "fence.ugm.none.gpu", "fence.ugm.invalidate.tile"]
# On DG2 the compiler writes a code for "no flush" that the disassembler has no name for.
DG2 = [CACHE[0], "fence invalid flush type scoped to gpu", CACHE[2]]
FENCES = """
#define FENCE(order, scope) \\
    atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_##order, memory_scope_##scope)
kernel void fences(global int *a) {
    a[0] = a[9]; FENCE(acq_rel, device);
    a[1] = a[9]; FENCE(acquire, device);
    a[2] = a[9]; FENCE(release, device);
    a[3] = a[9]; FENCE(acq_rel, work_group);
    a[4] = a[9];
}
"""


def fence_descriptors(kernel):
    sends = [each for each in kernel.instructions if each.operation.form is Form.SEND]
    messages = [decode_message(send, kernel.target) for send in sends]
    return [hex(message.descriptor) for message in messages if message.is_fence]


@pytest.mark.parametrize("platform", DEVICES)
def test_a_fence_acquires_and_releases_as_the_compilers_does(platform, ocloc):
    builder = KernelBuilder(platform)
    fence(builder)
    fence(builder, order="acquire")
    fence(builder, order="release")
    fence(builder, scope="group")
    (compiled,) = iga_deps.load(
        ocloc.compile(FENCES, DEVICES[platform], "-options", "-cl-std=CL2.0")
    )
    # On Xe-LP the compiler adds one more at the end of the thread.
    assert fence_descriptors(builder.build()) == fence_descriptors(compiled)[:4]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_iga64_reads_each_message_as_what_it_is(platform, iga64):
    builder = KernelBuilder(platform)
    fence(builder, grf(2), "slm")
    fence(builder, grf(3), flush="none")
    fence(builder, grf(4), scope="tile", flush="invalidate")
    barrier(builder, grf(5))
    end_thread(builder)
    result = iga_deps.assign(builder.build())
    assert iga_deps.lint(result.kernel, strict=True) == []
    code, warnings = iga64.run(platform, result.text, "-a", "-Wall")
    text = iga64.disassemble(platform, code)
    fences = {"xelp": PORT, "xehp": PORT, "xehpg": DG2}.get(platform, CACHE)
    meanings = re.findall(r"send.*//.*; (.*)", text)
    for meaning, name in zip(meanings, [*fences, "signal barrier", "end of thread"], strict=True):
        assert meaning.strip().lower().endswith(name.lower())
    assert "sync.bar" in text and warnings == ""


@pytest.mark.parametrize(
    ("platform", "header"),
    [
        ("xelp", ["(W) and (8|M0) r5:ud r9.2:ud 0x7f000000:ud"]),
        ("mtl", ["(W) mov (1|M0) r5.2:ud 0:ud", "(W) mov (2|M0) r5.10<1>:ub r9.11:ub"]),
        ("xe2", ["(W) mov (1|M0) r5.2:ud 0x100:ud", "(W) mov (2|M0) r5.10<1>:ub r9.11:ub"]),
        ("xe3p", []),
    ],
)
def test_the_header_of_a_barrier_is_the_compilers(platform, header):
    builder = KernelBuilder(platform)
    barrier(builder, grf(5), thread=grf(9))
    assert [str(each) for each in builder.build().instructions[:-2]] == header


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("did you mean `gpu`", lambda b: fence(b, grf(2), scope="gpv")),
        ("give no scope", lambda b: fence(b, grf(2), "slm", scope="gpu")),
        ("cannot be its scratch", lambda b: barrier(b, grf(0))),
        ("a whole register", lambda b: barrier(b, flag(0))),
        ("a whole register", lambda b: barrier(b, grf(2), thread=grf(200))),
        ("r112-r127", lambda b: end_thread(b, grf(111))),
    ],
)
def test_a_refused_call_emits_nothing(message, call):
    builder = KernelBuilder("xe2")
    with pytest.raises(IgaDepsError, match=message):
        call(builder)
    assert len(builder) == 0


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_bytes_of_inserted_instructions_are_those_of_iga64(platform, iga64):
    builder = KernelBuilder(platform)
    for number in range(2, 6):
        fence(builder, grf(number), "slm")
    barrier(builder, grf(5))
    builder.emit("mov", 8, grf(0, "f"), grf(2, "f"))
    result = iga_deps.assign(builder.build(), fragment=True)
    inserted = [each for step in result.steps for each in step.before] + list(result.after)
    code = [each for step in result.steps for each in step.before_bytes] + result.after_bytes
    text = "\n".join(map(str, inserted))
    assert inserted and b"".join(code) == iga64.assemble(platform, text)


def test_an_error_of_the_assembler_names_the_tag(iga64):
    builder = KernelBuilder("xehpc")
    builder.emit("add", 8, grf(1, "f"), grf(2, "f"), imm(0.1, "f"), options="Compacted", tag="mine")
    with pytest.raises(IgaDepsError, match=r"unable to compact.*tag: 'mine'"):
        iga_deps.assign(builder.build()).binary  # noqa: B018
