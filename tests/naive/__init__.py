"""A third reading of the execution model, against which the assigner and the linter are tested.

It shares only the parser and the platform files with them, and is slow on purpose: it follows one
producer at a time along every path. Comments cite the model's rules (H1, T3, ...), and those that
begin with "Reading" settle what the model leaves open.
"""

from collections import defaultdict
from typing import NamedTuple

from naive.program import Program
from naive.statics import static_findings
from naive.walk import Walk


class Finding(NamedTuple):
    index: int  # of the consumer; the kernel's length stands for the end of the text
    rule: str


def check(kernel, strict):
    """The findings of the error level, and with `strict` also those of the strict level."""
    return set(causes(kernel, strict))


def causes(kernel, strict):
    """Each finding, with the producers behind it."""
    found = defaultdict(set)
    for level in {False, strict}:
        program = Program(kernel, level)
        for producer, index, rule in [*static_findings(program), *_hazards(program)]:
            found[Finding(index, rule)].add(producer)
    return dict(found)


def _hazards(program):
    fused = program.strict and "fused-eu" in program.workarounds
    dropped = {op.index for op in program.ops if not op.no_mask} & program.paths.divergent
    for producer in program.ops:
        hazards = Walk(program, producer).hazards()
        if producer.is_token and not program.strict and hazards:  # C3
            by_channel = Walk(program, producer, by_channel=True).hazards()
            hazards = {h for h in hazards if h[1] != "read-after-write" or h in by_channel}
        if fused and dropped and producer.no_mask:  # F1
            hazards |= Walk(program, producer, dropped=dropped).hazards()
        yield from ((producer.index, index, rule) for index, rule in hazards)
