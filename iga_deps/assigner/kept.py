"""Annotations that the author wrote and that have to stay."""

from mypy_extensions import i64

from iga_deps.assigner.nodes import Node
from iga_deps.deps.ops import ENDS_THREAD
from iga_deps.hardware.target import Target
from iga_deps.isa.fields import SEND_CLASS
from iga_deps.isa.swsb import (
    ALL,
    BARE,
    DST,
    INC,
    NO_ACC,
    NO_PIPE,
    NO_SWSB,
    SCALAR,
    SET,
    SRC,
    UNUSED,
    Swsb,
)
from iga_deps.kernel.kernel import Kernel


def kept_pipe(target: Target, node: Node) -> i64:
    """The pipe in which a kept distance counts."""
    pipe = node.kept.pipe
    if target.strategy.single:
        return ALL if pipe == BARE else NO_PIPE
    if pipe == BARE:
        return target.trusted_bare_pipe(node.op.instruction)
    return pipe if pipe == ALL or pipe < target.mode.pipes else NO_PIPE


def fix_fields(kernel: Kernel, nodes: list[Node]) -> None:
    """Decide what stays in each field. The rest moves to a sync, where it is just as binding."""
    for node in nodes:
        if node.kept is not NO_SWSB:
            node.fixed = _fixed_part(kernel.target, node)
            if node.follows and node.fixed is not node.kept:
                message = (
                    f"{{{node.kept}}} cannot stay here, nor on a sync inside an {{Atomic}} chain"
                )
                raise kernel.error(node.place, message)


def _fixed_part(target: Target, node: Node) -> Swsb:
    kept = node.kept
    field = target.field_format(node.op.instruction)
    owns = kept.use == SET or kept.use == INC
    may_lack_token = not node.takes_token or node.kind & ENDS_THREAD != 0
    # A send that waits in a 10-bit field has to set a token, and S@N does not fit beside one.
    is_lone_scalar = kept.pipe == SCALAR and field.kind == SEND_CLASS
    if (owns or may_lack_token) and field.holds(kept.pipe, kept.use) and not is_lone_scalar:
        return kept
    if node.takes_token and not owns:
        return kept.with_token(UNUSED, 0) if field.holds(kept.pipe, SET) else NO_SWSB
    token = kept.with_distance(NO_PIPE, 0)
    return token if field.holds(NO_PIPE, kept.use) else NO_SWSB


def restore(target: Target, node: Node) -> None:
    """Put back the kept waits of a node whose waits have been cleared."""
    kept, fixed = node.kept, node.fixed
    pipe = kept_pipe(target, node)
    if fixed.distance:
        node.wait_pipe, node.distance = pipe, fixed.distance
    elif kept.distance:
        node.sync_pipe, node.sync_distance = ALL if pipe == NO_PIPE else pipe, kept.distance
    if fixed.use != UNUSED:
        node.use, node.token = fixed.use, fixed.token
    elif kept.use == SRC:
        node.sync_src = 1 << kept.token
    elif kept.use == DST:
        node.sync_dst = 1 << kept.token


def names_token(node: Node) -> bool:
    return node.fixed.use != UNUSED and node.fixed.use != NO_ACC
