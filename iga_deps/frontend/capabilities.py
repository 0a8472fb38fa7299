"""What each generation of the hardware can encode and run, beyond what its platform file lists.

A generation is known by the number that selects its encoder in libiga64. A platform file of a
user's own therefore gets the rules of the encoder that it names.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.hardware.target import Target
from iga_deps.isa.types import TYPES, Type

XE_LP: Final = 0x1000000
XE_HP: Final = 0x1000001
XE_HPG: Final = 0x1000002  # with MTL
XE_HPC: Final = 0x1000004
XE2: Final = 0x2000000
XE3: Final = 0x3000000
XE3P: Final = 0x3000003

# Each row has some names, and the first and the last generation that has them.
_REGISTER_TYPES: Final = [
    ("ub b uw w ud d hf f", XE_LP, XE3P),
    ("bf", XE_HP, XE3P),
    ("uq q", XE_HP, XE_HP),
    ("uq q bf8 tf32", XE_HPC, XE3P),
    ("hf8", XE3, XE3P),
]
_CONSTANT_TYPES: Final = [
    ("uw w ud d v uv hf f", XE_LP, XE3P),
    ("vf", XE_LP, XE3),
    ("uq q", XE_HP, XE_HP),
    ("uq q", XE_HPC, XE3P),
]
_FACTOR_TYPES: Final = [
    ("u2 s2 u4 s4 ub b hf bf", XE_HP, XE3P),
    ("bf8 tf32", XE_HPC, XE3P),
    ("hf8", XE3, XE3P),
    ("e2m1", XE3P, XE3P),
]
_FUNCTIONS: Final = [
    ("inv log exp sqt rsqt sin cos invm rsqtm tanh sigm", XE_LP, XE3P),
    ("idiv iqot irem", XE_LP, XE_HP),
    ("nop allrd allwr bar host", XE_LP, XE3P),
    ("fence", XE_HPC, XE3P),
    ("flush", XE2, XE3P),
    ("gtwy smpl dc0 rc urb null", XE_LP, XE3P),
    ("ts vme cre", XE_LP, XE_HP),
    ("dcro", XE_LP, XE_HPC),
    ("dc1 dc2 pixi", XE_LP, XE3),
    ("ugm slm tgm btd rta", XE_HPG, XE3P),
    ("ugml", XE_HPG, XE3),
]
_OPTIONS: Final = [
    ("Atomic EOT Compacted NoCompact Uncompacted Breakpoint Serialize Switch", XE_LP, XE3P),
    ("AccWrEn", XE_LP, XE_HPG),
    ("CPS", XE_HP, XE_HPC),
    ("ExBSO", XE_HP, XE3P),
    ("Fwd", XE3P, XE3P),
]
_PREDICATE_GROUPS: Final = [
    ("anyv allv any2h any4h any8h any16h any32h all2h all4h all8h all16h all32h", XE_LP, XE_HPG),
    ("any all", XE_HPC, XE3P),
]


def generation_of(target: Target) -> i64:
    return target.platform.container.iga_platform


@final
class Capabilities:
    """`functions` are what follows the dot of `math`, `sync` and `send`."""

    def __init__(self, target: Target) -> None:
        generation = generation_of(target)
        double = ["df"] if target.platform.has_fp64 else []
        self.register_types: Final = _types(_names(_REGISTER_TYPES, generation) + double)
        self.constant_types: Final = _types(_names(_CONSTANT_TYPES, generation) + double)
        self.factor_types: Final = _types(_names(_FACTOR_TYPES, generation))  # of `dpas`
        self.functions: Final = set(_names(_FUNCTIONS, generation))
        self.options: Final = set(_names(_OPTIONS, generation))
        self.predicate_groups: Final = _names(_PREDICATE_GROUPS, generation)


def _names(rows: list[tuple[str, int, int]], generation: int) -> list[str]:
    generation = min(generation, XE3P)  # A later one is taken to have what the latest has.
    present = [names for names, first, last in rows if first <= generation <= last]
    return " ".join(present).split()


def _types(names: list[str]) -> set[Type]:
    return {TYPES[name] for name in names}
