"""Fences, barriers and the end of the thread, as Intel's compiler writes them on each platform.

`scratch` is a register that a call may overwrite; without one, the call claims its own. `thread`
is the register that holds what r0 held when the thread began.
"""

from typing import Final, Literal, TypeAlias, get_args

from iga_deps.errors import IgaDepsError
from iga_deps.frontend.arguments import shown, unknown
from iga_deps.frontend.builder import Handle, KernelBuilder
from iga_deps.frontend.capabilities import XE2, XE3, XE_HPG, generation_of
from iga_deps.frontend.expansion import Expansion
from iga_deps.frontend.lsc import has_sendg
from iga_deps.frontend.operands import arf, grf, imm, mnemonic, null, payload
from iga_deps.frontend.rules.lengths import has_lsc
from iga_deps.hardware.target import Target
from iga_deps.isa.operands import File, Register

Memory: TypeAlias = Literal["global", "slm", "typed"]
Order: TypeAlias = Literal["acquire", "release", "acq_rel"]
# The names of these two stand in the order of their codes.
Scope: TypeAlias = Literal["group", "local", "tile", "gpu", "gpus", "sysrel", "sysacq"]
Flush: TypeAlias = Literal["none", "evict", "invalidate", "discard", "clean"]

_FUNCTIONS: Final = {"global": "ugm", "slm": "slm", "typed": "tgm"}
_WITHIN_A_CORE: Final = ("group", "local")  # The threads in these scopes share one L1 cache.
_ONE_PAYLOAD: Final = 1 << 25
_ONE_RESULT: Final = 1 << 20
_FENCE: Final = 0x1F
_NO_FLUSH_ON_DG2: Final = 6  # what the compiler writes there for "none", beyond the local scope
_PORT_FENCE: Final = _ONE_PAYLOAD | _ONE_RESULT | 1 << 19 | 7 << 14 | 1 << 13  # with a commit
_PORT_FLUSHES_L1: Final = 1 << 8
_PORT_SLM: Final = 0xFE
_SIGNAL: Final = 4
_ACTIVE_THREADS_ONLY: Final = 0x100  # in the header; `sendg` has it one bit lower in its descriptor
_BARRIER_ID: Final = 0x7F000000
_END: Final = 0x10
_END_REGISTERS: Final = 16  # before Xe3, the payload of EOT lies among the last so many


def fence(
    builder: KernelBuilder,
    scratch: Register | None = None,
    memory: Memory = "global",
    *,
    scope: Scope | None = None,
    order: Order = "acq_rel",
    flush: Flush | None = None,
    thread: Register | None = None,
    tag: object = None,
) -> Handle:
    """Order the thread's earlier accesses to `memory` before its later ones, for all in `scope`.

    The scope is `group` for local memory (`slm`), and otherwise `gpu`. By default the fence both
    acquires and releases, which takes a flush of the L1 cache that differs by platform. With
    `flush`, it has exactly that flush and scope. `assign` waits for it before the next message.
    """
    target = builder.target
    _code("memory", memory, Memory)
    _code("order", order, Order)
    scope = scope or ("group" if memory == "slm" else "gpu")
    if flush is None:
        scope, flush = _compilers_fence(target, memory, scope, order)
    reach, action = _code("scope", scope, Scope), _code("flush", flush, Flush)
    if memory == "slm" and (reach or action):
        raise IgaDepsError("SLM belongs to one group and has no cache; give no scope or flush")
    with Expansion(builder, tag) as code:
        header = _number(builder, thread)
        if has_sendg(target):
            descriptor = _FENCE | action << 8 | reach << 11
            return _send(builder, _FUNCTIONS[memory], 1, null(), header, descriptor, "", tag)
        reply = grf(_scratch_number(code, scratch))
        if not has_lsc(target):
            descriptor = _PORT_FENCE | (_PORT_FLUSHES_L1 if action else 0)
            descriptor |= _PORT_SLM if memory == "slm" else 0
            return _send(builder, "dc0", 8, reply, header, descriptor, "", tag)
        if _is_dg2(target) and not action and scope not in _WITHIN_A_CORE:
            action = _NO_FLUSH_ON_DG2
        descriptor = _ONE_PAYLOAD | _ONE_RESULT | action << 12 | reach << 9 | _FENCE
        return _send(builder, _FUNCTIONS[memory], 1, reply, header, descriptor, "", tag)


def _compilers_fence(
    target: Target, memory: Memory, scope: Scope, order: Order
) -> tuple[Scope, Flush]:
    """The scope and the flush that the compiler gives OpenCL's `atomic_work_item_fence`."""
    if memory == "slm" or (memory == "global" and scope in _WITHIN_A_CORE):
        return scope, "none"
    if scope in _WITHIN_A_CORE:
        scope = "gpu"
    if scope == "gpu" and generation_of(target) == XE_HPG:
        scope = "tile"  # These have one tile, and a wider scope would flush their L3 cache too.
    # Where stores stay in the L1 cache, a release has to write them back. That also acquires.
    writes_back = _is_dg2(target) or generation_of(target) >= XE3
    if memory == "typed" or (writes_back and order != "acquire"):
        return scope, "evict"
    return scope, "none" if order == "release" else "invalidate"


