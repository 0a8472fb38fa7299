"""What a file in `platforms/` holds. docs/platforms.md explains every key.

These are named tuples because importing `dataclasses` would add a fifth to the start of the
command. The module stays uncompiled: pydantic reads its annotations.
"""

from typing import Literal, NamedTuple

WORKAROUNDS = {
    "shared-source-grf": "two sources in one GRF read all of it",
    "math-whole-grf": "out-of-order math writes whole GRFs",
    "df-whole-grf": "an instruction with a :df operand writes whole GRFs",
    "src1-two-grfs": "a src1 that spans two GRFs reads all of both",
    "byte-write-word": "a byte destination rewrites its 16-bit word (D4)",
    "dpas-src1-full": "the src1 of a dpas is always 8 GRFs",
    "dpas-src2-full": "the src2 of a dpas is sized as for 8x8",
    "slm-load-two-grfs": "a narrow SLM load of one GRF writes two (first DG2 stepping)",
    "fused-eu": "masked instructions in divergent code are dropped with their waits (F1)",
    "eot-drain": "no in-order instruction is pending at the end of the thread (E1)",
    "slm-fence-wait": "SLM results arrive before an SLM fence (E2)",
    "slm-store-fence-wait": "SLM stores complete before an SLM fence too (E2)",
    "null-fence-wait": "a fence without a destination is waited for at once (E3)",
    "send-early-src": ".src can come before the last two payload GRFs are read (E4)",
    "indirect-source-drain": "the instruction after an indirect source waits for all pipes (E5)",
    "fused-sends": "the send after a send with {Atomic} waits for nothing itself (E6)",
    "leading-byte-block": "no write-combining block starts a kernel (E7)",
    "skipped-wait": "an instruction with no channel on may be skipped with its token wait (F2)",
    "dummy-dpas": "a dummy dpas stays in one macro and cache line with its member (M4)",
    "ray-query-wait": "a ray-query check completes before the next message or branch (O4)",
}


class Registers(NamedTuple):
    grf_bytes: Literal[32, 64]
    grf_counts: tuple[int, ...]
    default_grfs: int
    tokens: int
    large_grf_tokens: int
    flags: Literal[2, 4]
    address_bytes: Literal[32, 64]
    scalar_bytes: Literal[0, 32, 64]
    flag_overwrite_is_ordered: bool
    address_overwrite_is_ordered: bool
    interlock_retires_pipe: bool
    token_flag_write_is_ordered: bool


class Windows(NamedTuple):
    error: tuple[int, int, int, int, int]
    strict: tuple[int, int, int, int, int]
    dpas: int


class Macros(NamedTuple):
    src1_entries: int
    src2_entries: int
    full_size_only: bool
    src1_may_change: bool
    src1_change_after: int
    mixed_accumulators: bool
    forwarding: bool


class Latency(NamedTuple):
    alu: int
    math: int
    branch: int
    dpas: tuple[int, int, int, int, int, int, int, int]
    slm: int
    slm_simd32: int
    memory: int
    data_port: int
    sampler: int
    gateway: int
    other_send: int


class Container(NamedTuple):
    iga_platform: int
    products: tuple[int, ...]
    revisions: tuple[int, int]
    core_families: tuple[int, ...]
    ip_versions: tuple[tuple[str, str], ...]


class Devices(NamedTuple):
    """Some of a platform's devices, by each way of naming them."""

    aliases: tuple[str, ...] = ()
    dump_names: tuple[str, ...] = ()
    products: tuple[int, ...] = ()
    ip_versions: tuple[tuple[str, str], ...] = ()


class Stepping(NamedTuple):
    """An early revision of a platform's hardware, and the workarounds that only it needs."""

    aliases: tuple[str, ...] = ()
    dump_names: tuple[str, ...] = ()
    ip_versions: tuple[tuple[str, str], ...] = ()
    workarounds: tuple[str, ...] = ()


class Platform(NamedTuple):
    """The facts about one GPU generation. Its `mode` chooses the pipe classification."""

    format: Literal[3]
    name: str
    title: str
    aliases: tuple[str, ...]
    dump_names: tuple[str, ...]
    encoding: str
    mode: str
    opcodes: tuple[str, ...]
    workarounds: tuple[str, ...]
    disputed_pipes: tuple[Literal["dword-multiply", "narrow-float-to-int", "scalar-write"], ...]
    bare_distance_works: bool
    bare_distance_works_on_mov: bool
    null_mov_discards: bool
    flat_src1: bool
    has_fp64: bool
    scratch_length_in_suffix: bool
    registers: Registers
    windows: Windows
    macros: Macros
    latency: Latency
    container: Container
    without_forwarding: Devices = Devices()
    first_stepping: Stepping = Stepping()

    @staticmethod
    def load(name: str) -> "Platform":
        """A built-in platform by any of its names, or a user's own from a `.toml` file."""
        from iga_deps.hardware.catalog import find_platform  # which imports this module

        return find_platform(name)

    def __repr__(self) -> str:
        return f"<Platform {self.name}>"
