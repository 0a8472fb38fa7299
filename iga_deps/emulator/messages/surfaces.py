"""Finds the address space that a message names by an index or a handle."""

from iga_deps.emulator.messages.memory import Buffer, Memory, Space

# The indices of the binding table that have a fixed meaning.
SCRATCH_INDEX, BINDLESS_INDEX, COHERENT_INDEX, LOCAL_INDEX, STATELESS_INDEX = range(251, 256)
SURFACE_STATE_BYTES = 64
HANDLE_ALIGNMENT = 1 << 12  # the lower bits of an extended descriptor have other uses


def _missing(name: str) -> Space:
    """An empty surface, so that only a channel that really accesses it is at fault."""
    return Space(Buffer(f"{name}, to which nothing is bound and", 0))


def by_handle(memory: Memory, handle: int) -> Space:
    handle -= handle % HANDLE_ALIGNMENT
    return memory.bindless.get(handle) or _missing(f"the surface with handle {handle:#x}")


def by_index(memory: Memory, index: int, extended: int = 0) -> Space:
    """`extended` is the extended descriptor, which has the handle of a bindless surface."""
    if index == STATELESS_INDEX or index == COHERENT_INDEX:
        return memory.stateless
    if index == LOCAL_INDEX:
        return memory.local_space
    if index == SCRATCH_INDEX:
        return memory.scratch_space
    if index == BINDLESS_INDEX:
        return by_handle(memory, extended)
    return memory.bound.get(index) or _missing(f"surface {index}")
