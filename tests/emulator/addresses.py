"""Draws kernels of address arithmetic, on which the analysis of values has much to claim."""

TYPES = ["ub", "b", "uw", "w", "ud", "d", "uq"]
GUARDS = ["(W)"] * 7 + ["", "", "(W&f0.0)", "(W&f0.0)", "(f0.0)", "(W&~f0.1)"]


def address_kernel(random):
    pick = random.choice

    def register(type="", region=""):
        return f"r{pick([2, 2, 3])}.{pick([0, 0, 0, 1])}{region}:{type or pick(['uw'] * 9 + TYPES)}"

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
