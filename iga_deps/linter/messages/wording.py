"""The sentences of a diagnostic: its message, its labels, its note and its help."""

from iga_deps.deps.instructions.special_registers import special_register
from iga_deps.deps.ops import SPECIAL
from iga_deps.deps.register_names import describe
from iga_deps.deps.subject import NOBODY, Subject
from iga_deps.hardware.messages import DPAS_QUEUE
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.swsb import NO_PIPE, PIPE_NAMES
from iga_deps.linter.findings import ERROR_LEVEL, Finding
from iga_deps.linter.fixes.cures import Cure
from iga_deps.linter.rules import EARLY_OVERWRITE, HAZARDS, READ_AFTER_WRITE, WRITE_AFTER_READ
from iga_deps.linter.workarounds import workarounds_of


def registers(subject: Subject, finding: Finding) -> str:
    """The registers and bytes of a hazard."""
    if finding.shared or finding.producer == NOBODY:
        return describe(finding.shared, subject.target.grf_bytes)
    producer = subject.ops(finding.level != ERROR_LEVEL)[finding.producer]
    special = special_register(producer.instruction) if producer.kind & SPECIAL else None
    if special is None:
        return ""
    return str(special).lstrip("-~").partition(".")[0].partition("<")[0].partition(":")[0]


def message(subject: Subject, finding: Finding) -> str:
    """Fills in `<operation>`, `<registers>`, `<producer>`, its `<place>`, or their `<places>`."""
    kernel = subject.kernel
    text = finding.message or finding.rule.message
    if "<operation>" in text:
        return text.replace("<operation>", str(subject.instructions[finding.index].operation))
    if "<registers>" in text:
        text = text.replace("<registers>", registers(subject, finding))
    if "<places>" in text:
        places = [kernel.place(index) for index in sorted(finding.producers)]
        return text.replace("<places>", ", ".join(places))
    if finding.producer == NOBODY:
        return text
    mnemonic = subject.instructions[finding.producer].operation.text.partition(".")[0]
    text = text.replace("<producer>", f"the `{mnemonic}` at <place>")
    text = text.replace("<mnemonic>", mnemonic)
    return text.replace("<place>", kernel.place(finding.producer))


def _is_about_bytes(finding: Finding) -> bool:
    return finding.rule in HAZARDS or finding.rule is EARLY_OVERWRITE


def producer_label(subject: Subject, finding: Finding) -> str:
    """What to say under the producer's line."""
    op = subject.ops(finding.level != ERROR_LEVEL)[finding.producer]
    if finding.need.latest == NOBODY or op.pipe == NO_PIPE:
        return ""
    verb = "reads" if finding.rule in (WRITE_AFTER_READ, EARLY_OVERWRITE) else "writes"
    action = f"{verb} {registers(subject, finding)}" if _is_about_bytes(finding) else "runs"
    if op.pipe != TOKEN:
        single = subject.target.strategy.single
        return f"{action} in order" if single else f"{action} in pipe {PIPE_NAMES[op.pipe]}"
    last: int = subject.token_holder(finding.producer)
    if finding.level == ERROR_LEVEL and subject.lenders.get(last, finding.index) < finding.index:
        last = subject.lenders[last]
    if not subject.sets_token(last):
        return f"{action} out of order, without a token"
    holder = "" if last == finding.producer else f", which {subject.kernel.place(last)} sets"
    return f"{action} out of order, under ${subject.swsb(last).token}{holder}"


def consumer_label(finding: Finding) -> str:
    if not _is_about_bytes(finding):
        return ""
    return f"{'reads' if finding.rule is READ_AFTER_WRITE else 'overwrites'} it too soon"


def note(subject: Subject, finding: Finding) -> str:
    """Why a finding is only a warning, or why a wait that is written does not count."""
    if finding.rule in HAZARDS and not subject.is_encodable(finding.index):
        return "its annotation cannot be encoded, so it waits for nothing"
    if finding.level == ERROR_LEVEL:
        return ""
    for workaround in workarounds_of(subject):
        if text := workaround.note(finding):
            return text
    if finding.rule not in HAZARDS:
        return ""
    ops = subject.ops(True)
    if ops[finding.index].queue() == DPAS_QUEUE and finding.rule is not WRITE_AFTER_READ:
        return "strict level: it does not count on other dpas to pass the time, as some code does"
    return "strict level: implementations differ on this, or the footprint is a guess"


def advice(subject: Subject, finding: Finding, cures: list[Cure]) -> str:
    steps = [_instruction_for(subject, finding, cure) for cure in cures]
    return ", and ".join(steps) or "let `iga-deps assign` place the waits here"


def _instruction_for(subject: Subject, finding: Finding, cure: Cure) -> str:
    syncs = " and ".join([f"`{sync}`" for sync in cure.before])
    if cure.index == len(subject.instructions):
        return f"end with {syncs}"
    where = subject.kernel.place(cure.index)
    if cure.ends_block:
        return f"end the block at {where}: remove its {{Atomic}}"
    parts = []
    if cure.swsb is not subject.instructions[cure.index].swsb:
        change = f"use {{{cure.swsb}}}" if cure.swsb else "remove the annotation"
        if cure.index != finding.index:
            heads = cure.index == subject.chain_head(finding.index)
            change += f" at {where}, the first of the block" if heads else f" at {where}"
        parts.append(change)
    if syncs:
        parts.append(f"put {syncs} before {'it' if cure.index == finding.index else where}")
    return ", and ".join(parts)
