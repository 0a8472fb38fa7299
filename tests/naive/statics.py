"""The rules that concern an instruction and its neighbours, whatever is pending.

Each finding is (producer, consumer, rule).
"""

from itertools import combinations, pairwise

from iga_deps.isa.operands import Indirect
from naive.footprints import dpas_grfs
from naive.positions import BITS, is_bank
from naive.program import CONTROL


def static_findings(program):
    for op in program.ops:
        if not _is_legal(op, program):
            yield op.index, op.index, "illegal-annotation"
        exempt = "EOT" in op.options or op.index in program.inner_members or op.lender
        # T5. Reading: a dummy is to have no token, so its mistake is that of M4.
        if op.is_token and op.owns is None and not exempt and not op.is_dummy:
            yield op.index, op.index, "missing-token"
        if "Atomic" in op.options and is_bank(op.instruction.dst, *CONTROL):  # A3
            yield op.index, op.index, "broken-macro"
        if op.is_dummy and not _leads_its_member(op, program):  # M4
            yield op.index, op.index, "broken-macro"
    for macro in program.macros:
        if len(macro) > 1:
            yield from _broken_conditions(macro, program)
            yield from _inner_reads(macro, program)
        yield from _misplaced_forwarding(macro, program.target)
        if "Atomic" in macro[-1].options and macro[-1].owns is None:  # It never ends.
            yield macro[-1].index, macro[-1].index, "broken-macro"
    if program.strict:
        yield from _special_registers(program)
        yield from _parted_targets(program)
        for op, following in pairwise(program.ops):  # M3
            waits = following.form == "SYNC" or following.distance or following.waits
            if "Atomic" in op.options and waits:
                yield op.index, following.index, "broken-macro"
    if program.has("indirect-source-drain"):
        yield from _indirect_sources(program)
    first = next((op for op in program.ops if op.form != "SYNC"), None)
    if program.has("leading-byte-block") and first and first.block is not None:  # E7
        yield first.index, first.index, "broken-macro"


def _leads_its_member(dummy, program):
    led = program.ops[dummy.index + 1]
    if "Atomic" not in dummy.options or dummy.owns is not None or led.form != "DPAS":
        return False
    is_aligned = program.paths.offsets[dummy.index] % 64 <= 32
    return is_aligned or not (program.strict and program.reads_the_dummy(dummy, led))


def _is_legal(op, program):
    has_token = max([op.token or 0, *op.listed]) < program.target.tokens
    return op.is_legal and (has_token or not program.strict)


def _parted_targets(program):
    """C7. Reading: the target of any branch counts."""
    for target in program.paths.jumped_to:
        rest = (op for op in program.ops[target:] if not op.instruction.only_waits())
        op = next(rest, None)
        if op and op.index > target and op.name in ("join", "endif", "while"):
            yield op.index, target, "misplaced-sync"


def _special_registers(program):
    """A3. Reading: "directly before" and "very next" are neighbours on every path."""
    ops, paths = program.ops, program.paths
    for chain in program.special_chains:
        first, last = chain[0], chain[-1]
        if not first.drains_pipes:
            before = [each for each in ops if first.index in paths.successors(each.index)]
            covered = all(each.form == "SYNC" and each.drains_pipes for each in before)
            if first.index in paths.entries or paths.calls_unseen(first.index - 1) or not covered:
                yield first.index, first.index, "missing-drain"
        yield from _undrained_after(last, program, passing=("ILLEGAL",))


def _indirect_sources(program):
    """E5."""
    for op in program.ops:
        if op.pipes and any(isinstance(each, Indirect) for each in op.instruction.sources):
            yield from _undrained_after(op, program, passing=("ILLEGAL", "SYNC"))


def _undrained_after(op, program, passing):
    """The instructions after `op` that lack `A@1`. Those of the `passing` forms hand that on.

    Reading: after a write of `ip`, that is the next in the text as well as the target.
    """
    work = list(program.paths.successors(op.index) | {op.index + 1})
    for index in work:
        if index == len(program.ops) or program.ops[index].drains_pipes:
            continue
        if program.ops[index].form in passing:
            work += program.paths.successors(index)
        else:
            yield op.index, index, "missing-drain"


def _place(operand):
    return operand.bank.name, operand.number, max(operand.sub, 0)


def _src1(op):
    return _place(op.instruction.sources[1])


def _is_full(op):
    double = op.instruction.sources[1].type.name == "df"
    return op.instruction.operation.repeat == (4 if double else 8)


