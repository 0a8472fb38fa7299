"""A third reading of the execution model, against which the assigner and the linter are tested.

It shares only the parser and the platform files with them, and is slow on purpose: it follows one
producer at a time along every path. Comments cite the model's rules (H1, T3, ...), and those that
begin with "Reading" settle what the model leaves open.

The model lets a tool prove more about the contents of registers than it has to. So a kernel is
judged twice: with the least that is known, and with what executions show. A finding of both is
certain, and one of either is allowed.
"""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

from naive import orders
from naive.decisions import PossiblePaths
from naive.program import Program, depends_on_values
from naive.statics import static_findings
from naive.values import Constants, Executions
from naive.walk import Walk


class Finding(NamedTuple):
    index: int  # of the consumer; the kernel's length stands for the end of the text
    rule: str


def check(kernel, strict):
    """The certain findings of the error level, and with `strict` also those of the strict level."""
    found = set(causes(kernel, strict))
    if found and depends_on_values(kernel):
        found &= set(causes(kernel, strict, Executions))
    return found


def verdicts(kernel, strict):
    """The findings that a linter has to report, and those that it may."""
    least = set(causes(kernel, strict))
    most = set(causes(kernel, strict, Executions)) if depends_on_values(kernel) else least
    return least & most, least | most


def lost_orders(given, assigned):
    """The orders of an input that its assigned output lacks, as pairs of the sends' numbers."""
    lost = orders.lost_orders(given, assigned, Constants)
    if lost and depends_on_values(given):
        lost &= orders.lost_orders(given, assigned, Executions)
    return lost if orders.keeps_first_drain(given, assigned) else lost | {"the first A@1"}


def causes(kernel, strict, knowledge=Constants):
    """Each finding, with the producers behind it."""
    found = defaultdict(set)
    for level in {False, strict}:
        program = Program(kernel, level, knowledge)
        for producer, index, rule in [*static_findings(program), *_hazards(program)]:
            found[Finding(index, rule)].add(producer)
    return dict(found)


def _hazards(program):
    dropped = {op.index for op in program.ops if not op.no_mask} & program.paths.divergent
    possible = cache(lambda: PossiblePaths(program))
    for producer in program.ops:
        hazards = Walk(program, producer).hazards()
        if hazards and not program.strict:  # C1
            hazards = Walk(program, producer, paths=possible()).hazards()
        if producer.is_token and not program.strict and hazards:  # C3
            by_channel = Walk(program, producer, by_channel=True).hazards()
            hazards = {h for h in hazards if h[1] != "read-after-write" or h in by_channel}
        if program.has("fused-eu") and dropped and producer.no_mask:  # F1
            hazards |= Walk(program, producer, dropped=dropped).hazards()
        yield from ((producer.index, index, rule) for index, rule in hazards)
