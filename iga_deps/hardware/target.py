"""A platform together with the settings of one kernel."""

from functools import lru_cache
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.errors import IgaDepsError, suggestion
from iga_deps.hardware.catalog import require_mode
from iga_deps.hardware.pipes import STRATEGIES, TOKEN, Disputes
from iga_deps.hardware.platform import WORKAROUNDS, Platform
from iga_deps.isa.fields import DPAS_CLASS, MATH_CLASS, OTHER_CLASS, SEND_CLASS, FieldFormat, Mode
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import MOV, Form
from iga_deps.isa.pickling import Recipe
from iga_deps.isa.swsb import BARE, DST, INC, NO_PIPE, SET, UNUSED, Swsb
from iga_deps.isa.types import DOUBLE

LARGE_GRF: Final = 256


@final
class Target:
    """Immutable. It copies facts out of the platform, so that compiled code reads them directly.

    docs/platforms.md explains each fact, and `WORKAROUNDS` in `platform.py` each workaround.
    """

    def __init__(
        self, platform: Platform, mode: Mode, grfs: i64, tokens: i64, workarounds: frozenset[str]
    ) -> None:
        registers = platform.registers
        self.platform: Final = platform
        self.name: Final = platform.name
        self.mode: Final = mode
        self.grfs: Final = grfs
        self.tokens: Final = tokens
        self.workarounds: Final = workarounds
        self.grf_bytes: Final[i64] = registers.grf_bytes
        self.flags: Final[i64] = registers.flags
        self.address_bytes: Final[i64] = registers.address_bytes
        self.scalar_bytes: Final[i64] = registers.scalar_bytes
        self.opcodes: Final = frozenset(platform.opcodes)
        self.strategy: Final = STRATEGIES[mode.name]
        self.disputes: Final = Disputes(platform.disputed_pipes, self.strategy)
        self.formats: Final = [FieldFormat(mode, kind) for kind in range(OTHER_CLASS + 1)]
        self.error_windows: Final = vec[i64](list(platform.windows.error))
        self.strict_windows: Final = vec[i64](list(platform.windows.strict))
        self.bare_distance_works: Final = platform.bare_distance_works
        self.bare_distance_works_on_mov: Final = platform.bare_distance_works_on_mov
        self.flat_src1: Final = platform.flat_src1
        self.dpas_window: Final[i64] = platform.windows.dpas  # in repeat counts (D6, M5)
        self.null_mov_discards: Final = platform.null_mov_discards  # D5
        self.interlock_retires_pipe: Final = registers.interlock_retires_pipe  # A1
        self.token_flag_write_is_ordered: Final = registers.token_flag_write_is_ordered  # A1
        self.forwarding: Final = platform.macros.forwarding and mode.name != "FiveCvtToIntNoFwd"
        self.scratch_length_in_suffix: Final = platform.scratch_length_in_suffix
        self.shared_source_grf: Final = "shared-source-grf" in workarounds
        self.math_whole_grf: Final = "math-whole-grf" in workarounds
        self.df_whole_grf: Final = "df-whole-grf" in workarounds
        self.src1_two_grfs: Final = "src1-two-grfs" in workarounds
        self.byte_write_word: Final = "byte-write-word" in workarounds
        self.dpas_src1_full: Final = "dpas-src1-full" in workarounds
        self.dpas_src2_full: Final = "dpas-src2-full" in workarounds
        self.slm_load_two_grfs: Final = "slm-load-two-grfs" in workarounds
        self.slm_fence_wait: Final = "slm-fence-wait" in workarounds
        self.slm_store_fence_wait: Final = "slm-store-fence-wait" in workarounds
        self.fused_eu: Final = "fused-eu" in workarounds
        self.send_early_src: Final = "send-early-src" in workarounds
        self.indirect_source_drain: Final = "indirect-source-drain" in workarounds
        self.fused_sends: Final = "fused-sends" in workarounds
        self.leading_byte_block: Final = "leading-byte-block" in workarounds
        self.skipped_wait: Final = "skipped-wait" in workarounds
        self.dummy_dpas: Final = "dummy-dpas" in workarounds
        self.ray_query_wait: Final = "ray-query-wait" in workarounds

    def field_class(self, instruction: Instruction) -> i64:
        """The bits of the SWSB field mean different things on each class of instruction."""
        form = instruction.operation.form
        if form is Form.SEND:
            return SEND_CLASS
        if form is Form.DPAS:
            return DPAS_CLASS
        return MATH_CLASS if form is Form.MATH or self.is_token_alu(instruction) else OTHER_CLASS

    def field_format(self, instruction: Instruction) -> FieldFormat:
        return self.formats[self.field_class(instruction)]

    def is_token_alu(self, instruction: Instruction) -> bool:
        """Whether it is arithmetic that needs a token, as `:df` does on MTL."""
        return (
            self.strategy.double_on_math
            and instruction.operation.form is Form.ALU
            and self.strategy.classify(instruction) == TOKEN
        )

    def meaning(self, instruction: Instruction, written: Swsb) -> Swsb:
        """What the hardware reads. On MTL's `:df`, `{@d,$t.dst}` has the bits of `{@d,$t}`."""
        if written.use == DST and written.pipe == BARE and self.is_token_alu(instruction):
            return written.with_token(SET, written.token)
        return written

    def spelling(self, instruction: Instruction, meant: Swsb) -> Swsb:
        """The inverse of `meaning`: what iga64 has to be given."""
        if meant.use == SET and meant.pipe == BARE and self.is_token_alu(instruction):
            return meant.with_token(DST, meant.token)
        return meant

    def is_encodable(self, instruction: Instruction, swsb: Swsb) -> bool:
        """Whether the field of `instruction` has bits for `swsb`, as `meaning` gives it.

        A send that waits without setting a token counts, since older assemblers and compilers write
        that. Current IGA refuses it.
        """
        field = self.field_format(instruction)
        if (
            field.kind == SEND_CLASS
            and swsb.use != INC
            and (swsb.use == UNUSED or not swsb.distance)
        ):
            field = self.formats[OTHER_CLASS]
        return field.holds(swsb.pipe, swsb.use)

    def trusted_bare_pipe(self, instruction: Instruction) -> i64:
        """The pipe in which a bare `@N` counts at the strict level, or `NO_PIPE` (D1)."""
        strategy = self.strategy
        if not self.bare_distance_works:
            return NO_PIPE
        if instruction.operation.opcode is MOV and not self.bare_distance_works_on_mov:
            return NO_PIPE
        if strategy.double_on_math and instruction.source_traits & DOUBLE:
            return NO_PIPE
        return strategy.bare_pipe(instruction)

    def __repr__(self) -> str:
        return f"<Target {self.name}: {self.mode}, {self.grfs} GRFs, {self.tokens} tokens>"

    def __reduce__(self) -> Recipe:
        disabled = tuple(sorted(set(self.platform.workarounds) - self.workarounds))
        settings = (self.grfs, self.tokens, self.mode.name, tuple(sorted(self.workarounds)))
        return make_target, (self.platform, *settings, disabled)