def barrier(
    builder: KernelBuilder,
    scratch: Register | None = None,
    *,
    thread: Register | None = None,
    tag: object = None,
) -> Handle:
    """Wait for every thread of the work group. It orders no memory: put a `fence` before it."""
    signal = barrier_signal(builder, scratch, thread=thread, tag=tag)
    barrier_wait(builder, tag=tag)
    return signal


def barrier_signal(
    builder: KernelBuilder,
    scratch: Register | None = None,
    *,
    thread: Register | None = None,
    tag: object = None,
) -> Handle:
    """The first half of a barrier: tell the work group that this thread has arrived."""
    target, r0 = builder.target, _number(builder, thread)
    if has_sendg(target):
        return _send(builder, "gtwy", 1, null(), r0, _ACTIVE_THREADS_ONLY >> 1 | _SIGNAL, "", tag)
    with Expansion(builder, tag) as code:
        header = _scratch_number(code, scratch)
        if header == r0:
            raise IgaDepsError(f"a barrier reads r{r0}, so that cannot be its scratch register")
        if has_lsc(target):
            flags = _ACTIVE_THREADS_ONLY if generation_of(target) >= XE2 else 0
            code.emit("mov", 1, grf(header, "ud", 2), imm(flags, "ud"))
            # The size of the group becomes the number of both producers and consumers.
            code.emit("mov", 2, grf(header, "ub", 10, 1), grf(r0, "ub", 11))
        else:
            code.emit("and", 8, grf(header, "ud"), grf(r0, "ud", 2), imm(_BARRIER_ID, "ud"))
        return _send(builder, "gtwy", 1, null(), header, _ONE_PAYLOAD | _SIGNAL, "", tag)


def barrier_wait(builder: KernelBuilder, *, tag: object = None) -> None:
    """The second half of a barrier: wait until every thread has arrived."""
    has_named_barriers = builder.target.grf_bytes == 64
    builder.emit("sync.bar", 1, 0 if has_named_barriers else null(), no_mask=True, tag=tag)


def end_thread(
    builder: KernelBuilder,
    scratch: Register | None = None,
    *,
    thread: Register | None = None,
    tag: object = None,
) -> Handle:
    """End the thread. Its payload is made in `scratch`, by default the last register."""
    target, r0 = builder.target, _number(builder, thread)
    if has_sendg(target):
        return _send(builder, "gtwy", 1, null(), r0, 0, "EOT", tag)
    last: int = target.grfs - 1
    header = last if scratch is None else _number(builder, scratch)
    if header <= last - _END_REGISTERS and target.scalar_bytes == 0:
        raise IgaDepsError(f"the payload of EOT lies in r{last + 1 - _END_REGISTERS}-r{last}")
    lanes = target.grf_bytes // 4
    builder.emit("mov", lanes, grf(header, "ud"), grf(r0, "ud"), no_mask=True, tag=tag)
    if target.strategy.single:  # On Xe-LP, the compiler clears the accumulator here.
        builder.emit("mov", 16, arf("acc", 0, "f"), imm(0, "f"), no_mask=True, tag=tag)
    function = "gtwy" if has_lsc(target) else "ts"
    return _send(builder, function, 1, null(), header, _ONE_PAYLOAD | _END, "EOT", tag)


def _send(
    builder: KernelBuilder,
    function: str,
    size: int,
    result: Register,
    header: int,
    descriptor: int,
    options: str,
    tag: object,
) -> Handle:
    is_general = has_sendg(builder.target)
    name = mnemonic(f"{'sendg' if is_general else 'send'}.{function}")
    payloads = result, payload(header, 1), payload(None, 0)
    descriptors = [descriptor] if is_general else [0, descriptor]
    return builder.emit(name, size, *payloads, *descriptors, no_mask=True, options=options, tag=tag)


def _is_dg2(target: Target) -> bool:
    """MTL has the same encoding, and also has doubles."""
    return generation_of(target) == XE_HPG and not target.platform.has_fp64


def _code(what: str, name: str, choices: object) -> int:
    """The position of a name among those of a `Literal`."""
    names = list(get_args(choices))
    if name not in names:
        raise unknown(what, name, names)
    return names.index(name)


def _scratch_number(code: Expansion, scratch: Register | None) -> int:
    return code.temporary(1).number if scratch is None else _number(code.builder, scratch)


def _number(builder: KernelBuilder, register: object) -> int:
    """The number of a whole register. None stands for r0."""
    if register is None:
        return 0
    if isinstance(register, Register) and register.file is File.GRF and register.sub <= 0:
        if register.number < builder.target.grfs:
            return register.number
    raise IgaDepsError(f"expected a whole register of this kernel, not {shown(register)}")
