"""What the assigner owes on account of each hardware fault. A new one needs only this module.

A workaround adds to the requirements of the instructions that it concerns. Faults that merely
widen a footprint or mark a kind of op are not here, since every op already shows them. The two
that need state of their own have a module each: `fused_eu.py` and `early_src.py`.
"""

from collections.abc import Callable
from typing import Final

from iga_deps.assigner.safety.early_src import mark_late_reads
from iga_deps.assigner.safety.fields import drain_swsb
from iga_deps.assigner.safety.fused_eu import mark_dropped
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import (
    ALWAYS_DRAINS,
    ANY_KIND,
    AWAITS_PREVIOUS,
    DPAS,
    DRAINS_FIRST,
    FREES_CHAIN_TOKENS,
    IN_ORDER,
    SLM_ACCESS,
    WAITS_BY_DRAIN,
    WAITS_FOR_OTHERS,
    Requirement,
)
from iga_deps.deps.ops import (
    DUMMY_DPAS,
    ENDS_THREAD,
    FENCE,
    INDIRECT_SOURCE,
    RAY_QUERY_CHECK,
    SLM_LOAD,
)
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.swsb import NO_SWSB
from iga_deps.isa.syncs import dummy_mov


def _eot_drain(program: Program) -> None:
    """E1: no in-order instruction is pending at `EOT`."""
    for requirement in program.of_kind(ENDS_THREAD):
        requirement.wait_for_kinds(IN_ORDER)
        requirement.duties |= WAITS_BY_DRAIN


def _slm_fence_wait(program: Program) -> None:
    """E2: no SLM load is pending at an SLM fence."""
    for fence in program.of_kind(FENCE):
        if _goes_to_slm(fence):
            fence.wait_for_kinds(SLM_LOAD)


def _slm_store_fence_wait(program: Program) -> None:
    """E2: every SLM message, a store too, has finished at an SLM fence."""
    fences = [fence for fence in program.of_kind(FENCE) if _goes_to_slm(fence)]
    if not fences:
        return
    for fence in fences:
        fence.wait_for_kinds(SLM_ACCESS)
    for send in program.sends:
        if _goes_to_slm(send):
            send.kind |= SLM_ACCESS


def _goes_to_slm(send: Requirement) -> bool:
    return send.op.message is not None and send.op.message.is_slm


def _null_fence_wait(program: Program) -> None:
    """E3: a fence without a destination is waited for at once."""
    for fence in program.of_kind(FENCE):
        message = fence.op.message
        if message is not None and message.dst.length == 0 and not fence.kind & ENDS_THREAD:
            program.requirements[fence.index + 1].duties |= AWAITS_PREVIOUS


def _indirect_source_drain(program: Program) -> None:
    """E5: read suppression can give stale registers to the instruction after an indirect source."""
    for requirement in program.of_kind(INDIRECT_SOURCE):
        program.after_syncs(requirement.index + 1).duties |= ALWAYS_DRAINS


def _fused_sends(program: Program) -> None:
    """E6: a send with `{Atomic}` is fused with the next, whose waits the hardware does not see.

    If that one ends the thread, every earlier send has to have finished.
    """
    for send in program.sends:
        if send.atomic:
            send.duties |= FREES_CHAIN_TOKENS
            if program.requirements[send.index + 1].kind & ENDS_THREAD:
                send.wait_for_kinds(ANY_KIND)


def _leading_byte_block(program: Program) -> None:
    """E7: a kernel does not start with a write-combining block."""
    first = program.after_syncs(0)
    dst = first.op.instruction.dst
    if first.atomic and first.pipe != TOKEN and dst is not None and dst.type.bits <= 8:
        swsb = drain_swsb(program.target) if first.has(DRAINS_FIRST) else NO_SWSB
        first.prefix = (dummy_mov(swsb),)


def _dummy_dpas(program: Program) -> None:
    """M4: nothing parts a dummy from the member that it leads. `padding.py` aligns the two."""
    for dummy in program.of_kind(DUMMY_DPAS):
        if dummy.takes_token or not program.requirements[dummy.index + 1].kind & DPAS:
            raise program.error(
                dummy,
                "this dummy dpas destroys its accumulator unless the next dpas follows at once in"
                " its macro, so the token or the waits between the two cannot be kept",
            )


def _ray_query_wait(program: Program) -> None:
    """O4: a ray-query check is waited for before the next token instruction, branch or label."""
    queries = [each for each in program.of_kind(RAY_QUERY_CHECK) if not each.kind & ENDS_THREAD]
    if not queries:
        return
    requirements = program.requirements
    labels = {int(program.index_at[place]) for place in program.kernel.entered_places()}
    # The last instructions that can still hold the wait: branches, and those above a label.
    limits = {int(jump.index) for jump in program.jumps} | {label - 1 for label in labels}
    limits.add(len(requirements) - 1)
    for query in queries:
        waiter = requirements[query.index + 1]
        if waiter.index in labels:
            waiter.duties |= AWAITS_PREVIOUS
        while waiter.pipe != TOKEN and waiter.index not in limits:
            waiter = requirements[waiter.index + 1]
        waiter.wait_for_kinds(RAY_QUERY_CHECK)
        waiter.duties |= WAITS_FOR_OTHERS


_WORKAROUNDS: Final[dict[str, Callable[[Program], None]]] = {
    "fused-eu": mark_dropped,
    "eot-drain": _eot_drain,
    "slm-fence-wait": _slm_fence_wait,
    "slm-store-fence-wait": _slm_store_fence_wait,
    "null-fence-wait": _null_fence_wait,
    "send-early-src": mark_late_reads,
    "indirect-source-drain": _indirect_source_drain,
    "fused-sends": _fused_sends,
    "leading-byte-block": _leading_byte_block,
    "dummy-dpas": _dummy_dpas,
    "ray-query-wait": _ray_query_wait,
}


def apply_workarounds(program: Program) -> None:
    for name, apply in _WORKAROUNDS.items():
        if name in program.target.workarounds:
            apply(program)
