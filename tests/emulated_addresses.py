"""Draws kernels of address arithmetic, and runs them on concrete data along random paths.

The machine gives the execution mask new bits at each branch, which is all that an analysis may
assume of it. It shares nothing with the product but the parsed operands.
"""

import operator

GRF, A0, FLAGS, ACC, END = 64, 8192, 8224, 8240, 8368
SIZES = {"ub": 1, "b": 1, "uw": 2, "w": 2, "ud": 4, "d": 4, "uq": 8}
OPERATIONS = {
    "mov": lambda a: a,
    "add": operator.add,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda a, b: a << (b & 31),
    "shr": lambda a, b: (a & 0xFFFFFFFF) >> (b & 31),
    "asr": lambda a, b: a >> (b & 31),
    "mad": lambda a, b, c: a + b * c,
    "add3": lambda a, b, c: a + b + c,
    "fbl": lambda a: (a & -a).bit_length() - 1,
    "sel": min,
    "cmp": operator.eq,
    "mach": lambda a, b, low: low + (a * (b >> 16) << 16) >> 32,
}
GUARDS = ["(W)"] * 7 + ["", "", "(W&f0.0)", "(W&f0.0)", "(f0.0)", "(W&~f0.1)"]


def address_kernel(random):
    pick = random.choice

    def register(type="", region=""):
        return (
            f"r{pick([2, 2, 3])}.{pick([0, 0, 0, 1])}{region}:{type or pick(['uw'] * 9 + [*SIZES])}"
        )

    def constant():
        return f"{pick([0, 1, 2, 3, 4, 15, 16, 28, 0x40, 0x84, 0x500, -1, -64])}:w"

    def statement(guard, size):
        head, region = f"({size})", pick(["<1;1,0>", "<1;1,0>", "<0;1,0>"])
        first = register(region=region)
        second = pick([constant()] * 3 + [register(region=region)])
        binary = pick(["add", "mul", "or", "xor", "shl", "shr", "asr"])
        ternary, rows = pick(["mad", "add3"]), pick(["<1,0>", "<1;1,0>"])
        weights = {
            f"{binary} {head} {register()} {first} {second}": 3,
            f"and {head} {register()} {first} {pick([3, 12, 15, 0x1C0])}:w": 3,
            f"mov {head} {register()} {pick([first, constant(), constant()])}": 3,
            f"add {head} a0.0:uw {register('uw', region)} {pick([0x80, 0x500])}:uw": 5,
            f"mov {head} r9:d r[a0.0,{pick([0, 64])}]{rows}:d": 5,
            f"mov {head} r[a0.0]<1>:uw {constant()}": 1,
            f"fbl {head} {register('ud')} {register('ud', region)}": 1,
            f"{ternary} {head} {register()} {register()} {register()} {constant()}": 1,
            f"mov (1) f0.{pick([0, 1])}:uw {pick([constant(), 'r8.0:uw'])}": 1,
        }
        return f"{guard} {random.choices(list(weights), list(weights.values()))[0]}"

    lines = [f"(W) mov (16) r{n}:uw {constant()}" for n in (2, 3)] + ["(W) mov (4) a0:uw 0x80:uw"]
    for label in range(4):
        lines.append(f"L{label}:")
        for _ in range(random.randint(1, 3)):
            guard, size = pick(GUARDS), pick(["1", "1", "2", "2", "2|M4"])
            lines += [statement(guard, size) for _ in range(random.randint(1, 4))]
        if random.random() < 0.1:
            lines.append(f"(W) sel (1) (lt)f0.0 {register()} {register(pick(['ud', 'd']))} 7:w")
        lines += [f"(W&f1.0) jmpi L{random.randrange(4)}"] * (random.random() < 0.5)
    return "\n".join(lines)


