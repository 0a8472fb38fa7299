"""Draws single statements the way people write them: with parts left out, and some mistakes."""

from random import Random

TYPES = "ub b uw w ud d d d uq q hf bf f f f df".split()
ONE, TWO, THREE = (
    "mov not frc fbl",
    "add mul and shl sel cmp addc subb mac mach avg",
    "mad add3 csel",
)
RARE = "macl mullh srnd movi math.inv math.pow math.idiv math.iqot bfn.0xCA dp4a bfi2 shfl.idx4"
SOURCES = {"math.inv": 1, "bfn.0xCA": 3, "dp4a": 3, "bfi2": 3}
SOURCES |= dict.fromkeys(ONE.split(), 1) | dict.fromkeys(THREE.split(), 3)
DATA = "d8 d16 d32 d32 d64 d8u32 d16u32 d16u32h".split()


class Writer:
    def __init__(self, seed):
        self.random = Random(seed)

    def pick(self, choices):
        return self.random.choice(choices.split("|") if isinstance(choices, str) else choices)

    def maybe(self, text, chance=0.5):
        return text if self.random.random() < chance else ""

    def grf(self):
        return f"r{self.random.randrange(2, 90)}"

    def flag(self):
        return f"f{self.pick('0|1')}{self.pick('|.0|.1')}"

    def head(self, name, sizes="1|1|2|4|8|8|16|16|32"):
        flag = self.flag()
        group = self.maybe(self.pick(".any|.all|.any4h|.all16h|.anyv"), 0.2)
        guard = self.pick(["", "", "(W)", f"({flag}{group})", f"(W&~{flag})"])
        condition = self.maybe(f"({self.pick('lt|eq|ov|eo')}){flag}", 0.15)
        offset = self.maybe(f"|M{self.pick([0, 4, 8, 16, 16, 24])}", 0.3)
        return f"{guard} {name} ({self.pick(sizes)}{offset})", condition

    def place(self):
        if self.random.random() < 0.12:
            return f"r[a0.{self.pick('0|2|8')}{self.pick('|,32|-16')}]"
        if self.random.random() < 0.2:
            return self.pick("null|acc0|acc1.2|acc2.0|mme1|a0.2|a0|f0.1|f1|s0.4|s0.0")
        return self.grf() + self.maybe(f".{self.pick([0, 0, 1, 2, 3, 7])}", 0.7)

    def region(self, form):
        vertical, width = self.pick("0|1|2|4|8|16"), self.pick("1|1|2|4|8|16")
        horizontal = self.pick("0|1|1|2|4")
        forms = [f"<{horizontal}>", f"<{vertical};{horizontal}>"]
        forms += [f"<{vertical};{width},{horizontal}>", f"<{width},{horizontal}>"]
        return self.maybe(forms[form] if self.random.random() < 0.85 else self.pick(forms), 0.6)

    def arithmetic(self):
        name = self.pick(f"{ONE} {TWO} {THREE} {THREE} {RARE}".split())
        count, usual = SOURCES.get(name, 2), self.pick(TYPES)
        operands = []
        for form in [0, 1, 1, 0] if count == 3 else [0, 2, 2][: count + 1]:
            type = usual if self.random.random() < 0.8 else self.pick(TYPES)
            operands.append(f"{self.place()}{self.region(form)}:{type}")
        if self.random.random() < 0.2:
            operands[-1] = f"0x1:{usual}"
        return " ".join([*self.head(name), *operands, self.maybe("{AccWrEn}", 0.05)])

    def math_macro(self):
        name, count = self.pick([("math.invm", 3), ("math.rsqtm", 2), ("madm", 4)])
        type = self.pick("f|df")
        operands = [
            f"{self.grf()}{self.pick('.mme0|.mme5|.nomme|.nomme|.nomme|.1|')}"
            f"{self.maybe(self.region(2), 0.2)}:{type}"
            for _ in range(count)
        ]
        return " ".join([*self.head(name), *operands])

    def branch(self):
        def register():
            return (
                self.place() + self.maybe(self.region(2), 0.2) + self.maybe(f":{self.pick(TYPES)}")
            )

        name = self.pick("ret|call|calla|jmpi|brd|brc")
        head = "(W) jmpi" if name == "jmpi" else self.head(name)[0]
        return " ".join([head, *[register() for _ in range(2 if "call" in name else 1)]])

    def payload(self, chance):
        return self.pick([self.grf()] * 6 + ["null", self.grf() + ".1"]) + self.maybe(
            f":{self.pick([0, 1, 1, 2, 4, 8])}", chance
        )

    def transfer(self):
        name = self.pick(
            "load|load|store|store|load_quad|store_quad|load_strided|store_strided|load_block2d"
            "|store_block2d|atomic_iadd|atomic_icas|atomic_iinc|store_uncompressed"
        )
        data = self.pick(DATA) + self.maybe(self.pick("x2|x3|x4|x8|x16"), 0.4)
        data += self.maybe("t", 0.2) + (self.pick(".x|.xz|.xyzw") if "quad" in name else "")
        unit, address = self.pick("ugm|ugm|slm|tgm|ugml"), self.pick("a16|a32|a32|a64|a64")
        head = self.head(f"{name}.{unit}.{data}.{address}", "1|1|4|8|16|32")[0]
        surface = self.maybe(self.pick("bti[1]|ss[a0.2]|bss[a0.0]|flat"), 0.4)
        operands = [self.payload(0.4)] * ("store" not in name)
        operands.append(f"{surface}[{self.payload(0.4)}]")
        operands += [self.payload(0.4)] * ("load" not in name)
        return " ".join([head, *operands, self.maybe("{ExBSO}", 0.1)])

    def send(self):
        random = self.random
        unit = self.pick("ugm|ugm|slm|dc0|dc1|smpl|gtwy|urb")
        gather = f"r[s0.{self.pick('0|8')}]"
        if random.random() < 0.25:
            first = self.pick([f"{self.payload(1)} {self.payload(1)}", f"{gather}:2"])
            operands = f"{self.payload(0.1)} {first} {self.pick('|s0.8|s0.8 s0.16')}"
            head = self.head(f"sendg.{unit}")[0]
            return f"{head} {operands} {random.getrandbits(16) & 0xFF8F:#x}"
        descriptor = f"{random.getrandbits(19) | random.randrange(9) << 20 | 1 << 25:#x}"
        extended = self.pick(["0x0", "0x0", "0x80", "0x1C0", "a0.2", "0x40:a0.2"])
        first = self.pick([f"{self.payload(0.15)} {self.payload(0.6)}"] * 5 + [gather])
        descriptor = self.pick([descriptor] * 4 + ["a0.0", "a0.1"])
        head = self.head(f"send.{unit}")[0]
        option = self.maybe("{ExBSO}", 0.15)
        return f"{head} {self.payload(0.15)} {first} {extended} {descriptor} {option}"

    def dpas(self):
        result, one, other = self.pick(
            "f hf hf|f bf bf|bf bf bf|d b ub|d s4 b|d b u2|f tf32 tf32|df df df|f bf8 hf8|f bf b"
        ).split()
        name = f"{self.pick('dpas|dpas|dpasw')}.{self.pick('8|8|4|2')}x{self.pick('1|3|8|8')}"
        places = [self.grf() + self.maybe(self.pick(".0|.2|.8"), 0.3) for _ in range(4)]
        types = (result, self.pick([result, result, "f"]), one, other)
        operands = [f"{place}:{type}" for place, type in zip(places, types, strict=True)]
        return " ".join([self.head(name, "8|16|16|32")[0], *operands])

    def statement(self):
        kinds = [self.arithmetic] * 5 + [self.transfer, self.send] * 2
        return " ".join(self.pick([*kinds, self.math_macro, self.branch, self.dpas])().split())


def statements(seed, count):
    writer = Writer(seed)
    return [writer.statement() for _ in range(count)]