def _broken_conditions(macro, program):
    """M1. Reading: a fault between neighbours is reported at the later one."""
    target = program.target
    for count, (earlier, op) in enumerate(pairwise(macro), 1):
        members = [each for each in macro[: count + 1] if not each.is_dummy]  # M4
        has_operands = len(members) > 1 and not op.is_dummy
        closes_row = (earlier.name, op.name) == ("dpasw", "dpas") and op is macro[-1]
        fits = earlier.name == op.name or (closes_row and not program.strict)
        fits = fits and earlier.channels == op.channels
        if has_operands and not _is_full(members[-2]) and _src1(members[-2]) != _src1(op):
            fits = fits and not program.strict and _may_change_src1(members[:-1], target)
        if program.strict:
            fits = fits and program.paths.jumped_to.isdisjoint(
                range(earlier.index + 1, op.index + 1)
            )
        if program.strict and has_operands:
            fits = (
                fits and _same_types(members[-2], op, target) and _sizes_are_safe(members, target)
            )
        if not fits:
            yield earlier.index, op.index, "broken-macro"
    members = [op for op in macro if not op.is_dummy]
    # Reading: a dummy does not make a macro of a lone `dpas`, since the two cannot be parted.
    for op in members if program.strict and len(members) > 1 else []:
        if not _is_sound_member(op, target):
            yield op.index, op.index, "broken-macro"


def _may_change_src1(members, target):
    """The exceptions to condition 7. Of Xe3p, the device that forwards is the one that has one."""
    if target.name in ("xehpg", "mtl"):
        return True
    run = []
    while len(run) < len(members) and _src1(members[-1 - len(run)]) == _src1(members[-1]):
        run.append(dpas_grfs(members[-1 - len(run)].instruction, target.grf_bytes))
    most = max(sum(len(grfs[position]) for grfs in run) for position in (1, 3))
    return target.forwarding and most >= 8 and len(run) > 1


def _sizes_are_safe(members, target):
    if target.platform.macros.full_size_only:
        return all(op.instruction.operation.repeat == 8 for op in members)
    return all(map(_is_full, members)) or len(set(map(_src1, members))) == 1


def _same_types(one, other, target):
    def types(op):
        names = [operand.type.name for operand in (op.instruction.dst, *op.instruction.sources)]
        if target.platform.macros.mixed_accumulators:
            names[:2] = ["f" if name == "bf" else name for name in names[:2]]
        return names

    return types(one) == types(other)


def _is_sound_member(op, target):
    instruction = op.instruction
    dst, src0, src1, src2, *_ = dpas_grfs(instruction, target.grf_bytes)
    in_place = dst == src0 and _place(instruction.dst) == _place(instruction.sources[0])
    apart = not dst & (src1 | src2) and (in_place or not dst & src0)
    return instruction.operation.depth == 8 and apart


def _reads_result(op, earlier, target):
    """By GRF and on the true sizes, at both levels."""
    written = dpas_grfs(earlier.instruction, target.grf_bytes)[0]
    return any(written & grfs for grfs in dpas_grfs(op.instruction, target.grf_bytes)[1:])


def _inner_reads(macro, program):
    """M2. Reading: on a device without it, `{Fwd}` is reported, and then acts as written."""
    for first, second in combinations(range(len(macro)), 2):
        producer, consumer, between = macro[first], macro[second], macro[first:second]
        if producer.is_dummy or consumer.is_dummy:
            continue
        far_enough = not program.strict and sum(op.repeat for op in between) > program.dpas_latency
        forwarded = all(_forwards(*pair, program.target) for pair in pairwise([*between, consumer]))
        if not far_enough and not forwarded and _reads_result(consumer, producer, program.target):
            yield producer.index, consumer.index, "read-after-write"


def _misplaced_forwarding(macro, target):
    start = 0  # of the forwarding run
    for count, op in enumerate(macro):
        if "Fwd" not in op.options:
            start = count + 1
            continue
        pair = macro[count : count + 2]
        reads_outside = any(_reads_result(a, b, target) for a in pair for b in macro[:start])
        if len(pair) < 2 or reads_outside or not (target.forwarding and _forwards(*pair, target)):
            yield op.index, op.index, "broken-macro"


def _forwards(op, following, target):
    dst, after = op.instruction.dst, following.instruction
    kinds = {dst.type.name, after.dst.type.name}
    return (
        "Fwd" in op.options
        and (op.name, op.channels) == (following.name, following.channels)
        and all(each.instruction.operation.repeat == 8 for each in (op, following))
        and all(_is_sound_member(each, target) for each in (op, following))
        and _same_types(op, following, target)
        and _place(dst) == _place(after.dst) == _place(after.sources[0])
        and (BITS[dst.type.name] == 32 or dst.type.name == "bf")
        and after.sources[0].type.name == dst.type.name
        and (len(kinds) == 1 or kinds == {"f", "bf"})
    )
