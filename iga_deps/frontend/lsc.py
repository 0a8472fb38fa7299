"""Spells a message to the load/store cache (LSC), through which Xe-HPG and later reach memory.

Up to Xe3 that is a `send`, whose descriptor also holds the lengths. Xe3p has `sendg`, whose
descriptor has the same fields in other places.
"""

from typing import Literal, NamedTuple, TypeAlias

from iga_deps.errors import IgaDepsError
from iga_deps.frontend.arguments import unknown
from iga_deps.frontend.builder import Handle
from iga_deps.frontend.expansion import Expansion
from iga_deps.frontend.operands import mnemonic, payload
from iga_deps.frontend.rules.lengths import LOAD, LOAD_2D, STORE_2D, VECTORS, grfs_for, has_lsc
from iga_deps.frontend.sharing import GRF
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import Guard
from iga_deps.isa.operands import Register

Caching: TypeAlias = Literal["default", "uncached", "cached", "streaming"]

# The code of each choice for a load, and for a store.
_CACHING = {"default": (0, 0), "uncached": (2, 2), "cached": (8, 14), "streaming": (12, 12)}
# The codes of an element's size, by its bytes. Where each channel has an address of its own, a
# byte or a word takes up a dword in the register.
_PACKED_SIZES = {1: 0, 2: 1, 4: 2, 8: 3}
_SCATTERED_SIZES = {1: 4, 2: 5, 4: 2, 8: 3}
_BINDING_TABLE = 3  # a kind of address
_LAST_PLAIN_GRF = 255  # Beyond it, a message needs `sendgx`.


class Access(NamedTuple):
    """What a message does. With a `surface`, its addresses are offsets into that surface."""

    operation: int
    is_local: bool
    element_bytes: int
    vector: int = 1
    transposed: bool = False
    vnni: bool = False
    cache: Caching = "default"
    surface: int | None = None

    @property
    def is_2d(self) -> bool:
        return self.operation in (LOAD_2D, STORE_2D)

    @property
    def address_bytes(self) -> int:
        return 4 if self.is_local or self.surface is not None else 8


class Channels(NamedTuple):
    """The channels for which a message runs. A message for the whole thread has `no_mask`."""

    size: int = 1
    first: int = 0
    pred: Register | Guard | None = None
    no_mask: bool = True


def require_lsc(target: Target) -> None:
    if not has_lsc(target):
        raise IgaDepsError(
            f"this needs Xe-HPG or later; on {target.name}, emit the `send` yourself"
        )


def has_sendg(target: Target) -> bool:
    return "sendg" in target.opcodes


def row_bytes(target: Target, channels: int, slot_bytes: int) -> int:
    """A message with an address for each channel has room for at least a GRF's dwords."""
    return max(channels, target.grf_bytes // 4) * slot_bytes


def whole(register: Register | None, grfs: int) -> Register:
    """The payload of `grfs` registers that begins with `register`, or `null`."""
    if register is None:
        return payload(None, 0)
    if register.first_bit:
        raise IgaDepsError(f"the data of a message starts a register, which `{register}` does not")
    return Register(GRF, register.number, length=grfs, limit=register.limit)


def send(
    code: Expansion,
    access: Access,
    channels: Channels,
    address: Register,
    *,
    result: Register | None = None,
    data: Register | None = None,
    memory: str = "",
) -> Handle:
    """Emit the message. `result` and `data` are payloads, and so have their lengths."""
    target = code.target
    is_block = access.transposed or access.is_2d
    size = 1 if is_block else row_bytes(target, channels.size, access.address_bytes)
    address = whole(address, grfs_for(size, target))
    result, data = result or payload(None, 0), data or payload(None, 0)
    code.note_result(result, channels.size)
    if has_sendg(target):
        highest = max(address.number, result.number, data.number)
        opcode = "sendgx" if highest > _LAST_PLAIN_GRF else "sendg"
        descriptors = [_sendg_descriptor(access)]
    else:
        opcode = "send"
        lengths = address.length << 25 | min(result.length, 31) << 20
        descriptors = [(access.surface or 0) << 24, _send_descriptor(access) | lengths]
    return code.builder.emit(
        mnemonic(f"{opcode}.{'slm' if access.is_local else 'ugm'}"),
        channels.size,
        result,
        address,
        data,
        *descriptors,
        offset=channels.first,
        pred=channels.pred,
        no_mask=channels.no_mask,
        tag=code.tag,
        memory=memory,
    )


def _send_descriptor(access: Access) -> int:
    if access.is_2d:
        address = access.vnni << 7
    else:
        address = (3 if access.address_bytes == 8 else 2) << 7
    if access.surface is not None:
        address |= _BINDING_TABLE << 29
    data = _size_code(access) << 9 | VECTORS.index(access.vector) << 12 | access.transposed << 15
    return access.operation | address | data | _cache_code(access) << 16


def _sendg_descriptor(access: Access) -> int:
    address = (2 if access.address_bytes == 8 else 0) << 14
    data = VECTORS.index(access.vector) << 7 | access.transposed << 10 | _size_code(access) << 11
    return access.operation | address | data | access.vnni << 9 | _cache_code(access) << 16


def _size_code(access: Access) -> int:
    sizes = _PACKED_SIZES if access.is_2d or access.transposed else _SCATTERED_SIZES
    return sizes[access.element_bytes]


def _cache_code(access: Access) -> int:
    if access.cache not in _CACHING:
        raise unknown("way of caching", access.cache, list(_CACHING))
    if access.is_local and access.cache != "default":
        raise IgaDepsError("local memory has no cache")
    for_load, for_store = _CACHING[access.cache]
    return for_load if access.operation in (LOAD, LOAD_2D) else for_store
