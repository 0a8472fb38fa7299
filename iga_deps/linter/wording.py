"""Puts findings into words."""

from mypy_extensions import i64

from iga_deps.deps.names import describe
from iga_deps.deps.ops import SPECIAL
from iga_deps.deps.special import special_register
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.swsb import NO_PIPE, PIPE_NAMES
from iga_deps.linter.cures import Cure, cure_for, respelled
from iga_deps.linter.findings import (
    BROKEN_MACRO,
    EARLY_OVERWRITE,
    ERROR_LEVEL,
    FUSED_LEVEL,
    ILLEGAL_ANNOTATION,
    MISSING_DRAIN,
    MISSING_TOKEN,
    NOBODY,
    PENDING_AT_END,
    READ_AFTER_WRITE,
    UNWAITED_FENCE,
    UNWAITED_SLM_LOAD,
    WRITE_AFTER_READ,
    Finding,
    Need,
)
from iga_deps.linter.spare_tokens import SpareTokens
from iga_deps.linter.subject import Subject


def registers(subject: Subject, finding: Finding) -> str:
    """The registers and bytes of a hazard."""
    if finding.shared or finding.producer == NOBODY:
        return describe(finding.shared, subject.target.grf_bytes)
    producer = subject.ops(finding.level != ERROR_LEVEL)[finding.producer]
    special = special_register(producer.instruction) if producer.kind & SPECIAL else None
    return (
        ""
        if special is None
        else str(special).lstrip("-~").partition(".")[0].partition("<")[0].partition(":")[0]
    )


def message(subject: Subject, finding: Finding) -> str:
    if finding.reason:
        return finding.reason
    kernel = subject.kernel
    rule = finding.rule
    shared = registers(subject, finding)
    producer = f"the `{_mnemonic(subject, finding.producer)}` at {kernel.place(finding.producer)}"
    if rule == UNWAITED_FENCE:
        return f"this message can overtake the fence at {kernel.place(finding.producer)}"
    if rule == UNWAITED_SLM_LOAD:
        return f"{producer} may still be loading {shared} from SLM when this is sent"
    if rule == EARLY_OVERWRITE:
        return f"this overwrites {shared}, which {producer} may read even after its .src"
    if rule == ILLEGAL_ANNOTATION:
        return f"this counts on a token that {producer} has set and may still own"
    if rule == PENDING_AT_END or rule == MISSING_DRAIN:
        places = ", ".join([kernel.place(index) for index in sorted(finding.producers)])
        return f"{_drain_occasion(subject, finding)} with work still pending, from {places}"
    verb = "reads" if rule == READ_AFTER_WRITE else "overwrites"
    state = "reading" if rule == WRITE_AFTER_READ else "writing"
    return f"this {verb} {shared} while {producer} may still be {state} it"


def _drain_occasion(subject: Subject, finding: Finding) -> str:
    if finding.rule == PENDING_AT_END:
        return "the text ends without EOT, so unknown code follows,"
    op = subject.ops(True)[finding.index]
    if op.kind & SPECIAL:
        return "this names a special register"
    return "the thread ends" if op.message is not None else "this branches to unknown code"


def _mnemonic(subject: Subject, index: i64) -> str:
    return subject.instructions[index].operation.text.partition(".")[0]


def producer_label(subject: Subject, finding: Finding) -> str:
    """What to say under the producer's line."""
    op = subject.ops(finding.level != ERROR_LEVEL)[finding.producer]
    if finding.reason or op.pipe == NO_PIPE:
        return ""
    verb = "reads" if finding.rule in (WRITE_AFTER_READ, EARLY_OVERWRITE) else "writes"
    is_hazard = finding.rule <= WRITE_AFTER_READ or finding.rule == EARLY_OVERWRITE
    action = f"{verb} {registers(subject, finding)}" if is_hazard else "runs"
    if op.pipe != TOKEN:
        return (
            f"{action} in order"
            if subject.target.strategy.single
            else f"{action} in pipe {PIPE_NAMES[op.pipe]}"
        )
    last = subject.token_holder(finding.producer)
    if not subject.sets_token(last):
        return f"{action} out of order, without a token"
    holder = "" if last == finding.producer else f", which {subject.kernel.place(last)} sets"
    return f"{action} out of order, under ${subject.swsb(last).token}{holder}"


def consumer_label(subject: Subject, finding: Finding) -> str:
    if finding.rule > WRITE_AFTER_READ and finding.rule != EARLY_OVERWRITE:
        return ""
    return f"{'reads' if finding.rule == READ_AFTER_WRITE else 'overwrites'} it too soon"


def note(subject: Subject, finding: Finding) -> str:
    """Why a finding is only a warning."""
    if finding.level == FUSED_LEVEL:
        return "with fused EUs, a masked instruction in divergent code is dropped with its waits"
    if finding.level != ERROR_LEVEL and finding.rule <= WRITE_AFTER_READ:
        return "strict level: implementations differ on this, or the footprint is a guess"
    return ""


def advice(subject: Subject, finding: Finding, need: Need, spare: SpareTokens) -> str:
    """`need` is that of all findings at this instruction."""
    kernel = subject.kernel
    index = finding.index
    if finding.advice:
        return finding.advice
    if finding.rule == MISSING_TOKEN:
        return _spell(subject, index, respelled(subject, index, spare.near(index)))
    if finding.rule == ILLEGAL_ANNOTATION and finding.reason:
        return _spell(subject, index, respelled(subject, index))
    if finding.rule == BROKEN_MACRO or (
        need.latest >= subject.chain_head(index) and need.latest < index
    ):
        last = finding.producer if finding.rule == BROKEN_MACRO else index - 1
        return f"end the block at {kernel.place(last)}: remove its {{Atomic}}"
    if finding.need.tokenless != NOBODY:
        holder = subject.token_holder(finding.need.tokenless)
        token = spare.near(holder)
        use = "src" if finding.rule == WRITE_AFTER_READ else "dst"
        setting = f"set a token at {kernel.place(holder)}, such as {{${token}}}"
        return f"{setting}, and wait for ${token}.{use} here"
    return _spell(subject, index, cure_for(subject, index, need))


def _spell(subject: Subject, index: i64, cure: Cure) -> str:
    syncs = " and ".join([f"`{sync}`" for sync in cure.before])
    if cure.index == len(subject.instructions):
        return f"end with {syncs}"
    where = "it" if cure.index == index else subject.kernel.place(cure.index)
    parts = []
    if cure.swsb is not subject.instructions[cure.index].swsb:
        change = f"use {{{cure.swsb}}}" if cure.swsb else "remove the annotation"
        parts.append(
            change if cure.index == index else f"{change} at {where}, the first of the block"
        )
    if syncs:
        parts.append(f"put {syncs} before {where}")
    return ", and ".join(parts)
