"""What is in the registers on which a footprint hangs, in two readings.

A tool has to know the constants of `Constants`, and may prove more, such as bounds. Whatever it
proves has to hold in every execution, so `Executions` runs some, with random data and branches.
"""

import operator
import struct
from random import Random

from iga_deps.isa.operands import Immediate, Indirect, Register
from naive.footprints import Footprint, element_starts, needs_values, rows_of
from naive.paths import Place
from naive.positions import (
    ACCUMULATORS,
    ADDRESS,
    BITS,
    FLAGS,
    INTEGERS,
    POSITIONS,
    SCALAR,
    is_bank,
    number_at,
)

# Where `Executions` keeps cr0, and the channels of each flag.
CONTROL = POSITIONS
_PREDICATES = range(CONTROL + 16, CONTROL + 24)
_FLOAT_FORMATS = {"hf": "<e", "f": "<f", "df": "<d"}
_OPERATIONS = {
    "mov": lambda a: a,
    "add": operator.add,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "mul": operator.mul,
    "shl": lambda a, b: a << b % 32,
    "shr": lambda a, b: a % 2**32 >> b % 32,
}


def extended(value, type):
    """The number that the low bits of `value` stand for in an integer type."""
    bits = BITS[type]
    value %= 1 << bits
    return value - (value >> bits - 1 << bits) if type in ("q", "d", "w", "b") else value


def _immediate(operand, channel):
    type, value = operand.type.name, operand.value
    if type in ("v", "uv"):
        nibble = value >> channel % 8 * 4 & 15
        return nibble - 16 * (type == "v" and nibble > 7)
    if isinstance(value, int):
        return extended(value, type)
    try:
        return int.from_bytes(struct.pack(_FLOAT_FORMATS[type], value), "little")
    except (KeyError, OverflowError):
        return None


def _is_computable(instruction):
    name, dst = instruction.operation.opcode.name, instruction.dst
    operands = [dst, *instruction.sources]
    if name not in _OPERATIONS or any(getattr(each, "modifier", "") for each in operands):
        return False
    types = {each.type.name for each in operands}
    if name in ("mul", "shl", "shr") and types & {"q", "uq"}:
        return False
    return types <= INTEGERS | {"v", "uv"} or (name == "mov" and len(types) == 1)


