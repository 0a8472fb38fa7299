"""Hypothesis strategies for assembly that is valid by construction, on every platform.

A kernel is a style and a list of seeds. Each seed adds a few instructions, or opens or closes a
control structure, so any sublist is a valid kernel too and failures shrink well. Registers come
from a small pool, which makes conflicts dense.
"""

import re
from itertools import count
from random import Random
from typing import NamedTuple

from hypothesis import strategies as st

from iga_deps import Platform

PLATFORMS = "xelp xehp xehpg mtl xehpc-early xehpc xe2 xe3 xe3p".split()
_DEVICES = dict(zip(PLATFORMS, "TGLLP XeHP_SDV DG2 ARL PVC PVCXT XE2 XE3".split(), strict=False))
MAX_SEEDS = 50
_SEEDS = st.integers(0, 2**32 - 1)

_BYTES = {"ub": 1, "b": 1, "uw": 2, "w": 2, "hf": 2, "ud": 4, "d": 4, "f": 4, "q": 8, "df": 8}
# The GRFs of the result, the address and the data of a message.
_LENGTHS = [(1, 1, 0), (1, 2, 0), (2, 2, 0), (0, 1, 1), (0, 2, 2), (1, 1, 1)]
# The weight of each kind of statement. A style switches some of them off.
_WEIGHTS = {
    "arithmetic": 16,
    "long": 3,
    "math": 3,
    "send": 9,
    "ordering": 2,
    "flag": 4,
    "accumulator": 2,
    "address": 2,
    "known_address": 2,
    "descriptor": 1,
    "scalar": 2,
    "block_message": 2,
    "ray_query": 1,
    "fused_sends": 1,
    "byte": 2,
    "block": 1,
    "special": 1,
    "mode": 1,
    "filler": 1,
    "dummy": 1,
    "dpas": 3,
    "accumulation": 1,
    "structure": 7,
    "jump": 3,
    "diamond": 4,
    "call": 3,
    "unseen": 0.5,
    "computed_branch": 1,
}


def kernels(platform=None):
    """Text without annotations. It names its platform."""
    return _texts(platform, annotated=False)


def annotated_kernels(platform=None):
    """Text with arbitrary annotations, waiting syncs and `{Atomic}` chains: mostly wrong ones."""
    return _texts(platform, annotated=True)


@st.composite
def _texts(draw, platform, annotated):
    platform = platform or draw(st.sampled_from(PLATFORMS))
    style, size = draw(_SEEDS), draw(st.integers(1, MAX_SEEDS))
    seeds = draw(st.lists(_SEEDS, min_size=size, max_size=size))
    return _Writer(platform, style, annotated).text(seeds)


def seeded_kernel(seed, platform=None, annotated=False, most_seeds=MAX_SEEDS):
    """One such text without Hypothesis."""
    random = Random(seed)
    platform = platform or random.choice(PLATFORMS)
    seeds = [random.getrandbits(32) for _ in range(random.randint(1, most_seeds))]
    return _Writer(platform, random.getrandbits(32), annotated).text(seeds)


def _with_distances(lines):
    """Puts the distance in bytes for each `[A..B]`. A label that starts with `_` is only a mark."""
    offsets, offset = {}, 0
    for line in lines:
        if line.endswith(":"):
            offsets[line[:-1]] = offset
        else:
            offset += 16
    return [
        re.sub(r"\[(\w+)\.\.(\w+)\]", lambda m: str(offsets[m[2]] - offsets[m[1]]), line)
        for line in lines
        if not line.startswith("_")
    ]


class _Open(NamedTuple):
    """A control structure that has begun. Its labels all start with `name`."""

    kind: str
    name: str
    join: str  # the next place in it where channels come back


class _Routine:
    def __init__(self, number):
        self.number = number
        self.lines, self.open = [], []
        self.wanted, self.placed = set(), set()  # the labels of jumps


