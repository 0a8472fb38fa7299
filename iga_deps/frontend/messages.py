"""The messages that nearly every kernel needs, spelled as Intel's compiler does on each platform.

`thread` is the register that holds what r0 held when the thread began.
"""

from typing import Final

from iga_deps.errors import IgaDepsError
from iga_deps.frontend.arguments import shown, unknown
from iga_deps.frontend.builder import Handle, KernelBuilder
from iga_deps.frontend.lengths import has_lsc
from iga_deps.frontend.operands import arf, grf, imm, null, payload
from iga_deps.hardware.target import Target
from iga_deps.isa.operands import File, Register

# Each name stands at the place of its code.
SCOPES: Final = ["group", "local", "tile", "gpu", "gpus", "sysrel", "sysacq"]
FLUSHES: Final = ["none", "evict", "invalidate", "discard", "clean"]
_FUNCTIONS: Final = {"global": "ugm", "slm": "slm", "typed": "tgm"}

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
    scratch: Register,
    memory: str = "global",
    *,
    scope: str = "",
    flush: str = "none",
    thread: Register | None = None,
    tag: object = None,
) -> Handle:
    """Orders the thread's earlier accesses to `memory` before its later ones.

    `scope` is `group` for SLM and otherwise `gpu`, unless it is given. `assign` waits for the
    fence before the next message. The reply overwrites `scratch`.
    """
    target, result, header = builder.target, _number(builder, scratch), _number(builder, thread)
    _code("memory", memory, list(_FUNCTIONS))
    reach = _code("scope", scope or ("group" if memory == "slm" else "gpu"), SCOPES)
    action = _code("flush", flush, FLUSHES)
    if memory == "slm" and (reach or action):
        raise IgaDepsError("SLM belongs to one group and has no cache; give no scope or flush")
    if not has_lsc(target):
        descriptor = _PORT_FENCE | (_PORT_FLUSHES_L1 if action else 0)
        descriptor |= _PORT_SLM if memory == "slm" else 0
        return _send(builder, "dc0", 8, grf(result), header, descriptor, "", tag)
    function = _FUNCTIONS[memory]
    if _has_sendg(target):
        descriptor = _FENCE | action << 8 | reach << 11
        return _send(builder, function, 1, null(), header, descriptor, "", tag)
    if target.name == "xehpg" and not action and reach > SCOPES.index("local"):
        action = _NO_FLUSH_ON_DG2
    descriptor = _ONE_PAYLOAD | _ONE_RESULT | action << 12 | reach << 9 | _FENCE
    return _send(builder, function, 1, grf(result), header, descriptor, "", tag)


def barrier(
    builder: KernelBuilder, scratch: Register, *, thread: Register | None = None, tag: object = None
) -> Handle:
    """Waits for every thread of the work group. It orders no memory: put a `fence` before it."""
    signal = barrier_signal(builder, scratch, thread=thread, tag=tag)
    barrier_wait(builder, tag=tag)
    return signal


def barrier_signal(
    builder: KernelBuilder, scratch: Register, *, thread: Register | None = None, tag: object = None
) -> Handle:
    """The first half of a barrier. Its header is made in `scratch`."""
    target, header, r0 = builder.target, _number(builder, scratch), _number(builder, thread)
    if header == r0:
        raise IgaDepsError(f"a barrier reads r{r0}, so that cannot be its scratch register")
    if _has_sendg(target):
        return _send(builder, "gtwy", 1, null(), r0, _ACTIVE_THREADS_ONLY >> 1 | _SIGNAL, "", tag)
    if has_lsc(target):
        flags = imm(0 if _is_before_xe2(target) else _ACTIVE_THREADS_ONLY, "ud")
        builder.emit("mov", 1, grf(header, "ud", 2), flags, no_mask=True, tag=tag)
        # The size of the group becomes the number of both producers and consumers.
        builder.emit("mov", 2, grf(header, "ub", 10, 1), grf(r0, "ub", 11), no_mask=True, tag=tag)
    else:
        operands = grf(header, "ud"), grf(r0, "ud", 2), imm(_BARRIER_ID, "ud")
        builder.emit("and", 8, *operands, no_mask=True, tag=tag)
    return _send(builder, "gtwy", 1, null(), header, _ONE_PAYLOAD | _SIGNAL, "", tag)


def barrier_wait(builder: KernelBuilder, *, tag: object = None) -> None:
    """The second half of a barrier."""
    has_named_barriers = builder.target.grf_bytes == 64
    builder.emit("sync.bar", 1, 0 if has_named_barriers else null(), no_mask=True, tag=tag)


def end_thread(
    builder: KernelBuilder,
    scratch: Register | None = None,
    *,
    thread: Register | None = None,
    tag: object = None,
) -> Handle:
    """Ends the thread. Its payload is made in `scratch`, by default the last register."""
    target, r0 = builder.target, _number(builder, thread)
    if _has_sendg(target):
        return _send(builder, "gtwy", 1, null(), r0, 0, "EOT", tag)
    last: int = target.grfs - 1
    header = last if scratch is None else _number(builder, scratch)
    if header <= last - _END_REGISTERS and target.scalar_bytes == 0:
        raise IgaDepsError(f"the payload of EOT lies in r{last + 1 - _END_REGISTERS}-r{last}")
    lanes = target.grf_bytes // 4
    builder.emit("mov", lanes, grf(header, "ud"), grf(r0, "ud"), no_mask=True, tag=tag)
    if target.strategy.single:  # the compiler clears the accumulator here on Xe-LP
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
    is_general = _has_sendg(builder.target)
    mnemonic = f"{'sendg' if is_general else 'send'}.{function}"
    payloads = result, payload(header, 1), payload(None, 0)
    descriptors = [descriptor] if is_general else [0, descriptor]
    return builder.emit(
        mnemonic, size, *payloads, *descriptors, no_mask=True, options=options, tag=tag
    )


def _has_sendg(target: Target) -> bool:
    return "sendg" in target.opcodes


def _is_before_xe2(target: Target) -> bool:
    return target.platform.encoding.startswith("12")


def _code(what: str, name: str, names: list[str]) -> int:
    if name not in names:
        raise unknown(what, name, names)
    return names.index(name)


def _number(builder: KernelBuilder, register: object) -> int:
    """Checked before anything is emitted, so that a refused call changes nothing."""
    if register is None:
        return 0
    if isinstance(register, Register) and register.file is File.GRF and register.sub <= 0:
        if register.number < builder.target.grfs:
            return register.number
    raise IgaDepsError(f"expected a whole register of this kernel, not {shown(register)}")
