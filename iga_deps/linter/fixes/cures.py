"""Works out the *cure* of a finding: the smallest legal change of an annotation that removes it."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.instructions.waits import NO_TOKEN, distance_pipe
from iga_deps.deps.ops import DUMMY_DPAS, SKIPPABLE
from iga_deps.deps.subject import NOBODY, Subject
from iga_deps.hardware.messages import DPAS_QUEUE
from iga_deps.isa.bits import is_single, lowest_bit
from iga_deps.isa.fields import OTHER_CLASS, SEND_CLASS
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.swsb import (
    ALL,
    BARE,
    DST,
    INC,
    NO_PIPE,
    NO_SWSB,
    SET,
    SRC,
    UNUSED,
    Swsb,
)
from iga_deps.isa.syncs import syncs_for
from iga_deps.kernel.edits import Edits, unchanged_steps
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.steps import NOTHING, Step
from iga_deps.linter.findings import (
    END_BLOCK,
    ERROR_LEVEL,
    FUSED_LEVEL,
    NO_SMALL_CURE,
    RESPELL,
    SET_TOKEN,
    Finding,
    Need,
)
from iga_deps.linter.fixes.spare_tokens import SpareTokens
from iga_deps.linter.rules import WRITE_AFTER_READ

_LONGEST_COUNTED: Final = 256  # in a longer block, counting for each member would take too long


@final
class Cure:
    """The annotation that instruction `index` should have, and the syncs to put before it.

    With `ends_block`, it also loses `{Atomic}` and `{Fwd}`.
    """

    def __init__(
        self, index: i64, swsb: Swsb, before: list[Instruction], ends_block: bool = False
    ) -> None:
        self.index: Final = index
        self.swsb: Final = swsb
        self.before: Final = before
        self.ends_block: Final = ends_block


def cures_for(subject: Subject, finding: Finding, need: Need, spare: SpareTokens) -> list[Cure]:
    """The list is empty if no small edit will do. `need` covers all findings at the instruction."""
    cures = _cures_for(subject, finding, need, spare)
    for cure in cures:  # no sync may part a branch target from its `join` (C7)
        if cure.before and subject.rejoins_channels(cure.index):
            if cure.index in subject.branch_targets:
                return []
    return cures


def _cures_for(subject: Subject, finding: Finding, need: Need, spare: SpareTokens) -> list[Cure]:
    index = finding.index
    if finding.cure == NO_SMALL_CURE:
        return []
    if finding.cure == SET_TOKEN:
        return [respelled(subject, index, spare.near(index))]
    if finding.cure == RESPELL:
        return [respelled(subject, index)]
    if finding.cure == END_BLOCK:
        return _end_block(subject, finding.producer, False)
    tokenless = finding.need.tokenless
    in_macro = tokenless in subject.inner_members and subject.token_holder(tokenless) >= index
    # No wait can reach a producer in the consumer's own {Atomic} block, so that has to end.
    if need.latest < index and (subject.chain_head(index) <= need.latest or in_macro):
        while subject.instructions[index - 1].operation.only_waits:
            index -= 1
        return _end_block(subject, index - 1, True)
    if tokenless == NOBODY:
        return [with_waits_first(subject, index, need)]
    holder = subject.token_holder(tokenless)  # it is given a token, for which the consumer waits
    token = spare.near(holder)
    wider = Need()
    wider.add(need)
    wider.add_tokens(1 << token, 0 if finding.rule is WRITE_AFTER_READ else 1 << token)
    waits = with_waits_first(subject, index, wider)
    return [respelled(subject, holder, token)] + ([] if waits.index == holder else [waits])


def _end_block(subject: Subject, last: i64, is_hazard: bool) -> list[Cure]:
    """Takes {Atomic} off instruction `last`, where that leaves the program as it is.

    It does in a macro, unless `last` is a dummy dpas, which has to stay with the next member (M4).
    It also does in a write-combining block, which is ended only to cure a hazard.
    """
    op = subject.ops(False)[last]
    is_optional = op.queue() == DPAS_QUEUE or (is_hazard and subject.combined[last] != NOBODY)
    if not is_optional or op.kind & DUMMY_DPAS:
        return []
    return [Cure(last, op.instruction.swsb, [], True)]


@final
class Fix:
    """A step for each instruction that changes, in order, and what to put `after` the last."""

    def __init__(self, kernel: Kernel, cures: list[Cure]) -> None:
        steps: dict[int, Step] = {}
        self.kernel: Final = kernel
        self.after = NOTHING
        for cure in reversed(cures):  # of two cures for one instruction, the first holds
            if cure.index == len(kernel.instructions):
                self.after = tuple(cure.before)
                continue
            step = Step(kernel.target, cure.index, kernel.instructions[cure.index], cure.swsb)
            step.before = tuple(cure.before)
            if cure.ends_block:
                step.atomic = step.forward = False
            if step.before or step.reannotates():
                steps[cure.index] = step
        self.steps = [steps[index] for index in sorted(steps)]

    def edits(self) -> Edits:
        """The fix as edits of the whole kernel, which also update constants that are distances."""
        steps = unchanged_steps(self.kernel)
        for step in self.steps:
            steps[step.index] = step
        return Edits(self.kernel, steps, self.after)

    def __reduce__(self) -> tuple[object, tuple[object, ...], dict[str, object]]:
        return Fix, (self.kernel, []), {"steps": self.steps, "after": self.after}


def moved_up(subject: Subject, need: Need, start: i64, end: i64) -> Need:
    """The need of instruction `end`, with its distance as the earlier `start` has to write it."""
    moved = Need()
    moved.add(need)
    if end - start > _LONGEST_COUNTED:
        moved.distance = min(moved.distance, 1)
        return moved
    for op in subject.ops(False)[start:end]:
        if op.pipe >= 0 and need.pipe in (ALL, op.pipe):
            moved.distance = max(moved.distance - 1, 1)
    return moved


def with_waits_first(subject: Subject, index: i64, need: Need) -> Cure:
    """Adds the waits to an instruction, or to the first member of its block (M3)."""
    head = subject.chain_head(index)
    if head < index:
        need = moved_up(subject, need, head, index)
    if head == len(subject.instructions):
        return Cure(head, NO_SWSB, _syncs(subject, need))
    if not subject.is_encodable(head):
        return respelled(subject, head, also=need)
    return with_waits(subject, head, subject.swsb(head), need)


def with_waits(subject: Subject, index: i64, swsb: Swsb, need: Need) -> Cure:
    """Gives the instruction `swsb` with as much of `need` as fits, and puts the rest on syncs."""
    instruction = subject.instructions[index]
    rest = Need()
    rest.add(need)
    is_closed = instruction.is_kept() or instruction.operation.text in ("illegal", ".inline_inst")
    may_be_dropped = need.level == FUSED_LEVEL and not instruction.guard.no_mask  # F1
    if not is_closed and not may_be_dropped:
        if need.pipe != NO_PIPE:
            wider = _with_distance(subject, index, swsb, need.pipe, need.distance)
            if wider is not None:
                swsb, rest.pipe, rest.distance = wider, NO_PIPE, 0
        use: i64 = DST if need.dst else SRC
        tokens = need.dst or need.src
        if swsb.use == SRC and need.dst & (1 << swsb.token):
            tokens = 1 << swsb.token  # its `.src` becomes a `.dst`
        may_be_skipped = need.level != ERROR_LEVEL and subject.ops(True)[index].kind & SKIPPABLE
        fits = is_single(tokens) and not may_be_skipped  # F2
        wider = _with_token(subject, index, swsb, use, tokens) if fits else None
        if wider is not None:
            swsb = wider
            rest.dst &= ~tokens
            rest.src &= ~tokens
    return Cure(index, subject.target.spelling(instruction, swsb), _syncs(subject, rest))


def respelled(
    subject: Subject, index: i64, token: i64 = NO_TOKEN, also: Need | None = None
) -> Cure:
    """A legal form of what is written, which may also set `token` and have the waits of `also`."""
    swsb = subject.swsb(index)
    target = subject.target
    field = target.field_format(subject.instructions[index])
    need = Need()
    if swsb.distance:
        pipe = distance_pipe(subject.instructions[index], swsb, subject.target, True)
        need.add_distance(pipe if 0 <= pipe < target.mode.pipes else ALL, swsb.distance)
    elif swsb.fault and "@" in str(swsb):  # the widest distance covers whichever one was meant
        need.add_distance(ALL, 1)
    if swsb.use == SRC or swsb.use == DST:
        bit = 1 << swsb.token
        need.add_tokens(bit, bit if swsb.use == DST else 0)
    if also is not None:
        need.add(also)
    base = NO_SWSB
    if token != NO_TOKEN:
        base = base.with_token(SET, token)
    elif swsb.use != SRC and swsb.use != DST and field.holds(NO_PIPE, swsb.use):
        base = swsb.with_distance(NO_PIPE, 0)
    elif swsb.use == INC:
        base = base.with_token(SET, swsb.token)
    return with_waits(subject, index, base, need)


def _with_distance(
    subject: Subject, index: i64, swsb: Swsb, pipe: i64, distance: i64
) -> Swsb | None:
    """`swsb` with a distance that covers both its own and this one, or None if that cannot fit."""
    if swsb.distance:
        written = distance_pipe(subject.instructions[index], swsb, subject.target, False)
        if written != NO_PIPE:
            pipe = pipe if written == pipe else ALL
            distance = min(distance, swsb.distance)
    return _spelled(subject, index, swsb, pipe, distance)


def _with_token(subject: Subject, index: i64, swsb: Swsb, use: i64, tokens: i64) -> Swsb | None:
    """`swsb` with a wait for the one token in `tokens`, or None if that cannot fit."""
    token = lowest_bit(tokens)
    if swsb.use != UNUSED and not (swsb.use == SRC and swsb.token == token):
        return None
    if subject.target.is_token_alu(subject.instructions[index]):
        return None  # beside a distance, this would read as setting the token
    pipe = (
        distance_pipe(subject.instructions[index], swsb, subject.target, False)
        if swsb.distance
        else NO_PIPE
    )
    return _spelled(subject, index, swsb.with_token(use, token), pipe, swsb.distance)


def _spelled(subject: Subject, index: i64, swsb: Swsb, pipe: i64, distance: i64) -> Swsb | None:
    """The token of `swsb` beside a distance, if the field has a way to say that."""
    target = subject.target
    instruction = subject.instructions[index]
    field = target.field_format(instruction)
    if field.kind == SEND_CLASS and field.mode.bits == 10 and swsb.use == UNUSED:
        return None  # such a send can wait only if it also sets a token (W2)
    if pipe == NO_PIPE:
        return swsb.with_distance(NO_PIPE, 0) if field.holds(NO_PIPE, swsb.use) else None
    is_bare = target.strategy.single or pipe == target.trusted_bare_pipe(instruction)
    for spelling in (pipe, BARE if is_bare else ALL, ALL):
        if field.holds(spelling, swsb.use):
            return swsb.with_distance(spelling, distance)
    return None


def _syncs(subject: Subject, need: Need) -> list[Instruction]:
    target = subject.target
    pipe: i64 = BARE if target.strategy.single and need.pipe != NO_PIPE else need.pipe
    return syncs_for(target.formats[OTHER_CLASS], pipe, need.distance, need.src, need.dst)
