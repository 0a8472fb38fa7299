"""The rules that concern an instruction and its neighbours, whatever is pending.

Each finding is (producer, consumer, rule).
"""

from itertools import combinations, pairwise

from bitarray.util import any_and

from naive.footprints import BITS, Footprint, dpas_grfs
from naive.pipes import encodable


def static_findings(program):
    for op in program.ops:
        if not _is_legal(op, program):
            yield op.index, op.index, "illegal-annotation"
        exempt = "EOT" in op.options or op.index in program.inner_members
        if op.is_token and op.owns is None and not exempt:  # T5
            yield op.index, op.index, "missing-token"
    for macro in program.macros:
        if len(macro) > 1:
            yield from _broken_conditions(macro, program)
            yield from _inner_reads(macro, program.target, program.strict)
    if program.strict:
        yield from _special_registers(program)
        for op, following in pairwise(program.ops):  # M3
            waits = following.form == "SYNC" or following.distance or following.waits
            if "Atomic" in op.options and waits:
                yield op.index, following.index, "broken-macro"


def _is_legal(op, program):
    kind = {"SEND": "send", "DPAS": "dpas", "MATH": "math"}.get(op.form)
    kind = kind or ("math" if op.is_token else "other")
    if program.strict and max([op.token or 0, *op.listed]) >= program.target.tokens:
        return False
    return encodable(program.target.mode.name, kind, op.letter, op.use, program.strict)


def _special_registers(program):
    """A3. Reading: "directly before" and "very next" are neighbours on every path."""
    ops, paths = program.ops, program.paths

    def following(index):
        indices = {to.index for place in paths.places[index] for to in paths.after(place)}
        return indices - {len(ops)}

    for op in ops:
        if not op.names_special:
            continue
        if not op.drains_pipes:
            before = [each for each in ops if op.index in following(each.index)]
            covered = all(each.form == "SYNC" and each.drains_pipes for each in before)
            if op.index in paths.entries or not covered:
                yield op.index, op.index, "missing-drain"
        work = list(following(op.index))
        for index in work:
            if ops[index].form == "ILLEGAL":
                work += following(index)
            elif not ops[index].drains_pipes:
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
        fits = earlier.name == op.name and earlier.channels == op.channels
        if not _is_full(earlier) and _src1(earlier) != _src1(op):
            fits = fits and _may_change_src1(macro[:count], target)
        if program.strict:
            jumped_to = {to for targets in program.paths.targets for to in targets}
            fits = fits and jumped_to.isdisjoint(range(earlier.index + 1, op.index + 1))
            fits = fits and _same_types(earlier, op, target)
            fits = fits and _sizes_are_safe(macro[: count + 1], target)
        if not fits:
            yield earlier.index, op.index, "broken-macro"
    for op in macro if program.strict else []:
        if not _is_sound_member(op, target):
            yield op.index, op.index, "broken-macro"


def _may_change_src1(members, target):
    enough = target.platform.macros.src1_change_after
    run = []
    while len(run) < len(members) and _src1(members[-1 - len(run)]) == _src1(members[-1]):
        run.append(dpas_grfs(members[-1 - len(run)].instruction, target.grf_bytes))
    most = max(sum(len(grfs[position]) for grfs in run) for position in (1, 3))
    return 0 < enough <= most and len(run) > 1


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


def _inner_reads(macro, target, strict):
    """M2, on the true sizes at both levels."""
    exact = [Footprint(op.instruction, target, widened=False) for op in macro]
    for first, second in combinations(range(len(macro)), 2):
        if not any_and(exact[first].writes, exact[second].reads):
            continue
        cycles = sum(op.instruction.operation.repeat for op in macro[first:second])
        far_enough = not strict and cycles > target.platform.latency.dpas[7]
        forwarded = all(_forwards(*pair, target) for pair in pairwise(macro[first : second + 1]))
        if not far_enough and not forwarded:
            yield macro[first].index, macro[second].index, "read-after-write"


def _forwards(op, following, target):
    dst, after = op.instruction.dst, following.instruction
    kinds = {dst.type.name, after.dst.type.name}
    return (
        "Fwd" in op.options
        and target.platform.macros.forwarding
        and all(each.instruction.operation.repeat == 8 for each in (op, following))
        and all(_is_sound_member(each, target) for each in (op, following))
        and _same_types(op, following, target)
        and _place(dst) == _place(after.dst) == _place(after.sources[0])
        and (BITS[dst.type.name] == 32 or dst.type.name == "bf")
        and after.sources[0].type.name == dst.type.name
        and (len(kinds) == 1 or kinds == {"f", "bf"})
    )
