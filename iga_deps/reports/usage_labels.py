"""Which registers a kernel touches under each label."""

from typing import Final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.deps.depset import DepSet, grf_of_row
from iga_deps.deps.ops import Op
from iga_deps.frontend.buffers import RegBuffer
from iga_deps.hardware.systolic import dpas_grfs
from iga_deps.hardware.target import Target
from iga_deps.isa.opcodes import Form

OTHER: Final = "other"
# A register that has several roles counts under the first.
ROLES: Final = ["dpas-accumulators", "dpas-operands", "message-payloads", "message-results", OTHER]
_ACCUMULATOR: Final = 0
_OPERAND: Final = 1
_PAYLOAD: Final = 2
_RESULT: Final = 3
_OTHER: Final = 4
_UNTOUCHED: Final = 5


def by_role(ops: list[Op], target: Target) -> dict[str, list[int]]:
    roles = vec[i64]([_UNTOUCHED] * target.grfs)
    size = target.grf_bytes
    for op in ops:
        if op.instruction.operation.form is Form.DPAS:
            first, end = dpas_grfs(op.instruction, 0, size)
            for grf in range(first, end):
                roles[grf] = _ACCUMULATOR
            _give_role(roles, op.writes, size, _ACCUMULATOR)
            _give_role(roles, op.reads, size, _OPERAND)
        else:
            _give_role(roles, op.reads, size, _OTHER if op.message is None else _PAYLOAD)
            _give_role(roles, op.writes, size, _OTHER if op.message is None else _RESULT)
    touched: dict[str, list[int]] = {name: [] for name in ROLES}
    for grf in range(target.grfs):
        if roles[grf] != _UNTOUCHED:
            touched[ROLES[roles[grf]]].append(grf)
    return touched


def _give_role(roles: vec[i64], positions: DepSet, grf_bytes: i64, role: i64) -> None:
    """Give it to each of these GRFs that has no earlier role in `ROLES`."""
    for row in positions.rows:
        grf = grf_of_row(row, grf_bytes)
        if grf < len(roles) and role < roles[grf]:
            roles[grf] = role


def by_buffer(ops: list[Op], target: Target, buffers: list[RegBuffer]) -> dict[str, list[int]]:
    """A register counts for the buffer that holds it at the time, and otherwise as `other`."""
    touched: dict[str, set[int]] = {buffer.label: set() for buffer in buffers}
    nobody = touched.setdefault(OTHER, set())
    changes = _changes(buffers, touched, nobody)
    holders = [nobody] * target.grfs
    noted = vec[i64]([0] * target.grfs)  # 1 once it is in its present holder's set
    time = 0  # a buffer's lease counts instructions without the waiting syncs
    for op in ops:
        if op.instruction.only_waits():
            continue
        if time in changes:
            for buffer, holder in changes[time]:
                for number in buffer.grfs:
                    if number < len(holders):  # the file may have been made smaller since
                        holders[number], noted[number] = holder, 0
        time += 1
        _note(holders, noted, op.reads, target.grf_bytes)
        _note(holders, noted, op.writes, target.grf_bytes)
    return {label: sorted(grfs) for label, grfs in touched.items()}


def _changes(
    buffers: list[RegBuffer], touched: dict[str, set[int]], nobody: set[int]
) -> dict[int, list[tuple[RegBuffer, set[int]]]]:
    """For each time, the buffers whose registers change hands then, and the set that they go to.

    The buffers are in the order of their claims, so a release comes before a claim at one time.
    """
    changes: dict[int, list[tuple[RegBuffer, set[int]]]] = {}
    for buffer in buffers:
        changes.setdefault(buffer.lease.start, []).append((buffer, touched[buffer.label]))
        changes.setdefault(buffer.lease.end, []).append((buffer, nobody))
    return changes


def _note(holders: list[set[int]], noted: vec[i64], positions: DepSet, grf_bytes: i64) -> None:
    for row in positions.rows:
        grf = grf_of_row(row, grf_bytes)
        if grf < len(noted) and not noted[grf]:
            noted[grf] = 1
            holders[grf].add(grf)
