"""The positions that an instruction reads and writes, enumerated channel by channel."""

import re
from collections import Counter
from itertools import chain

from iga_deps.isa.instruction import UNKNOWN_OPERANDS
from iga_deps.isa.operands import Address, Indirect, Register
from naive.pipes import is_token, types_of
from naive.positions import (
    ACCUMULATORS,
    ADDRESS,
    BITS,
    FLAGS,
    INTEGERS,
    SCALAR,
    is_bank,
    number_at,
    rounded,
)
from naive.sends import Send


def needs_values(instruction):
    """Whether what it accesses, or the kind of message, hangs on the contents of a register."""
    operands = [instruction.dst, *instruction.sources]
    if any(isinstance(each, Indirect) for each in operands):
        return True
    operation = instruction.operation
    if operation.form.name != "SEND":
        return False
    is_block = operation.opcode.name.startswith("sendg") and operands[-1].value % 64 == 3
    descriptors = [each.surface if isinstance(each, Address) else each for each in operands]
    return is_block or operation.function == "rta" or any(is_bank(d, "a") for d in descriptors)


def elements(operand, channels, written, whole_row=False):
    """The element that each channel touches. Reading: IGA's whole row is a widening."""
    if isinstance(operand, Register) and operand.mme != -1:
        return range(channels)
    if operand.region is None:
        packed = written or (getattr(operand, "sub", -1) < 0 and channels > 1)
        return range(channels if packed else 1)
    numbers = [int(number) for number in re.findall(r"\d+", operand.region.text)]
    if len(numbers) == 1:
        return [i * numbers[0] for i in range(channels)]
    vertical, horizontal = numbers[0], numbers[-1]
    width = numbers[1] if len(numbers) == 3 else max(vertical // max(horizontal, 1), 1)
    channels = max(channels, width) if whole_row else channels
    return [i // width * vertical + i % width * horizontal for i in range(channels)]


def element_starts(operand, base, channels, written):
    """Where each channel's element starts, if the register that `operand` names is at `base`."""
    size = BITS[operand.type.name] // 8
    return [base + (max(operand.sub, 0) + e) * size for e in elements(operand, channels, written)]


def rows_of(operand, channels, written=False, whole_row=False):
    """For each address of an indirect operand: its position, and its elements' offsets from it."""
    if not isinstance(operand, Indirect) or not is_bank(operand.pointer, "a"):
        return []
    pointer, size = ADDRESS + 2 * max(operand.pointer.sub, 0), BITS[operand.type.name] // 8
    if per_row := re.fullmatch(r"<(\d+),(\d+)>", str(operand.region)):
        width, stride = int(per_row[1]), int(per_row[2])
        count, row = max(channels // width, 1), [k * stride for k in range(min(width, channels))]
    else:
        count, row = 1, elements(operand, channels, written, whole_row)
    return [(pointer + 2 * n, [operand.offset + e * size for e in row]) for n in range(count)]


def dpas_grfs(instruction, grf_bytes, repeat=None, depth=None):
    """The GRFs of dst, src0, src1, ... at their true sizes, or with another shape."""
    spans = dpas_bytes(instruction, grf_bytes, repeat, depth)
    return [{byte // grf_bytes for byte in (*span[::grf_bytes], *span[-1:])} for span in spans]


def dpas_bytes(instruction, grf_bytes, repeat=None, depth=None):
    operands = [instruction.dst, *instruction.sources]
    halved = instruction.operation.opcode.name == "dpasw"
    repeat = repeat or instruction.operation.repeat
    rows = (repeat + 1) // 2 if halved else repeat
    depth = depth or instruction.operation.depth
    bits = [BITS[operand.type.name] for operand in operands]
    per_channel = {64: 1, 32: 1, 16: 2, 8: 4, 4: 8, 2: 8}[max(bits[2], bits[3])]
    lanes = instruction.size
    counts = [repeat * lanes, repeat * lanes, depth * per_channel * lanes]
    counts += [(8 * (rows - 1) + depth) * per_channel, 1, 1]
    spans = []
    for operand, count, size in zip(operands, counts, bits, strict=False):
        start = operand.number * grf_bytes * 8 + max(operand.sub, 0) * size
        end = -(-(start + count * size) // 8)
        spans.append(range(start // 8, end) if is_bank(operand, "r") else range(0))
    return spans


class Footprint:
    """The positions `read` and `written` by one instruction; `widened` is the strict level (H2)."""

    def __init__(self, instruction, target, widened, known=None):
        self.instruction, self.target, self.widened = instruction, target, widened
        self.known, self.guesses_writes = known or {}, False
        self.grf = target.grf_bytes
        self.name = instruction.operation.opcode.name
        self.read, self.written = set(), set()
        form = instruction.operation.form.name
        kinds = {"ALU": self._arithmetic, "MATH": self._arithmetic, "SEND": self._send}
        kinds |= {"DPAS": self._dpas, "BRANCH": self._branch}
        if form in kinds:
            self._flags()
            kinds[form]()

    def _has(self, workaround):
        return self.widened and workaround in self.target.workarounds

    def _whole(self, grfs):
        return {n * self.grf + k for n in grfs if n < self.target.grfs for k in range(self.grf)}

    def _noted(self, written):
        """The extent that a comment gives, or None."""
        notes = self.instruction.notes
        runs = notes and (notes.writes if written else notes.reads.get(UNKNOWN_OPERANDS))
        return None if runs is None else {position for run in runs for position in run}

    def _any_grf(self, written):
        self.guesses_writes |= written
        noted = self._noted(written)
        if noted is not None:
            return noted
        return set(range(self.target.grfs * self.grf if self.widened else 0))

    def _flags(self):
        instruction, guard = self.instruction, self.instruction.guard
        if guard.flag and (self.widened or not is_token(instruction, self.target)):  # A1
            bits = self._flag_bits(guard.flag)
            if guard.group.endswith("h"):
                bits = rounded(bits, int(guard.group[3:-1]))
            elif guard.group and self.widened:
                bits = rounded(bits, 32)
                bits.update(range(FLAGS, FLAGS + 64) if guard.group.endswith("v") else ())
            self.read |= bits
        if instruction.condition and self.name not in ("sel", "csel"):
            self.written |= self._flag_bits(instruction.condition.flag)
        elif instruction.operation.text in ("math.invm", "math.rsqtm"):
            self.written |= self._flag_bits(guard.flag)  # The assembler adds an `(eo)`.

    def _flag_bits(self, flag):
        start = FLAGS + self.instruction.offset
        start += 32 * flag.number + 16 * max(flag.sub, 0) if flag else 0
        return rounded(range(start, start + self.instruction.size), 8 if self.widened else 1)

    def _bytes(self, operand, indices):
        """Counted from the start of the register that `operand` names."""
        size = BITS[operand.type.name]
        starts = [(max(operand.sub, 0) + index) * size for index in indices]
        return {byte for bit in starts for byte in range(bit // 8, (bit + size + 7) // 8)}

    def _placed(self, operand, offsets):
        bank, number = operand.bank.name, operand.number
        if bank == "f":
            return {FLAGS + 32 * number + 8 * byte + bit for byte in offsets for bit in range(8)}
        if bank == "mme":
            return self._mme(number)
        base = {"r": number * self.grf, "a": ADDRESS, "s": SCALAR}
        base["acc"] = ACCUMULATORS + number * self.grf
        positions = {base[bank] + byte for byte in offsets} if bank in base else set()
        if bank == "acc" and self.widened:
            positions = rounded(positions, 2 * self.grf)
            if operand.type.name in INTEGERS:
                # Reading: the "next register" is the one after the last that is touched.
                positions |= self._accumulators([number + max(offsets) // self.grf + 1])
        return positions

    def _accumulators(self, numbers):
        return {ACCUMULATORS + n * self.grf + k for n in numbers if n < 16 for k in range(self.grf)}

    def _mme(self, number):
        """The encoding places them above the eight accumulators."""
        return self._accumulators([8 + number] if self.widened else [])

    def _operand(self, operand, written):
        channels = self.instruction.size
        if isinstance(operand, Indirect):
            is_gathered = self.name == "movi" and not written
            return (
                self._gathered_source(operand) if is_gathered else self._indirect(operand, written)
            )
        if not isinstance(operand, Register):
            return set()
        indices = elements(operand, channels, written, self.widened)
        positions = self._placed(operand, self._bytes(operand, indices))
        return positions | (self._mme(operand.mme) if operand.mme >= 0 else set())

    def _indirect(self, operand, written):
        positions, size = set(), BITS[operand.type.name] // 8
        for pointer, offsets in rows_of(operand, self.instruction.size, written, self.widened):
            self.read.update([pointer, pointer + 1])
            address = number_at(self.known, pointer, 2)
            if address is None:
                positions |= self._any_grf(written)
            else:
                positions |= {address + offset + k for offset in offsets for k in range(size)}
        return {each for each in positions if 0 <= each < self.target.grfs * self.grf}

    def _gathered_source(self, operand):
        """That of `movi`, which has an address for each channel whatever its region says.

        Reading: the first address names the GRF, and each one an element of it.
        """
        start = ADDRESS + 2 * max(operand.pointer.sub, 0)
        words = range(start, min(start + 2 * self.instruction.size, SCALAR))
        self.read.update(words)
        values = [number_at(self.known, pointer, 2) for pointer in words[::2]]
        addresses = [value + operand.offset for value in values if value is not None]
        grfs = [address // self.grf for address in addresses if address >= 0]
        if self.widened:
            return self._whole(grfs) | (self._any_grf(False) if None in values else set())
        if values[0] is None:
            return self._any_grf(False)
        named = self._whole(grfs[:1] if addresses[0] >= 0 else [])
        size = BITS[operand.type.name] // 8
        used = {(address + k) % self.grf for address in addresses for k in range(size)}
        return {each for each in named if None in values or each % self.grf in used}

    def _grfs_of(self, positions):
        return {position // self.grf for position in positions if position < ADDRESS}

    def _arithmetic(self):
        sources = [self._operand(source, False) for source in self.instruction.sources]
        self.read.update(*sources)
        grfs_read = [self._grfs_of(positions) for positions in sources]
        if self._has("shared-source-grf"):
            uses = Counter(grf for grfs in grfs_read for grf in grfs)
            self.read |= self._whole(grf for grf in uses if uses[grf] > 1)
        if self._has("src1-two-grfs") and len(sources) > 1 and len(grfs_read[1]) > 1:
            self.read |= self._whole(grfs_read[1])
        self.written |= self._destination()
        self._implicit_accumulator()

    def _destination(self):
        instruction, dst = self.instruction, self.instruction.dst
        positions = self._operand(dst, True)
        if not positions or min(positions) >= ADDRESS:
            return positions
        first = min(positions) // self.grf
        if instruction.operation.text == "math.idiv":
            positions |= self._whole([first, first + 1])
        elif self.name == "mullh" and instruction.size == 32:
            positions |= self._whole(range(first, first + 4))
        elif self.name == "mullh":
            positions |= {position + self.grf for position in positions}
        token_math = self.name == "math" and is_token(instruction, self.target)
        if (token_math and self._has("math-whole-grf")) or (
            "df" in types_of(dst, *instruction.sources) and self._has("df-whole-grf")
        ):
            positions |= self._whole(self._grfs_of(positions))
        if BITS[dst.type.name] <= 8 and self._has("byte-write-word"):
            positions = rounded(positions, 2)
        return positions

    def _implicit_accumulator(self):
        instruction = self.instruction
        size = BITS[instruction.dst.type.name] // 8
        start = ACCUMULATORS + max(getattr(instruction.dst, "sub", 0), 0) * size
        positions = set(range(start, start + instruction.size * size))
        if self.widened:
            moved = self._accumulators([0, instruction.offset * size // 32])
            positions = rounded(positions | moved, 2 * self.grf)
        if self.name in ("mac", "mach", "macl"):
            self.read |= positions
        if self.name in ("mach", "macl", "addc", "subb") or "AccWrEn" in instruction.options.names:
            self.written |= positions

    def _payload(self, send, payload, written):
        if isinstance(payload.operand, Indirect):
            start = SCALAR + max(payload.operand.pointer.sub, 0)
            length = payload.length if payload.known or not self.widened else 32
            length = min(length, SCALAR + self.target.scalar_bytes - start)
            self.read.update(range(start, start + length))
            grfs = set(send.gathered(payload.operand, length))
            return self._whole(grfs - {None}) | (self._any_grf(written) if None in grfs else set())
        self.guesses_writes |= written and not payload.known
        if not payload.known and self._noted(written) is not None:
            return self._noted(written)
        positions = self._whole(send.grfs(payload, self.widened))
        if payload is send.src0 and not self.widened:
            return {each for each in positions if each % self.grf in send.address_bytes()}
        return positions

    def _send(self):
        send = Send(self.instruction, self.target, self.known)
        self.written |= self._payload(send, send.dst, True)
        narrow = send.is_slm and send.dst.length == 1 and self.instruction.size <= 8
        if narrow and self._has("slm-load-two-grfs"):
            self.written |= self._whole([send.dst.operand.number + 1])
        for payload in (send.src0, send.src1):
            self.read.update(self._payload(send, payload, False))
        for descriptor in send.descriptors:
            if is_bank(descriptor, "a") and self.widened:  # A4
                self.read.update(range(ADDRESS, ADDRESS + self.target.address_bytes))
            elif is_bank(descriptor, "s"):
                start = SCALAR + max(descriptor.sub, 0)
                self.read.update(range(start, start + 8))

    def _dpas(self):
        instruction = self.instruction
        if not self.widened:
            dst, *sources = dpas_bytes(instruction, self.grf)
            self.written.update(dst)
            self.read.update(*sources[:3], self._whole(self._grfs_of(chain(*sources[3:]))))
            return
        dst, *sources = dpas_grfs(instruction, self.grf)
        if self._has("dpas-src1-full"):
            sources[1].update(range(min(sources[1]), min(sources[1]) + 8))
        if self._has("dpas-src2-full"):
            sources[2] |= dpas_grfs(instruction, self.grf, 8, 8)[3]
        self.written |= self._whole(dst)
        self.read |= self._whole(set().union(*sources))

    def _branch(self):
        slot = 12 if self.target.address_bytes == 64 else 8
        if isinstance(self.instruction.dst, Register):
            self.written |= self._run(self.instruction.dst, slot)
        for source in self.instruction.sources:
            if isinstance(source, Register):
                size = {"ret": slot, "brc": 8}.get(self.name, 4)
                self.read |= self._run(source, size)
            else:
                self.read.update(self._operand(source, False))

    def _run(self, operand, size):
        """The assembler counts the subregister in dwords, whatever the type."""
        start = 4 * max(operand.sub, 0)
        return self._placed(operand, range(start, start + size))