def array_kernel(random):
    """What the compiler writes for `array[x % 12]`, with a few steps changed, moved or left out."""
    pick = random.choice
    size, lane = pick([2, 4]), random.randrange(2)
    under_mask = pick(["(W)", "(W&f1.0.any16h)"])
    lines = [
        "(W) mov (1) f1.0:uw 0:w",
        f"cmp ({size}) (eq)f1.0 null:uw r2.0<1;1,0>:uw r2.0<1;1,0>:uw",
        f"(W) mul ({size}) acc0.0:ud r2.0<1;1,0>:ud 0xAAAB:uw",
        f"mach ({size}) r3.0:ud r2.0<1;1,0>:ud 0xAAAAAAAB:ud",
        f"shr ({size}) r3.0:ud r3.0<1;1,0>:ud 3:w",
        f"mul ({size}) r3.0:d r3.0<1;1,0>:d -12:w",
        f"add ({size}) r3.0:d r3.0<1;1,0>:d r2.0<1;1,0>:d",
        f"mov ({size}) r4.0:uw r3.0<2;1,0>:uw",
        f"add ({size}) a0.0:uw r4.0<1;1,0>:uw 0x500:uw",
        f"{under_mask} mov (1) f0.0:uw {1 << lane}:w",
        "(W) mov (1) r8.0:uw f0.0:uw",
        "(W) mov (1) f0.0:uw r8.0:uw",
        f"(f0.0) mov ({size}) r9:d r[a0.{lane}]<1;1,0>:d",
    ]
    changes = [
        ("(W) ", ""),
        ("(W&f", "(W&~f"),
        ("any16h", "any8h"),
        ("f1.0", "f0.0"),
        ("f0.0", "f1.0"),
    ]
    changes += [("r2", "r3"), ("r3", "r2"), ("3:w", "2:w"), ("-12", "-13"), ("AB:", "AA:")]
    changes += [(f"({size})", f"({size}|M4)"), (":ud", ":d"), ("1:w", "3:w"), ("a0.0]", "a0.1]")]
    changes += [("(f0.0)", each) for each in ("(~f0.0)", "(W&f0.0)", "(W&f1.0.any16h)")]
    others = ["(W) mov (1) r2.1:uw 7:w", "(W) mov (1) r3.3:ub 7:w", "(W) mov (2) acc0.0:ud 7:w"]
    others += ["(W&f0.1) jmpi L\nL:", "(W) mov (1) f1.0:uw r5.0:uw", *lines]
    for _ in range(random.randrange(4)):
        old, new = pick(changes)
        places = [n for n, line in enumerate(lines) if old in line]
        if places and random.random() < 0.6:
            place = pick(places)
            lines[place] = lines[place].replace(old, new)
        elif random.random() < 0.3:
            del lines[random.randrange(len(lines))]
        else:
            lines.insert(random.randrange(len(lines)), others.pop(random.randrange(len(others))))
    return "\n".join(lines)


def _flag_start(flag):
    return FLAGS + 4 * flag.number + 2 * flag.sub


class Machine:
    def __init__(self, kernel, random):
        self.kernel, self.random = kernel, random
        self.memory = bytearray(random.randbytes(END))
        self.mask = random.getrandbits(32)
        self.accumulator = [0] * 32  # with more bits than `memory` shows

    def run(self):
        """For each indirect access: the instruction, whether it writes, and the bytes touched."""
        index = 0
        for _ in range(80):
            if index == len(self.kernel):
                return
            instruction = self.kernel.instructions[index]
            if instruction.operation.text == "jmpi":
                self.mask = self.random.getrandbits(32)
                target = self.kernel.labels[instruction.sources[0].name]
                index = self.random.choice([index + 1, target])
                continue
            self.touched = []
            self._execute(instruction)
            if self.touched:
                yield index, hasattr(instruction.dst, "pointer"), self.touched
            index += 1

    def _execute(self, instruction):
        operation, dst = OPERATIONS[instruction.operation.text], instruction.dst
        size, results = SIZES[dst.type.name], []
        for channel in range(instruction.size):
            if self._is_on(instruction.guard, instruction.offset + channel):
                values = [self._read(instruction, each, channel) for each in instruction.sources]
                if instruction.operation.text == "mach":
                    values.append(self.accumulator[channel])
                if instruction.operation.text == "cmp":
                    self._set_flag(instruction, channel, operation(*values))
                    continue
                if hasattr(dst, "bank") and dst.bank.name == "acc":
                    self.accumulator[channel] = operation(*values)
                results.append((self._place(instruction, dst, channel), operation(*values)))
        for places, value in results:
            for place, byte in zip(
                places, (value % 256**size).to_bytes(size, "little"), strict=True
            ):
                self.memory[place] = byte

    def _set_flag(self, instruction, channel, value):
        lane = instruction.offset + channel
        place = _flag_start(instruction.condition.flag) + lane // 8
        self.memory[place] = self.memory[place] & ~(1 << lane % 8) | value << lane % 8

    def _number(self, start, size):
        return int.from_bytes(self.memory[start : start + size], "little")

    def _is_on(self, guard, lane):
        if not guard.no_mask and not self.mask >> lane & 1:
            return False
        if guard.flag is None:
            return True
        bits = self._number(_flag_start(guard.flag), 2)
        if guard.group:
            size = int(guard.group[3:-1])
            return bool(bits >> lane // size * size & 2**size - 1) != guard.inverted
        return bits >> lane & 1 != guard.inverted

    def _read(self, instruction, operand, channel):
        if hasattr(operand, "value"):
            return operand.value
        data = bytes(self.memory[place] for place in self._place(instruction, operand, channel))
        return int.from_bytes(data, "little", signed=operand.type.name[0] != "u")

    def _place(self, instruction, operand, channel):
        size, text = SIZES[operand.type.name], str(operand.region)
        is_scalar = text == "<0;1,0>" or (text == "None" and operand is not instruction.dst)
        offset = 0 if is_scalar or text == "<1,0>" else channel * size * (1 + (text == "<2;1,0>"))
        if not hasattr(operand, "pointer"):
            base = {"r": GRF * operand.number, "a": A0, "f": FLAGS + 4 * operand.number, "acc": ACC}
            start = base[operand.bank.name] + max(operand.sub, 0) * size + offset
            return range(start, start + size)
        word = max(operand.pointer.sub, 0) + channel * (text == "<1,0>")
        start = self._number(A0 + 2 * word, 2) + operand.offset + offset
        places = [(start + byte) % A0 for byte in range(size)]
        self.touched += places
        return places