@lru_cache(maxsize=64)
def make_target(
    platform: Platform,
    grfs: int | None = None,
    tokens: int | None = None,
    mode: str | None = None,
    enabled: tuple[str, ...] = (),
    disabled: tuple[str, ...] = (),
) -> Target:
    """Fill in what is not given from the platform, and check the rest against it."""
    registers = platform.registers
    encode_mode = require_mode(mode or platform.mode)
    if grfs is None:
        grfs = registers.default_grfs
    if grfs not in registers.grf_counts:
        counts = ", ".join([str(count) for count in registers.grf_counts])
        raise IgaDepsError(f"{platform.name} has no mode with {grfs} GRFs; choose from {counts}")
    if tokens is None:
        usual = registers.large_grf_tokens if grfs >= LARGE_GRF else registers.tokens
        tokens = min(usual, int(encode_mode.tokens))
    if not 1 <= tokens <= int(encode_mode.tokens):
        raise IgaDepsError(f"mode {encode_mode} has 1 to {encode_mode.tokens} tokens, not {tokens}")
    for name in enabled + disabled:
        if name not in WORKAROUNDS:
            raise IgaDepsError(f"unknown workaround `{name}`; {suggestion(name, [*WORKAROUNDS])}")
    workarounds = frozenset(platform.workarounds + enabled) - frozenset(disabled)
    return Target(platform, encode_mode, grfs, tokens, workarounds)
