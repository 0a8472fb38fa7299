"""A kernel that is rebuilt through KernelBuilder gets the same annotations as its text."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import iga_deps
import replay
from iga_deps.binary.fields import FieldArrays
from iga_deps.isa.opcodes import Form
from support import flags_for_old_operands

SAMPLE = """
top:
(W&~f1.0.any) add (16|M16) (ne)f1.0 (sat)r10.0<1>:f -(abs)r2.0<1;1,0>:f 0x3F000000:f
mad (16|M0) r8.0<1>:f r10.0<1;0>:f r6.0<8;1>:f r4.1<0>:f
mov (8|M0) r[a0.2,32]<1>:f r[a0.4]<1,0>:f
load.ugm.d32.a32 (16|M0) r20:1 ss[a0.2][r8:1]
math.invm (8|M0) (eo)f0.0 r22.mme0:df r20.nomme:df r21.nomme:df
(f0.0) goto (16|M0) end end
send.ugm (16|M0) null r4 r22:1 0x0 0x04000584
(f1.0) jmpi top
end:
"""


def fields(result):
    found = []
    for step in result.steps:
        found += [*step.before_fields, step.field] if step.before else [step.field]
    return found + result.after_fields


def other_decisions(result):
    inserted = [str(each) for step in result.steps for each in step.before]
    return inserted, [step.atomic for step in result.steps], result.labels


def assigned_rebuild(kernel):
    """The text and the fields, once checked against `kernel`, which has no annotations."""
    result = iga_deps.assign(replay.rebuild(replay.calls(kernel), kernel.target))
    expected, found = iga_deps.assign(kernel), fields(result)
    assert found == fields(expected), kernel.path
    assert other_decisions(result) == other_decisions(expected), kernel.path
    return result.data, found


def check_bits(iga, platform, text, expected):
    code = iga.run(platform, text, "-a", *flags_for_old_operands(text))[0]
    assert FieldArrays(code, platform).read().tolist()[: len(expected)] == expected


def test_a_sample(iga64):
    check_bits(iga64, "xehpc", *assigned_rebuild(iga_deps.parse(SAMPLE, "xehpc")))


def test_written_annotations_can_be_replayed():
    kernel = iga_deps.assign(iga_deps.parse(SAMPLE, "xehpc")).kernel
    rebuilt = replay.rebuild(replay.calls(kernel, annotations=True), "xehpc")
    assert [each.swsb for each in rebuilt.instructions] == [e.swsb for e in kernel.instructions]
    assert iga_deps.lint(rebuilt, strict=True) == []


@pytest.mark.corpus
@pytest.mark.parametrize("platform", ["xelp", "xehp", "xehpg", "mtl", "xehpc", "xe2"])
def test_the_corpus(corpus, platform, iga64):
    paths = corpus.glob(f"{platform}/*.asm", ("dev", "public"))
    assert paths
    checks = []
    with ThreadPoolExecutor(1) as pool:  # iga64 runs beside the next kernel's rebuild
        for path in paths:
            kernel = iga_deps.strip(iga_deps.load(path)[0]).kernel
            checks.append(pool.submit(check_bits, iga64, platform, *assigned_rebuild(kernel)))
    for check in checks:
        check.result()


def kind_of(instruction):
    """What the refusals of `emit` mostly depend on."""
    types = [each.type.name for each in (instruction.dst, *instruction.sources) if each]
    descriptor = str(instruction.sources[-1]) if instruction.operation.form is Form.SEND else ""
    return instruction.operation.text, instruction.size, descriptor, *types


@pytest.mark.corpus
@pytest.mark.parametrize("platform", ["xelp", "xehpg", "mtl", "xehpc", "xe2", "xe3", "xe3p"])
def test_emit_takes_every_kind_of_instruction_that_todays_compilers_write(corpus, platform):
    paths = corpus.glob(f"{platform}/*.asm", ("current", "field"))
    seen = set()
    for path in paths if os.environ.get("IGA_DEPS_WHOLE_CORPORA") else paths[::12]:
        (kernel,) = iga_deps.load(path)
        for instruction in kernel.instructions:
            has_target = instruction.names_code or instruction.operation.form is Form.BRANCH
            if not has_target and (kind := kind_of(instruction)) not in seen:
                seen.add(kind)
                assert replay.rebuild([replay.call_of(instruction)], kernel.target)
    assert len(seen) > 100
