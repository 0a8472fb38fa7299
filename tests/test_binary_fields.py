"""Field arrays agree with the scalar codec and with iga64, and touch nothing but fields."""

import itertools
import struct
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import iga_deps
from iga_deps import IgaDepsError, Swsb
from iga_deps.binary.fields import Annotations, FieldArrays
from iga_deps.binary.walk import split_instructions
from iga_deps.isa import swsb
from iga_deps.isa.fields import CLASS_NAMES, MATH_CLASS
from iga_deps.isa.opcodes import OPCODES, Form
from support import sampled

OPCODE_OF = {"send": 0x31, "math": 0x38, "dpas": 0x59, "other": 0x40}


def instruction(kind="other", value=0, compacted=False, rest=b"\xff" * 12):
    first = OPCODE_OF[kind] | 0x80 | value << 8 | 0xDFFC0000 | compacted << 29
    return struct.pack("<I", first) + rest[: 4 if compacted else 12]


def decoded(fields):
    return [Swsb(*row) for row in np.transpose(fields.decode()).tolist()]


def annotations(*texts):
    rows = [(s.pipe, s.distance, s.use, s.token) for s in map(Swsb.parse, texts)]
    return Annotations(*np.transpose(rows))


@settings(max_examples=200)
@given(
    st.lists(st.tuples(st.booleans(), st.binary(min_size=12, max_size=12))),
    st.sampled_from([0, 8, 128, 5000]),
)
def test_offsets_are_those_of_a_walk(parts, padding):
    code = b"".join(instruction(compacted=compacted, rest=rest) for compacted, rest in parts)
    fields = FieldArrays(code + bytes(padding), "xehpc")
    assert fields.offsets.tolist() == [0, *accumulate(map(len, split_instructions(code)))][:-1]
    assert fields.compacted.tolist() == [compacted for compacted, _ in parts]
    assert len(fields.decode().token) == len(parts)


@pytest.mark.parametrize("platform", ["xelp", "xehpg", "xehpc", "xe3", "xe3p"])
@pytest.mark.parametrize("kind", CLASS_NAMES)
def test_every_value_agrees_with_the_scalar_codec(platform, kind):
    field = iga_deps.parse("", platform).target.formats[CLASS_NAMES.index(kind)]
    meanings = {}
    for value in range(1 << field.mode.bits):
        try:
            meanings[value] = field.decode(value)
        except IgaDepsError:
            with pytest.raises(IgaDepsError, match=f"offset 0x10: {value:#x} is reserved"):
                FieldArrays(instruction() + instruction(kind, value), platform).decode()
    code = bytearray(b"".join(instruction(kind, value, value % 3 == 0) for value in meanings))
    before = bytes(code)
    fields = FieldArrays(code, platform)
    assert fields.read().tolist() == list(meanings)
    assert set(fields.opcodes) == {OPCODE_OF[kind]}
    wanted = [each if each.distance else each.with_distance(0, 0) for each in meanings.values()]
    assert decoded(fields) == wanted
    fields.write(fields.decode())
    assert code == before

    writable = [each for each in wanted if each.distance < 8 and field.holds(each.pipe, each.use)]
    code = bytearray(instruction(kind) * len(writable))
    FieldArrays(code, platform).write(annotations(*map(str, writable)))
    assert code == b"".join(instruction(kind, field.encode(each)) for each in writable)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, 0x100], "offset 0x10: a value is 0 to 255, not 256"),
        ([1, -1], "not -1"),
        ([1, 0x58], "offset 0x10: 0x58 is reserved"),
        ([1], "expected 2 integers"),
        ([1.0, 2.5], "expected 2 integers"),
        (annotations("F@1", "$16"), r"offset 0x10: the field cannot hold token \$16"),
        (annotations("F@1", "M@1"), "does not fit"),
        (annotations("F@1,$2.dst", ""), "offset 0x0: .* does not fit the field of class `other`"),
        (Annotations([0, 0], [1, 8], [0, 0], [0, 0]), "a distance is 0 to 7, not 8"),
        (Annotations([0, -1], [1, 1], [0, 0], [0, 0]), "a distance needs a pipe"),
    ],
)
def test_a_refused_write_changes_nothing(values, message):
    code = bytearray(instruction() + instruction("send"))
    with pytest.raises(IgaDepsError, match=message):
        FieldArrays(code, "xehpg").write(values)
    assert code == instruction() + instruction("send")


def test_bytes_cannot_be_written():
    with pytest.raises(IgaDepsError, match="pass a bytearray"):
        FieldArrays(instruction(), "xehpc").write([0])


@pytest.mark.parametrize("size", [17, 23, 24, 31])
def test_truncated_code_is_refused(size):
    with pytest.raises(IgaDepsError, match="offset 0x10: the code ends inside"):
        FieldArrays((instruction() * 2)[:size], "xehpc")


def test_a_view_into_a_larger_buffer_can_mend_a_reserved_value():
    data = bytearray(b"odd" + instruction(value=0x70) + b"tail")
    fields = FieldArrays(memoryview(data)[3:-4], "xehpc")
    assert fields.read().tolist() == [0x70]
    fields.write(annotations("A@2,$5.dst"))
    assert data == b"odd" + instruction(value=0x345) + b"tail"


def test_the_field_of_illegal_is_ignored():
    fields = FieldArrays(b"\0\x70" + bytes(14) + instruction(), "xehpc")
    assert fields.decode().use.tolist() == [swsb.UNUSED] * 2


def test_df_on_mtl_is_of_class_math(iga64):
    lines = [
        "mov (8) r2:q 0x0B0B0B0B0B0B0B0B:q",
        "mov (8) r2:f 1.0:df",
        "mad (8) r2:uq r4:uq r6:uq r8:uq",
    ]
    for name, opcode in OPCODES.items():
        known = opcode.universal or name in ("add3", "bfn")
        if opcode.form is Form.ALU and known:
            for types in itertools.product(["f", "df"], repeat=1 + opcode.sources):
                operands = [f"r{2 + 2 * n}:{each}" for n, each in enumerate(types)]
                lines.append(f"{name.replace('bfn', 'bfn.0x1')} (4) {' '.join(operands)}")
    text = "".join(f"{line} {{@1,$2.dst}}\n" for line in lines)
    code = iga64.assemble("mtl", text, "-Xno-ir-checking")
    assert [str(each) for each in decoded(FieldArrays(code, "mtl"))] == [
        "@1,$2" if ":df" in line else "@1,$2.dst" for line in lines
    ]
    assert MATH_CLASS not in FieldArrays(code, "xehpg").classes


@pytest.mark.corpus
@pytest.mark.parametrize("platform", ["xelp", "xehpg", "mtl", "xehpc", "xe2", "xe3", "xe3p"])
def test_fields_are_the_annotations_of_the_dumps(corpus, iga64, platform):
    paths = sampled(sorted((corpus / "current" / platform).glob("*.asm")), 20)
    assert paths
    for path in paths:
        (kernel,) = iga_deps.load(path)
        target = kernel.target
        fields = FieldArrays(iga64.assemble(platform, path.read_bytes()), platform)
        assert fields.offsets.tolist() == kernel.offsets()[:-1]
        assert fields.classes.tolist() == [target.field_class(i) for i in kernel.instructions]
        assert decoded(fields) == [target.meaning(i, i.swsb) for i in kernel.instructions]