class _Machine:
    """Evaluates instructions on a dictionary of known bytes."""

    def __init__(self, kernel, paths):
        self.code, self.target, self.paths = kernel.instructions, kernel.target, paths
        self._written = {}

    def starts(self, operand, channels, written, known):
        """The position of each channel's element, or None where it has none that is followed."""
        bases = {"a": ADDRESS, "s": SCALAR}
        if is_bank(operand, "r"):
            bases["r"] = operand.number * self.target.grf_bytes
        if not is_bank(operand, *bases):
            return [None] * channels
        return element_starts(operand, bases[operand.bank.name], channels, written)

    def read(self, operand, channel, start, known):
        if isinstance(operand, Immediate):
            return _immediate(operand, channel)
        value = None if start is None else number_at(known, start, BITS[operand.type.name] // 8)
        return None if value is None else extended(value, operand.type.name)

    def results(self, instruction, known):
        """For each channel: the position of its element, and the element's bytes or None."""
        size, width = instruction.size, BITS[instruction.dst.type.name] // 8
        sources = [(each, self.starts(each, size, False, known)) for each in instruction.sources]
        has_vector = any(each.type.name in ("v", "uv") for each in instruction.sources)
        starts = self.starts(instruction.dst, size, True, known)
        for channel, start in enumerate(starts):
            values = [self.read(each, channel, at[channel], known) for each, at in sources]
            # The elements of a vector line up with words of the destination, not with channels.
            if has_vector and None not in (start, starts[0]) and start != starts[0] + 2 * channel:
                values = [None]
            value = self.compute(instruction, values)
            data = None if value is None else (value % 256**width).to_bytes(width, "little")
            if start is not None:
                yield channel, start, data

    def compute(self, instruction, values):
        return None if None in values else _OPERATIONS[instruction.operation.opcode.name](*values)

    def written(self, index, known, widened):
        """The positions that it may write."""
        instruction = self.code[index]
        if needs_values(instruction):
            footprint = Footprint(instruction, self.target, True, known)
            if widened or footprint.guesses_writes:
                return footprint.written
            return Footprint(instruction, self.target, False, known).written
        if index not in self._written:
            self._written[index] = Footprint(instruction, self.target, widened).written
        return self._written[index]


def _store(known, start, data):
    for position, byte in enumerate(data, start):
        known[position] = byte
        if byte is None:
            del known[position]


def _lose(known, positions):
    for position in known.keys() & positions:
        del known[position]


class Constants(_Machine):
    """The least that every tool knows.

    State: the known bytes before an instruction. Join: those on which all paths agree.
    Transfer: an unmasked operation on known values makes them, and any other write loses them.
    """

    def __init__(self, kernel, paths):
        super().__init__(kernel, paths)
        self.before = [None] * (len(self.code) + 1)
        blank = set(paths.entries)
        for index in range(len(self.code)):
            if paths.names[index] in ("call", "calla"):
                blank.add(index + 1 if paths.calls_unseen(index) else paths.targets[index][0])
            elif paths.names[index] != "ret" and None in paths.targets[index]:
                blank |= paths.block_starts | set(kernel.labels.values())
        for index in blank:
            self.before[index] = {}
        work = set(blank)
        while work := work - {len(self.code)}:
            work.remove(index := min(work))
            after = self._transfer(index, self.before[index])
            for to in paths.successors(index):
                old = self.before[to]
                new = after if old is None else dict(old.items() & after.items())
                if new != old:
                    self.before[to] = new
                    work.add(to)

    def compute(self, instruction, values):
        """Reading: the result of shifting a negative number to the right is not known."""
        if instruction.operation.opcode.name == "shr" and (values[0] or 0) < 0:
            return None
        return super().compute(instruction, values)

    def _transfer(self, index, known):
        instruction, after = self.code[index], dict(known)
        _lose(after, self.written(index, known, widened=True))
        if instruction.guard.no_mask and not instruction.guard.flag and _is_computable(instruction):
            for _, start, data in self.results(instruction, known):
                _store(after, start, data or ())
        return after

    def samples(self, index):
        return [self.before[index] or {}]


class Executions(_Machine):
    """Random executions, each of which forks at branches until it has been everywhere.

    A byte that nothing has computed is missing from the state. Arithmetic on it sees random bits.
    """

    VISITS = 2  # of one place in one run

    def __init__(self, kernel, paths):
        super().__init__(kernel, paths)
        self.random = Random(0)
        self._samples = [[] for _ in self.code]
        self.changes_exception_state = set()
        some = self.random.getrandbits(32)
        for self.mask in [-1] * 8 + [some, ~some] * 2:  # the channels that are on
            self._run()

    def samples(self, index):
        return self._samples[index]

    def _blank(self):
        return dict(enumerate(self.random.randbytes(4), CONTROL))

    def _run(self):
        work = [(Place(index), self._blank()) for index in self.paths.entries]
        visits = {}
        while work:
            place, known = work.pop(self.random.randrange(len(work)))
            visits[place] = visits.get(place, 0) + 1
            if place.index == len(self.code) or visits[place] > self.VISITS:
                continue
            self._execute(place.index, known)
            onward = self.paths.after(place)
            work += [(to, dict(known) if count else known) for count, to in enumerate(onward)]
            if self.paths.calls_unseen(place.index):
                work.append((Place(place.index + 1, False, place.stack), self._blank()))

    def _execute(self, index, known):
        instruction = self.code[index]
        everyone = (1 << instruction.size) - 1
        enabled = everyone & (-1 if instruction.guard.no_mask else self.mask >> instruction.offset)
        if instruction.guard.flag and instruction.operation.opcode.name != "sel":
            enabled &= self._predicate(instruction, known)
        if not self.written(index, known, widened=False).isdisjoint(range(FLAGS, ACCUMULATORS)):
            _lose(known, _PREDICATES)
        if needs_values(instruction) and enabled:
            has_rows = any(len(rows_of(each, instruction.size)) > 1 for each in instruction.sources)
            is_movi = instruction.operation.opcode.name == "movi"  # It may use any channel's.
            if enabled == everyone or is_movi or not has_rows:
                self._samples[index].append(self._sample(instruction, known))
        if not enabled:
            return
        exception_state = known[CONTROL + 3] >> 7
        results = list(self._results(instruction, known))
        if not results:
            _lose(known, self.written(index, known, widened=False))
        if not results and is_bank(instruction.dst, "cr"):
            known |= self._blank()
        for channel, start, data in results:
            if enabled >> channel & 1:
                _store(known, start, data)
        for position, byte in self._blank().items():
            known.setdefault(position, byte)
        if known[CONTROL + 3] >> 7 != exception_state:
            self.changes_exception_state.add(index)

    def _predicate(self, instruction, known):
        """The channels that it lets run. They stay the same until a flag is written."""
        guard = instruction.guard
        drawn = self.random.choice([0, -1, self.random.getrandbits(32)])
        bits = known.setdefault(_PREDICATES[2 * guard.flag.number + max(guard.flag.sub, 0)], drawn)
        bits = -(bits & 1) if guard.group else bits >> instruction.offset
        return ~bits if guard.inverted else bits

    def _sample(self, instruction, known):
        """An address that can leave the register file might as well be anywhere in it."""
        sample = dict(known)
        for operand in (instruction.dst, *instruction.sources):
            for pointer, _ in rows_of(operand, instruction.size):
                if (number_at(known, pointer, 2) or 0) >= self.target.grfs * self.target.grf_bytes:
                    _lose(sample, {pointer, pointer + 1})
        return sample

    def _results(self, instruction, known):
        if not _is_computable(instruction):
            return
        size, dst, source = instruction.size, instruction.dst, instruction.sources[0]
        width = BITS[dst.type.name] // 8
        copies = len(instruction.sources) == 1 and not isinstance(source, Immediate)
        copies = copies and BITS[source.type.name] >= 8 * width
        origins = self.starts(source, size, False, known)
        for channel, start, data in self.results(instruction, known):
            if copies:  # What nothing has computed stays so.
                origin = origins[channel]
                data = [None if origin is None else known.get(origin + k) for k in range(width)]
            yield channel, start, data or [None] * width

    def starts(self, operand, channels, written, known):
        if is_bank(operand, "cr"):
            return element_starts(operand, CONTROL, channels, written)
        if isinstance(operand, Indirect):
            starts = []
            for pointer, offsets in rows_of(operand, channels):
                address = number_at(known, pointer, 2)
                starts += [None if address is None else address + each for each in offsets]
            return [each if 0 <= (each or 0) < ADDRESS else None for each in starts]
        return super().starts(operand, channels, written, known)

    def read(self, operand, channel, start, known):
        type = operand.type.name
        if not isinstance(operand, Register | Indirect):
            return _immediate(operand, channel) if isinstance(operand, Immediate) else None
        width = BITS[type] // 8
        noise = self.random.choice(
            [bytes(width), b"\xff" * width, *[self.random.randbytes(width)] * 2]
        )
        data = noise if start is None else [known.get(start + k, noise[k]) for k in range(width)]
        return extended(int.from_bytes(bytes(data), "little"), type)
