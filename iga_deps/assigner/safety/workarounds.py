"""What the assigner owes on account of each hardware fault. A new one needs only this module.

A workaround adds to the requirements of the instructions that it concerns. Faults that merely
widen a footprint or mark a kind of op are not here, since every op already shows them.
"""

from collections.abc import Callable
from typing import Final

from iga_deps.assigner.safety.fields import drain_swsb
from iga_deps.assigner.safety.program import Program
from iga_deps.assigner.safety.requirements import ANY_KIND, DPAS, SLM_ACCESS, Requirement
from iga_deps.deps.depset import ADDRESS, EMPTY, Collector, DepSet
from iga_deps.deps.ops import (
    DUMMY_DPAS,
    DUMMY_READ,
    ENDS_THREAD,
    FENCE,
    INDIRECT_SOURCE,
    RAY_QUERY_CHECK,
    SEND,
    SLM_LOAD,
)
from iga_deps.deps.payloads import dummy_grf, late_grfs
from iga_deps.hardware.pipes import TOKEN
from iga_deps.isa.swsb import NO_SWSB
from iga_deps.isa.syncs import dummy_mov
from iga_deps.kernel.flow.graph import CONVERGENT, DIVERGENT


def _fused_eu(program: Program) -> None:
    """F1: a block can run with every channel off, and then only `(W)` instructions execute."""
    states = program.graph.divergence()
    for index in range(len(states) - 1):
        if states[index] != CONVERGENT and not program.requirements[index].no_mask:
            requirement = program.requirements[index]
            requirement.never_dropped = False
            requirement.may_run = requirement.waits_for_others or states[index] != DIVERGENT
            program.drops_masked = True


def _eot_drain(program: Program) -> None:
    """E1: no in-order instruction is pending at `EOT`."""
    for requirement in program.of_kind(ENDS_THREAD):
        requirement.drains = requirement.awaits_pipes = True


def _slm_fence_wait(program: Program) -> None:
    """E2: no SLM load is pending at an SLM fence."""
    for fence in program.of_kind(FENCE):
        if _is_slm(fence):
            fence.awaits |= SLM_LOAD


def _slm_store_fence_wait(program: Program) -> None:
    """E2: every SLM message, a store too, has finished at an SLM fence."""
    fences = [each for each in program.of_kind(FENCE) if _is_slm(each)]
    for fence in fences:
        fence.awaits |= SLM_ACCESS
    for requirement in program.sends if fences else []:
        if _is_slm(requirement):
            requirement.kind |= SLM_ACCESS


def _is_slm(requirement: Requirement) -> bool:
    message = requirement.op.message
    return message is not None and message.is_slm


def _null_fence_wait(program: Program) -> None:
    """E3: a fence without a destination is waited for at once."""
    for fence in program.of_kind(FENCE):
        message = fence.op.message
        if message is not None and message.dst.length == 0 and not fence.kind & ENDS_THREAD:
            program.requirements[fence.index + 1].awaits_previous = True


def _send_early_src(program: Program) -> None:
    """E4: a send's `.src` can come before its last two GRFs are read.

    The scoreboard follows those *late reads*, and `choice/early_src.py` picks a way to retire
    them. Here the author's own dummy reads are made to count. A send's two GRFs are free only once
    both dummies have retired, so a dummy also stands for its partners earlier in the row.
    """
    dummies = program.of_kind(DUMMY_READ)
    if not dummies:
        return
    collector, grf_bytes = Collector(), program.target.grf_bytes
    payloads, entered = _payloads_by_last_grf(program, collector), program.block_starts()
    row = EMPTY
    for dummy in dummies:
        grf = dummy_grf(dummy.op, grf_bytes, collector)
        row = row.union(grf)
        dummy.reads = grf
        for last_grfs, payload in payloads.get(grf.grfs(grf_bytes), {}).items():
            if row.covers(last_grfs):
                dummy.reads = dummy.reads.union(payload)
        following = program.after_syncs(dummy.index + 1)
        is_parted = not entered.isdisjoint(range(dummy.index + 1, following.index + 1))
        if is_parted or not following.kind & DUMMY_READ:
            program.dummy_rows[dummy.index] = row
            row = EMPTY


def _payloads_by_last_grf(
    program: Program, collector: Collector
) -> dict[int, dict[DepSet, DepSet]]:
    """For each GRF as a bit: the pairs of last GRFs that it is in, and the payloads of each."""
    grf_bytes = program.target.grf_bytes
    payloads: dict[DepSet, DepSet] = {}
    for requirement in program.sends:
        op = requirement.op
        if op.message is not None:
            last_grfs = late_grfs(op, op.message, grf_bytes, collector)
            payload = op.reads.within(0, ADDRESS)
            payloads[last_grfs] = payloads.get(last_grfs, EMPTY).union(payload)
    by_grf: dict[int, dict[DepSet, DepSet]] = {}
    for last_grfs, payload in payloads.items():
        grfs = last_grfs.grfs(grf_bytes)
        while grfs:
            by_grf.setdefault(grfs & -grfs, {})[last_grfs] = payload
            grfs &= grfs - 1
    return by_grf


def _indirect_source_drain(program: Program) -> None:
    """E5: read suppression can give stale registers to the instruction after an indirect source."""
    for requirement in program.of_kind(INDIRECT_SOURCE):
        program.after_syncs(requirement.index + 1).has_drain = True


def _fused_sends(program: Program) -> None:
    """E6: a send with `{Atomic}` is fused with the next, which then cannot wait for its token."""
    for requirement in program.notable:
        if requirement.atomic and requirement.kind & SEND:
            requirement.frees_chain_tokens = True
            if program.requirements[requirement.index + 1].kind & ENDS_THREAD:
                requirement.awaits = ANY_KIND


def _leading_byte_block(program: Program) -> None:
    """E7: a kernel does not start with a write-combining block."""
    first = program.after_syncs(0)
    dst = first.op.instruction.dst
    if first.atomic and first.pipe != TOKEN and dst is not None and dst.type.bits <= 8:
        drain = drain_swsb(program.target)
        first.prefix = (dummy_mov(drain if first.drain_comes_first else NO_SWSB),)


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
    checks = program.of_kind(RAY_QUERY_CHECK)
    if not checks:
        return
    requirements = program.requirements
    labelled = {int(program.index_at[place]) for place in program.kernel.entered_places() - {-1}}
    stops = {int(jump.index) for jump in program.jumps} | {len(requirements) - 1}
    for check in [each for each in checks if not each.kind & ENDS_THREAD]:
        last = requirements[check.index + 1]
        last.awaits_previous = last.awaits_previous or last.index in labelled
        while last.pipe != TOKEN and last.index not in stops and last.index + 1 not in labelled:
            last = requirements[last.index + 1]
        last.awaits |= RAY_QUERY_CHECK
        last.waits_for_others = last.may_run = True


_WORKAROUNDS: Final[dict[str, Callable[[Program], None]]] = {
    "fused-eu": _fused_eu,
    "eot-drain": _eot_drain,
    "slm-fence-wait": _slm_fence_wait,
    "slm-store-fence-wait": _slm_store_fence_wait,
    "null-fence-wait": _null_fence_wait,
    "send-early-src": _send_early_src,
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