class _Writer:
    def __init__(self, platform, style, annotated):
        self.platform, self.style, self.annotated = Platform.load(platform), style, annotated
        self.age = PLATFORMS.index(platform)
        self.grf = self.platform.registers.grf_bytes
        self.lanes = self.grf // 4
        self.wide = self.grf == 64
        self.random = Random(style)
        share = self.pick(0.3, 0.6, 1)
        self.weights = {k: w for k, w in _WEIGHTS.items() if self.chance(share)} or _WEIGHTS
        self.pool = range(12, 12 + self.pick(3, 6, 12))
        self.no_mask_rate = self.pick(0, 0.4, 0.4, 0.9, 1)
        self.wait_rate, self.illegal_rate = self.pick(0.2, 0.5, 0.9), self.pick(0, 0, 0, 0.05)
        self.tokens = self.pick((0, 1), (0, 1, 2, 3), (0, 1, 2, 3, 15, 31 if self.wide else 7))
        self.recursive, self.ends_thread = self.chance(0.1), self.chance(0.75)
        self.routines = [_Routine(n) for n in range(4 if "call" in self.weights else 1)]
        self.routine = self.routines[0]
        self.names = count()
        self.device = self.pick(
            *(("XE3P_CRI", "NVL") if self.since("xe3p") else [_DEVICES[platform]])
        )

    def since(self, platform):
        return self.age >= PLATFORMS.index(platform)

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def text(self, seeds):
        for seed in seeds:
            self.random = Random(seed << 32 | self.style)
            self.routine = self.routines[0] if self.chance(0.6) else self.pick(*self.routines)
            (kind,) = self.random.choices(list(self.weights), list(self.weights.values()))
            getattr(self, f"add_{kind}")()
        self.random = Random(self.style)
        for routine in self.routines:
            self.finish(routine)
        main = self.routines[0].lines
        callees = [line for r in self.routines[1:] for line in [f"SUB{r.number}:", *r.lines]]
        if callees and not self.ends_thread:
            lines = ["(W) jmpi MAIN", *callees, "MAIN:", *main]
        else:
            lines = main + callees
        return "\n".join([f"//.platform {self.device}", *_with_distances(lines), ""])

    def finish(self, routine):
        self.routine = routine
        while routine.open:
            self.close()
        for name in sorted(routine.wanted - routine.placed):
            self.label(name)
        if routine.number:
            self.emit(f"{self.guard(0)}ret ({self.lanes}) r{59 + routine.number}.0")
        elif self.ends_thread:
            if self.chance(0.5):
                self.emit(f"(W) mov ({self.lanes}) r127.0<1>:ud {self.source('ud', self.lanes)}")
            unit = "gtwy" if self.since("xehp") else "ts"
            self.emit(f"(W) send.{unit} (8) null r127 {self.null()} 0x0 0x02000010", "send", "EOT")

    # Statements and their annotations

    def label(self, name):
        self.routine.lines.append(f"{name}:")

    def emit(self, text, kind="other", *options, bare=False, mark=None, adjacent=False):
        """With `bare`, it continues an `{Atomic}` chain and seldom gets a wait.

        `mark` names its place for `_with_distances`. With `adjacent`, no sync comes before it.
        """
        if self.annotated:
            rate = 0.05 if bare else self.wait_rate
            if self.chance(rate / 3) and not adjacent:
                self.add_sync()
            sets = self.chance(0.5 if "EOT" in options else 0.85 if kind == "dpas" else 0.95)
            sets = sets and self.is_token(kind) and ("Atomic" not in options or kind == "send")
            options += self.annotation(kind, sets, self.chance(rate))
        if mark:
            self.label(mark)
        self.routine.lines.append(f"{text} {{{','.join(options)}}}" if options else text)

    def is_token(self, kind):
        return kind in ("send", "dpas", "double") or (kind == "math" and not self.wide)

    def annotation(self, kind, sets, waits):
        token, distance = f"${self.pick(*self.tokens)}", f"@{self.pick(1, 1, 1, 2, 2, 3, 7)}"
        pipes = ["", *"AAFFIIL", *"M" * self.wide, *"S" * self.since("xe3")]
        pipe = self.pick(*pipes) if self.since("xehp") else ""
        use = self.pick(".src", ".dst")
        if self.chance(self.illegal_rate):
            return self.pick(*"AFM") + distance, token + self.pick("", use)
        if sets and kind == "send" and self.since("xe3p") and self.chance(0.25):
            return (token + ".inc",)
        if sets and waits:
            pipe = self.pick(*"AFI") if self.wide else "A" * self.since("xehp")
            spelling = ".dst" if kind == "double" else ""
            return (pipe if kind == "send" else "") + distance, token + spelling
        if sets or not waits:
            return (token,) * sets
        if self.is_token(kind) or self.chance(0.7):
            return self.pick((pipe + distance,), (token + use,))
        if self.wide:
            return self.pick((distance, token + use), ("A" + distance, token + ".dst"))
        return distance, token + ".dst"

    def add_sync(self):
        listed = self.random.sample(self.tokens, self.pick(1, 2))
        tokens = self.pick("null", f"({','.join(f'${token}' for token in listed)})")
        text = self.pick("nop null", "nop null", f"allrd {tokens}", f"allwr {tokens}")
        swsb = self.annotation("other", False, text == "nop null" or self.chance(0.4))
        if self.chance(0.05):
            swsb = (f"${listed[0]}",)
        braces = f" {{{','.join(swsb)}}}" if swsb else ""
        self.routine.lines.append(f"{self.pick('(W) ', '(W) ', '')}sync.{text}{braces}")

    # Operands

    def flag(self):
        return self.pick("f0.0", "f0.0", "f0.1", "f1.0")

    def guard(self, predicated=0.15, no_mask=None):
        parts = ["W"] if no_mask or (no_mask is None and self.chance(self.no_mask_rate)) else []
        if self.chance(predicated):
            groups = (".any", ".all") if self.wide else (".any8h", ".all16h", ".anyv")
            group = self.pick(*groups) if self.chance(0.1) else ""
            parts.append(self.pick("", "", "~") + self.flag() + group)
        return f"({'&'.join(parts)}) " if parts else ""

    def channels(self, *types):
        """An execution size at which packed operands fill at most two GRFs, and its spelling."""
        most = min(2 * self.grf // max(_BYTES[name] for name in types), 16)
        size = min(self.pick(1, 1, 4, 8, self.lanes, self.lanes, 16), most)
        return size, f"({size}|M{self.pick(0, 0, 0, 16)})"

    def register(self):
        return f"r{self.pick(*self.pool)}"

    def element(self, type, span):
        """A place from which `span` elements stay inside a GRF, if they can."""
        room = max(self.grf // _BYTES[type] // span, 1)
        return f"{self.register()}.{self.pick(0, 0, 1 % room, room - 1) * span}"

    def stride(self, type, size):
        return 2 if self.chance(0.15) and size * _BYTES[type] <= self.grf else 1

    def dst(self, type, size, stride=None):
        stride = stride or self.stride(type, size)
        place = self.element(type, size * stride)
        if stride > 1 and place.endswith(".0"):
            place = place[:-1] + self.pick("0", "1")
        return f"{place}<{stride}>:{type}"

    def source(self, type, size, packed=False):
        if size == 1 or self.chance(0.2):
            return f"{self.element(type, 1)}<0;1,0>:{type}"
        stride = 1 if packed else self.stride(type, size)
        regions = [f"<{stride};1,0>", f"<{4 * stride};4,{stride}>"]
        regions += ["<4;2,1>", "<1;4,0>"] if stride == 2 else []
        return f"{self.element(type, size * stride)}{self.pick(*regions)}:{type}"

    def last_source(self, type, size):
        if self.chance(0.25) and _BYTES[type] in (2, 4):
            return f"{'1.5' if type.endswith('f') else '3'}:{type}"
        return self.source(type, size, packed=True)

    def null(self):
        return "null:0" if self.since("xehpg") else "null"

    # Arithmetic

    def compute(self, mnemonic, result, *types, kind="other", condition=False, predicated=0.15):
        size, channels = self.channels(result, *types)
        widest = max(_BYTES[name] for name in (result, *types))
        stride = min(widest // _BYTES[result], 4) if widest > _BYTES[result] else None
        if len(types) == 3:
            places = [self.element(name, size) for name in types]
            regions = self.pick(("<1;0>", "<0;0>", "<1>"), ("<0;0>", "<1;0>", "<0>"))
            sources = [f"{p}{r}:{t}" for p, r, t in zip(places, regions, types, strict=True)]
        else:
            sources = [self.source(name, size) for name in types[:-1]]
            last = self.last_source if mnemonic[:4] != "math" else self.source
            sources.append(last(types[-1], size))
        if len(types) > 1 and self.since("xe3p") and types[1] != result:
            # There, src1 is scalar or has the destination's pitch.
            sources[1] = f"{self.element(types[1], 1)}<0;1,0>:{types[1]}"
        dst = self.dst(result, size, stride or (1 if len(types) > 1 else None))
        if len(types) == 3 and not self.since("xehp"):  # its subregister field is coarser there
            dst = re.sub(r"\.\d+", ".0", dst)
        if condition:
            dst = f"(lt){self.flag()} {self.pick(dst, f'null<1>:{result}')}"
        if "df" in (result, *types) and self.platform.mode == "ThreeDPMath":
            kind = "double"
        self.emit(f"{self.guard(predicated)}{mnemonic} {channels} {dst} {' '.join(sources)}", kind)

    def add_arithmetic(self):
        shapes = "mov f f,mov d d,mov w w,mov f d,mov d f,mov hf f,add f f f,add d d d,add d d w"
        shapes += ",mul f f f,mul hf hf hf,mul d d w,mul d d d,and ud ud ud,mad f f f f"
        self.compute(*self.pick(*shapes.split(",")).split())

    def add_long(self):
        shapes = ["mov q q", "mov q d", "mov d q", "add q q q"]
        if self.platform.name != "xehpg":
            shapes += ["mov df f", "mov f df", "add df df df", "mad df df df df"]
        self.compute(*self.pick(*shapes).split())

    def add_math(self):
        if self.chance(0.1):
            dst, *sources = (
                f"{self.register()}.{self.pick('nomme', 'mme0', 'mme1')}:f" for _ in "abc"
            )
            flag = self.pick("", f"(eo){self.flag()} ")
            text = f"math.invm (8) {flag}{dst} {' '.join(sources)}"
            self.emit(self.guard(0) + text, "math")
        else:
            self.compute(f"math.{self.pick('inv', 'exp', 'sqt')}", "f", "f", kind="math")

    def add_flag(self):
        type = self.pick("f", "d")
        shape = self.pick("cmp", "cmp", "add", "sel", "min", "write", "read")
        if shape == "write":
            self.emit(f"(W) mov (1) {self.flag()}<1>:uw {self.last_source('uw', 1)}")
        elif shape == "read":
            self.emit(f"(W) mov (1) {self.dst('uw', 1)} {self.flag()}<0;1,0>:uw")
        elif shape == "sel":
            self.compute("sel", type, type, type, predicated=1)
        else:
            name = shape.replace("min", "sel")
            self.compute(name, type, type, type, condition=True, predicated=0)

    def add_accumulator(self):
        type, size = self.pick("f", "f", "d"), self.lanes
        acc = f"acc{self.pick(0, 0, 1, 2 * self.since('xehp'))}.0"
        dst, source = self.dst(type, size, 1), self.source(type, size, packed=True)
        implicit = ["addc"] if self.since("xe3p") else ["mac", "mach", "addc", "option"]
        shape = self.pick("write", "read", "both", "math", *implicit)
        if shape == "write":
            self.emit(f"{self.guard()}mov ({size}) {acc}<1>:{type} {source}")
        elif shape == "math" and self.wide:
            self.emit(f"{self.guard()}math.exp ({size}) {acc}<1>:f {acc}<1;1,0>:f", "math")
        elif shape in ("read", "both", "math"):
            dst = dst if shape == "read" else f"{acc}<1>:{type}"
            self.emit(f"{self.guard()}add ({size}) {dst} {acc}<1;1,0>:{type} {source}")
        elif shape == "option" and not self.wide:
            self.emit(f"{self.guard()}mov ({size}) {dst} {source}", "other", "AccWrEn")
        else:
            self.compute(
                *("mac f f f" if shape in ("mac", "option") else f"{shape} ud ud ud").split()
            )

    def define(self, mnemonic, dst, *sources, size=1):
        """Its result is known if its sources are, unless it happens to be masked."""
        guard = self.guard(0.05, no_mask=self.chance(0.9))
        self.emit(f"{guard}{mnemonic} ({size}) {dst} {' '.join(sources)}")

    def maybe_other_work(self):
        if self.chance(0.3):
            self.pick(self.add_arithmetic, self.add_send)()

    def add_address(self):
        word = self.pick(0, 1, 4)
        shape = self.pick("word", "descriptor", "read", "use", "use", "use")
        if shape == "word":
            self.emit(f"(W) mov (1) a0.{word}<1>:uw {self.source('uw', 1)}")
        elif shape == "descriptor":
            self.emit(
                f"(W) mov (1) a0.{self.pick(0, 2)}<1>:ud {self.source(self.pick('ud', 'f'), 1)}"
            )
        elif shape == "read":
            self.emit(f"(W) mov (1) {self.dst('uw', 1)} a0.{word}<0;1,0>:uw")
        else:
            self.use_address(word, self.pick("source", "rows", "dst"))

    def use_address(self, word, shape):
        type, size = self.pick("f", "d"), 8 if shape == "rows" else self.lanes
        dst, source = self.dst(type, size, 1), self.source(type, size)
        if shape == "dst":
            dst = f"r[a0.{word}]<1>:{type}"
        elif shape == "rows":
            source = f"r[a0.0]{self.pick('<1,0>', '<4,1>')}:{type}"
        else:
            source = f"r[a0.{word},{self.pick(0, self.grf, -self.grf)}]<1;1,0>:{type}"
        self.emit(f"{self.guard()}mov ({size}) {dst} {source}")

    def add_known_address(self):
        """An address that is constant or bounded, and most often a use of it."""
        word, start = self.pick(0, 1, 4), self.pick(*self.pool) * self.grf
        pointer, scratch = f"a0.{word}<1>:uw", f"r{self.pick(98, 98, *self.pool)}.0"
        temporary, value = f"{scratch}<1>:uw", f"{scratch}<0;1,0>:uw"
        shape = self.pick("constant", "sum", "step", "bounded", "rows", "bounded rows")
        if shape == "constant":
            self.define("mov", pointer, f"{start}:uw")
        elif shape == "sum":
            self.define("mov", temporary, f"{start - 64}:uw")
            self.maybe_other_work()
            self.define("add", pointer, value, "64:uw")
        elif shape == "step":
            self.define("add", pointer, f"a0.{word}<0;1,0>:uw", f"{self.grf}:uw")
        else:
            size = 8 if "rows" in shape else 1
            value = value if size == 1 else f"{scratch}<1;1,0>:uw"
            if shape == "rows":
                self.define("mov", temporary, self.pick("0x11001100:uv", "0x21212121:v"), size=8)
            else:
                self.define(
                    "and", temporary, self.source("uw", size), self.pick("1:uw", "3:uw"), size=size
                )
            scale = self.pick(("mul", f"{self.grf}:uw"), ("shl", f"{self.grf.bit_length() - 1}:uw"))
            self.define(scale[0], temporary, value, scale[1], size=size)
            self.define(
                "add", pointer if size == 1 else "a0.0<1>:uw", value, f"{start}:uw", size=size
            )
        self.maybe_other_work()
        if self.chance(0.8):
            self.use_address(word, "rows" if "rows" in shape else self.pick("source", "dst"))

    def add_descriptor(self):
        """A message whose descriptor is a constant in a0."""
        result, address, data = self.pick(*_LENGTHS)
        unit, bits = self.message(result, data)
        self.define("mov", "a0.0<1>:ud", f"{address << 25 | result << 20 | bits:#x}:ud")
        self.maybe_other_work()
        src1, extended = self.second_payload(data)
        if data and not self.since("xehpg") and self.chance(0.5):
            self.define("mov", "a0.2<1>:ud", f"{extended}:ud")
            extended = "a0.2"
        operands = f"{self.register() if result else 'null'} {self.register()} {src1} {extended}"
        self.emit(f"{self.guard()}send.{unit} ({self.lanes}) {operands} a0.0", "send")

    def add_scalar(self):
        if not self.since("xe3"):
            return self.add_arithmetic()
        scalar, start = f"s0.{self.pick(0, 0, 4)}", self.pick(0, 8)
        shape = self.pick("list", "list", "gather", "read", "write", "write")
        if shape == "read":
            return self.emit(f"(W) mov (1) {self.dst('uw', 1)} {scalar}<0;1,0>:uw")
        if shape == "write":
            source = self.pick("0xD0C:uw", self.source("uw", 1))
            return self.emit(f"(W) mov (1) {scalar}<1>:uw {source}")
        if shape == "list":
            listed = bytes(self.pick(*self.pool) for _ in range(self.pick(2, 3))).hex()
            self.emit(f"(W) mov (1) s0.{start // 8}<1>:uq 0x{listed}:uq")
            self.maybe_other_work()
        dst, gather = self.register(), f"r[s0.{start}]"
        texts = [f"send.ugm (16) {dst} {gather} 0x0 0x04100580"]
        texts += [f"send.ugm (16) null {gather} 0x0 0x06000584"]
        texts += [f"sendg.ugm (16) {dst} {gather}:2 0x9000"] * 2 * self.since("xe3p")
        return self.emit(self.guard() + self.pick(*texts), "send")

    def add_byte(self):
        if self.chance(0.5):
            return self.compute("mov", "ub", self.pick("uw", "ud"))
        place = f"{self.register()}.{self.pick(0, 1, 2, 3)}"
        return self.emit(f"{self.guard()}mov (1) {place}<1>:ub {self.source('ub', 1)}")

    def add_block(self):
        """A write-combining block, whose members do not depend on each other."""
        if not self.wide:
            return self.add_byte()
        dst, guard, length = self.register(), self.guard(0), self.pick(2, 2, 3, 4)
        others = [f"r{number}" for number in self.pool if f"r{number}" != dst]
        for byte in range(length):
            text = f"{guard}mov (16) {dst}.{byte}<4>:ub {self.pick(*others)}.0<1;1,0>:uw"
            self.emit(text, "other", *["Atomic"] * (byte < length - 1), bare=byte > 0)
        return None

    def special(self, text, *options):
        if self.annotated and self.chance(0.6):
            options += (f"{'A' * self.since('xehp')}@1",)
            self.routine.lines.append(f"{text} {{{','.join(options)}}}")
        else:
            self.emit(text, "other", *options)

    def add_special(self):
        shape = self.pick("read", "read", "write", "chain")
        if shape == "read":
            register = self.pick("sr0.1", "tm0.0", "cr0.0", "cr0.1")
            self.special(f"(W) mov (1) {self.dst('ud', 1)} {register}<0;1,0>:ud")
        elif shape == "write":
            register = self.pick("sr0.1", "cr0.0", "cr0.1")
            chained = ["Atomic"] if self.annotated and self.chance(0.05) else []
            self.special(f"(W) mov (1) {register}<1>:ud {self.source('ud', 1)}", *chained)
        else:
            dsts = self.pick(("fc0.0", "fc0.4"), ("r97.0", "fc0.4"), ("fc0.0", "r97.0"))
            first, last = (f"(W) mov (4) {dst}<1>:ud {self.register()}.0<1;1,0>:ud" for dst in dsts)
            self.special(first, "Atomic")
            self.emit(last, bare=True)
        if self.chance(0.1):
            self.routine.lines.append("illegal")

    def add_mode(self):
        """A change of the float modes in cr0.0, which may or may not leave bit 31 alone."""
        saved = f"r{self.pick(98, 98, *self.pool)}.7" if self.chance(0.3) else None
        if saved:
            self.special(f"(W) mov (1) {saved}<1>:ud cr0.0<0;1,0>:ud")
        changes = "or 0x30:uw,xor 0x10:ud,and -49:w,and 0xFFFFFFCF:ud,and 0xFFCF:uw,or -1:w"
        name, constant = self.pick(*changes.split(",")).split()
        type = "uw" if self.chance(0.15) and constant.endswith("w") else "ud"
        self.special(f"(W) {name} (1) cr0.0<1>:{type} cr0.0<0;1,0>:{type} {constant}")
        if saved:
            self.pick(self.add_arithmetic, self.add_send)()
            self.special(f"(W) mov (1) cr0.0<1>:ud {saved}<0;1,0>:ud")

    def add_filler(self):
        """Instructions that only add to distances: sometimes about a window of them."""
        type = self.pick("f", "d", "d", "q", None)
        for number in range(self.pick(1, 1, 2, 6, 9, 10, 11, 14) if type else 1):
            text = f"(W) mov (1) r{100 + number}.0<1>:{type} r99.0<0;1,0>:{type}"
            self.emit(text if type else "nop", bare=bool(type))

    def add_dummy(self):
        first = self.pick(*self.pool)
        if self.chance(0.4):
            self.emit("(W) mov (1) null<1>:ud 0x0:ud")
        others = [self.pick(*self.pool) for _ in range(self.pick(0, 0, 1, 2))]
        for number in [*range(first, first + self.pick(1, 2)), *others]:
            self.emit(f"(W) mov (1) null<1>:ud r{number}.0<0;1,0>:ud")

    # Sends and dpas

    def add_send(self):
        lengths = self.pick(*_LENGTHS)
        head = self.guard(0.25), f"({self.pick(*[self.lanes] * 4, 1)}|M{self.pick(0, 0, 0, 0, 16)})"
        spellings = [self.plain_send]
        spellings += [self.transfer] if self.since("xehpg") and not self.since("xe3") else []
        spellings += [self.generalized_send] if self.since("xe3p") else []
        self.pick(*spellings)(*head, *lengths)

    def payload(self, length):
        return f"{self.register() if length else 'null'}:{length}"

    def second_payload(self, length):
        """src1, and an extended descriptor that goes with it."""
        src1 = self.payload(length)
        return (src1, "0x0") if self.since("xehpg") else (src1.split(":")[0], hex(length << 6))

    def message(self, result, data):
        """A shared function, and the low bits of a descriptor."""
        if not self.since("xehpg"):
            kind = 0x26E00 if data else 0x6E00
            return self.pick(("dc1", kind | 1), ("dc1", kind | 0xFE), ("dc0", 0x42FD), ("smpl", 1))
        opcode = 0x4 if not result else 0xC if data else 0x0
        return self.pick(*[(unit, 0x500 | opcode) for unit in ("ugm", "ugm", "slm")], ("smpl", 1))

    def plain_send(self, guard, channels, result, address, data):
        unit, bits = self.message(result, data)
        desc = "a0.0" if self.chance(0.07) else f"{address << 25 | result << 20 | bits:#010x}"
        (src1, extended), options = self.second_payload(data), ()
        if self.since("xehp") and self.chance(0.1):
            src1, extended = self.payload(data), "a0.2"
            options = () if unit == "ugm" and self.since("xe2") else ("ExBSO",)
        operands = f"{self.register() if result else 'null'} {self.register()} {src1}"
        self.emit(f"{guard}send.{unit} {channels} {operands} {extended} {desc}", "send", *options)

    def transfer(self, guard, channels, result, address, data):
        unit, model = self.pick("ugm", "slm") if address == 1 else "ugm", f"a{32 * address}"
        shape = f"{unit}.d{32 * max(result, data)}.{model} {channels}"
        place = f"[{self.payload(address)}]"
        if not result:
            text = f"store.{shape} {place} {self.payload(data)}"
        elif data:
            text = f"atomic_iadd.{shape} {self.payload(result)} {place} {self.payload(data)}"
        else:
            text = f"load.{shape} {self.payload(result)} {place}"
        self.emit(guard + text, "send")

    def generalized_send(self, guard, channels, result, address, data):
        desc = 0x1000 | (0x4 if not result else 0xC if data else (result - 1) << 7)
        operands = [
            self.register() if result else "null",
            self.payload(address),
            self.payload(data),
        ]
        operands += ["s0.8"] if self.chance(0.2) else []
        text = f"sendg.{self.pick('ugm', 'slm')} {channels} {' '.join(operands)} {desc:#x}"
        self.emit(guard + text, "send")

    def add_block_message(self):
        """A message that uses a part of its address, or whose result's length takes working out."""
        dst, address = self.register(), self.register()
        src1, extended = self.second_payload(1)
        texts = []
        if not self.since("xehpc-early"):
            texts += [f"send.dc0 (8) {dst} {address} {self.null()} 0x0 0x021802FE"]
            texts += [f"send.dc0 (8) null {address} {src1} {extended} 0x020A02FE"]
        if self.since("xehpg"):
            desc = self.pick("0x0210C500", "0x0210C580")
            texts += [f"send.{self.pick('ugm', 'slm')} (1) {dst} {address} null:0 0x0 {desc}"]
        if self.since("xehpg") and not self.since("xe3"):
            texts += [f"load.ugm.d32x8t.{self.pick('a32', 'a64')} (1) {dst}:1 [{address}:1]"]
        if self.since("xe3p"):
            block = self.pick(0x8803, 0x8A03, 0x9003, 0x9403)
            texts += [f"sendg.ugm (1) {dst} {address}:1 null:0 {block:#x}"] * 3
            texts += [f"sendg.ugm (1) {dst} {address}:1 null:0 {self.pick('0x9600', '0x1680')}"]
            texels = self.pick("0x198", "0x8798", "0x88", "0x100098")
            texts += [f"sendg.smpl (16) {dst} {address}:1 null:0 s0.8 s0.16 {texels}"]
            shape = self.pick("0x10F:ud", "0x1010F:f", "0x30B:ud", "0x207:ud")
            if self.chance(0.7):
                self.define("mov", f"{address}.7<1>:{shape.partition(':')[2]}", shape)
                self.maybe_other_work()
        self.emit(self.guard(no_mask=True) + self.pick(*texts), "send")

    def add_ray_query(self):
        """A check of a ray query, or another message that looks much like one."""
        if not self.since("xehpg"):
            return self.add_send()
        header, ray = self.register(), self.payload(1)
        if self.since("xe3p") and self.chance(0.6):
            text = f"sendg.rta (16) null {header}:1 {ray} {self.pick(3, 3, 0):#x}"
        else:
            if self.chance(0.8):
                self.define("mov", f"{header}.4<1>:ud", f"{self.pick(3, 3, 1)}:ud")
            dst, desc = self.pick(*[("null", 0x2000100)] * 3, (self.register(), 0x2100100))
            text = f"send.rta ({self.lanes}) {dst} {header} {ray} 0x0 {desc:#x}"
        return self.emit(self.guard() + text, "send")

    def add_fused_sends(self):
        if self.since("xehp"):
            return self.add_send()
        guard = self.guard(0)
        first, second = (
            f"{guard}send.urb (8) null {self.register()} {self.register()} 0x40 0x02080007"
            for _ in range(2)
        )
        self.emit(first, "send", "Atomic")
        return self.emit(second, "send", bare=True)

    def add_ordering(self):
        """A fence or a barrier."""
        tail = f"{self.register()} {self.null()} 0x0"
        if self.chance(0.4):
            self.emit(f"(W) send.gtwy (1) null {tail} 0x02000004", "send")
            self.emit("(W) sync.bar null")
            return
        result = self.chance(0.7)
        unit, bits = (self.pick("ugm", "slm"), 0x11F) if self.since("xehpg") else ("dc0", 0x1E000)
        desc = f"{1 << 25 | result << 20 | bits:#010x}"
        self.emit(
            f"(W) send.{unit} (1) {self.register() if result else 'null'} {tail} {desc}", "send"
        )

    def add_dpas(self):
        """A run whose members mostly match, so that macros form and end for every reason."""
        if "dpas" not in self.platform.opcodes:
            return self.add_math()
        length, chained = self.pick(1, 2, 2, 3, 4, 6), self.annotated and self.chance(0.7)
        results = self.pick((16, 24), (16, 24, 64, 72, 80, 88))
        for member in range(length):
            if member == 0 or self.chance(0.12):
                name = "dpasw" if "dpasw" in self.platform.opcodes and self.chance(0.1) else "dpas"
                head = f"{self.guard()}{name}.8x{self.pick(8, 8, 8, 8, 4, 1)} ({self.lanes})"
                wide, one, two = self.pick("f hf hf", "f bf bf", "d b ub", "d s4 b").split()
            if member == 0 or self.chance(0.3):
                src1 = self.pick(8, 32, 32, 40, 40, 16)
            dst = f"r{results[member % len(results)] if self.chance(0.8) else self.pick(*results)}"
            src0 = self.pick(dst, dst, dst, "null", f"r{self.pick(*results)}")
            src2 = self.pick(48, 48, 52, 56, 12)
            options = ["Atomic"] if chained and member < length - 1 else []
            options += ["Fwd"] if options and self.since("xe3p") and self.chance(0.3) else []
            text = f"{head} {dst}:{wide} {src0}:{wide} r{src1}:{one} r{src2}.0:{two}"
            is_led = member == 0 and ".8x8" in head and self.chance(0.05 if self.wide else 0.4)
            if is_led:
                near = self.pick(dst, f"r{src1 + 1}")
                dummy = f"{head} {dst}:f null:f {near}:bf {near}.0:bf"
                self.emit(dummy, "dpas", *["Atomic"] * (self.annotated and self.chance(0.9)))
            self.emit(text, "dpas", *options, bare=is_led or (chained and member > 0))
        return None

    def add_accumulation(self):
        """A sound run of `dpas` that comes back to its accumulators: at once, or much later."""
        if "dpas" not in self.platform.opcodes:
            return self.add_math()
        results = (16, 24, 64, 72, 80, 88)[: self.pick(1, 3, 4, 5, 6)]
        guard, length, macro = self.guard(0), len(results) + self.pick(0, 1, 2), self.pick(1, 2, 8)
        for member in range(length):
            dst = f"r{results[member % len(results)]}:f"
            goes_on = self.annotated and member < length - 1 and (member + 1) % macro
            options = ["Atomic"] if goes_on else []
            options += ["Fwd"] if goes_on and self.since("xe3p") and len(results) == 1 else []
            text = f"{guard}dpas.8x8 ({self.lanes}) {dst} {dst} r32:bf r48.0:bf"
            self.emit(text, "dpas", *options, bare=member > 0)
        return None

    # Control flow

    def branch(self, name, *targets, predicated=0):
        self.emit(f"{self.guard(predicated, no_mask=False)}{name} (16) {' '.join(targets)}")

    def add_structure(self):
        opened = self.routine.open
        loops = [each for each in opened if each.kind == "while"]
        if loops and self.chance(0.35):
            name = self.pick("break", "break", "cont")
            self.branch(name, opened[-1].join, loops[-1].join, predicated=0.8)
        elif opened and (len(opened) > 2 or self.chance(0.5)):
            self.close()
        else:
            self.begin(
                self.pick("if", "if-else", "goto", "goto-else", "while", "while", "goto-loop")
            )

    def begin(self, kind):
        name = f"S{next(self.names)}"
        end = f"{name}_end"
        if kind in ("while", "goto-loop"):
            self.label(f"{name}_top")
        elif kind == "if-else":
            self.branch("if", f"{name}_else", end, predicated=1)
        elif kind == "goto-else":
            self.branch("goto", f"{name}_else", f"{name}_else", predicated=1)
        else:
            self.branch(kind, end, end, predicated=0.9)
        join = (
            f"{name}_{'middle' if kind == 'if-else' else 'else' if kind == 'goto-else' else 'end'}"
        )
        self.routine.open.append(_Open(kind, name, join))

    def close(self):
        """Ends the innermost structure, or its first arm."""
        opened = self.routine.open
        kind, name, join = opened.pop()
        end, after = f"{name}_end", f"{name}_after"
        if kind == "goto-else":
            self.branch("goto", join, end)
        if kind == "while" and self.chance(0.3):
            self.add_late_flags()
        self.label(join)
        if kind == "if-else":
            self.branch("else", end, end)
            self.label(f"{name}_else")
            opened.append(_Open("if", name, end))
        elif kind == "goto-else":
            self.branch("join", end)
            opened.append(_Open("goto", name, end))
        elif kind == "while":
            self.branch("while", f"{name}_top", predicated=0.8)
        elif kind == "goto-loop":
            self.branch("goto", after, f"{name}_top", predicated=0.9)
            self.label(after)
        else:
            self.branch("endif" if kind == "if" else "join", opened[-1].join if opened else after)
            self.label(after)

    def add_late_flags(self):
        """Flags from several token instructions, so that the waits of a `while` may not fit."""
        for channels in ("(8|M0)", "(8|M8)"):
            operands = f"{self.dst('f', 8, 1)} {self.source('f', 8, packed=True)}"
            self.emit(f"math.inv {channels} (lt)f0.0 {operands}", "math")

    def add_diamond(self):
        """Two paths that leave different things pending, and a use of those where they meet.

        All of it names the same three registers, so what holds on only one path decides a wait.
        """
        pool, self.pool = self.pool, range(12, 15)
        name = f"D{next(self.names)}"
        self.add_send()
        self.emit(f"{self.guard(1, no_mask=True)}jmpi {name}_other")
        self.add_arm()
        if self.chance(0.5):
            self.emit(f"(W) jmpi {name}_met")
            self.label(f"{name}_other")
            self.add_arm()
        else:
            self.label(f"{name}_other")
        self.label(f"{name}_met")
        self.add_arm()
        self.pick(self.add_arithmetic, self.add_send)()
        self.pool = pool

    def add_arm(self):
        for _ in range(self.pick(0, 1, 1, 2)):
            self.pick(*[self.add_send] * 3, self.add_arithmetic, self.add_math, self.add_flag)()

    def add_jump(self):
        """Jumps and their labels fall anywhere, which gives irreducible loops too."""
        routine = self.routine
        name = f"J{routine.number}_{self.pick(0, 1, 2)}"
        if name not in routine.placed and self.chance(0.5):
            routine.placed.add(name)
            self.label(name)
        else:
            routine.wanted.add(name)
            self.emit(f"{self.guard(0.85, no_mask=True)}jmpi {name}")

    def add_call(self):
        number = self.routine.number
        callees = range(number if number and self.recursive else number + 1, len(self.routines))
        if callees:
            callee = self.pick(*callees)
            guard = self.guard(1 if callee == number else 0.2)
            self.emit(f"{guard}call ({self.lanes}) r{59 + callee}.0 SUB{callee}")
        else:
            self.emit(f"{self.guard(1)}ret ({self.lanes}) r{59 + number}.0")

    def add_unseen(self):
        if self.chance(0.85):
            self.emit(f"{self.guard()}call (1) r63.0 {self.register()}.0")
        else:
            self.emit(f"{self.guard(0.7, no_mask=True)}jmpi {self.register()}.0")

    def own_address(self, mark):
        """A register that holds the address of the next instruction."""
        if self.platform.name != "xehp":
            return "ip"
        self.emit(f"(W) call (1) r96.4 IP{mark}")
        self.label(f"IP{mark}")
        self.emit(f"(W) add (1) r96.4<1>:d r96.4<0;1,0>:d [IP{mark}..{mark}]:d")
        self.emit("(W) ret (1) r96.4")
        self.label(mark)
        return "r96.4"

    def add_computed_branch(self):
        """Code that depends on its own offsets."""
        routine, mark = self.routine, f"_{next(self.names)}"
        targets = [f"J{routine.number}_{self.pick(0, 1, 2)}" for _ in range(self.pick(2, 3))]
        shape = self.pick("jump", "table", "call")
        if shape == "jump":
            routine.wanted.add(targets[0])
            text = f"add (1) ip<1>:d ip<0;1,0>:d [{mark}..{targets[0]}]:d"
            self.emit(self.guard(0.85, no_mask=True) + text, mark=mark)
        elif shape == "table":
            routine.wanted.update(targets)
            self.emit(f"(W) and (1) r96.0<1>:d {self.source('d', 1)} 1:w")
            self.emit("(W) add (1) r96.0<1>:d r96.0<0;1,0>:d 1:w")
            self.emit("(W) mul (1) r96.0<1>:d r96.0<0;1,0>:d 16:w")
            self.emit("(W) jmpi r96.0:d")
            for target in targets:
                self.emit(f"(W) jmpi {target}", adjacent=True)
        else:
            address = self.own_address(mark)
            text = f"(W) add (1) r96.1<1>:d -{address}<0;1,0>:d r96.3<0;1,0>:d"
            self.emit(text, mark=mark if address == "ip" else None)
            self.emit(f"(W) add (1) r96.2<1>:d r96.1<0;1,0>:d [{mark}_call..{mark}]:d")
            self.maybe_other_work()
            self.emit(f"call ({self.lanes}) r63.0 r96.2", mark=f"{mark}_call")
