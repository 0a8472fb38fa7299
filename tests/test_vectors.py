"""Tables made with Intel's own decoder and compiler: footprints, result lengths and pipes."""

import csv
import gzip
import re

import pytest

import iga_deps
from iga_deps import DepSetBuilder, IgaDepsError
from iga_deps.deps.depset import ADDRESS, FLAGS, depset_of
from iga_deps.hardware.messages import UNKNOWN, decode_message
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.instruction import NO_OPTIONS, UNGUARDED, Instruction
from iga_deps.isa.opcodes import Form
from iga_deps.isa.operands import Immediate
from iga_deps.text.mnemonics import operation_named

pytestmark = pytest.mark.corpus
MOST_GRFS = {"xe2": 256, "xe3": 256, "xe3p": 512}


def rows(shared, name):
    with gzip.open(shared / f"vectors/{name}.tsv.gz", "rt") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def printed(text, bank, start, size, scale=1):
    """The positions of one register file in a list like `s0=r4:2,r6[0-3,8] s-pr=f0[2]`."""
    runs = []
    for number, count, parts in re.findall(rf"[=,]{bank}(\d+)(?::(\d+))?(?:\[(.*?)\])?", text):
        base = int(number) * size
        for part in (parts or f"0-{int(count or 1) * size - 1}").split(","):
            ends = [base + int(each) for each in part.split("-")]
            runs.append(range(start + scale * ends[0], start + scale * (ends[-1] + 1)))
    return depset_of(runs)


def arithmetic_faults(row, instruction, target):
    exact, widened = DepSetBuilder(target, False), DepSetBuilder(target)
    for side in ("reads", "writes"):
        ours, safe = getattr(exact, side)(instruction), getattr(widened, side)(instruction)
        grfs = printed(row[side], "r", 0, 64)
        if not safe.covers(grfs):
            yield f"too few GRF {side}"
        # IGA prints nothing from r256 on, and goes by regions where hardware does not.
        is_plain = not instruction.operation.is_math_macro and "mullh" not in row["text"]
        if is_plain and not grfs.covers(ours.within(0, 256 * 64)):
            yield f"too many GRF {side}"
        is_selection = side == "writes" and "csel" in row["text"]  # IGA alone counts a flag write
        if not is_selection and not safe.covers(printed(row[side], "f", FLAGS, 4, 8)):
            yield f"flag {side}"
        if not safe.covers(printed(row[side], "a", ADDRESS, target.address_bytes)):
            yield f"a0 {side}"


@pytest.mark.parametrize("platform", MOST_GRFS)
def test_instructions(shared, platform):
    table = [row for row in rows(shared, "instructions") if row["platform"] == platform]
    refused, wrong = [], []
    for row in table:
        # A branch's offset leads nowhere in a kernel of one instruction.
        text = row["text"] + " // iga-deps: external"
        try:
            kernel = iga_deps.parse(text, platform, grf=MOST_GRFS[platform])
        except IgaDepsError as error:
            refused.append((row["text"], error.message))
            continue
        (instruction,), target = kernel.instructions, kernel.target
        field = int.from_bytes(bytes.fromhex(row["bytes"])[:4], "little") >> 8 & 0x3FF
        faults = []
        if instruction.operation.form is not Form.ILLEGAL:
            decoded = target.field_format(instruction).decode(field)
            faults += ["annotation"] * (
                decoded.with_token(decoded.use, decoded.token) != instruction.swsb
            )
        if instruction.operation.form in (Form.ALU, Form.MATH):
            faults += arithmetic_faults(row, instruction, target)
        wrong += [(row["text"], faults, row["reads"], row["writes"])] * bool(faults)
    assert wrong == []
    assert len(refused) < len(table) // 40  # flipped bits have made some of them nonsense


def test_sendg_lengths(shared):
    table = rows(shared, "sendg-lengths")
    kernel = iga_deps.parse("sendg.ugm (1) r10 r2:1 null:0 0x0", "xe3p")
    dst, payloads = kernel.instructions[0].dst, kernel.instructions[0].sources[:2]
    wrong = []
    for row in table:
        # The parser would refuse the results that are longer than any send's.
        operation = operation_named(f"sendg.{row['unit']}")
        sources = (*payloads, Immediate(int(row["descriptor"], 16)))
        size = int(row["size"])
        instruction = Instruction(operation, UNGUARDED, size, 0, None, dst, sources, NO_OPTIONS)
        ours, theirs = decode_message(instruction, kernel.target).dst.length, int(row["grfs"])
        if theirs == 0:  # a fence, for one: a destination that is named still counts
            agrees = ours in (0, 1, UNKNOWN)
        else:  # IGA does not round a single lane up to a row of 16
            agrees = ours == theirs or (
                size == 1 and ours == 2 * theirs and "d64" in row["message"]
            )
        wrong += [] if agrees else [(row, ours)]
    assert wrong == []


def test_pipes(shared):
    table = rows(shared, "pipes")
    wrong = []
    for row in table:
        grf = MOST_GRFS.get(row["platform"], 256)
        kernel = iga_deps.parse(row["text"], row["platform"], grf=grf)
        pipe = kernel.target.strategy.classify(kernel.instructions[0])
        if ("M" if pipe == TOKEN else "FILMS"[pipe]) != row["pipe"]:
            wrong.append(row)
    assert wrong == []
