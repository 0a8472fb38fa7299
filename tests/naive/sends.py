"""What a send carries, in any spelling, and what kind of message it is."""

import re
from typing import NamedTuple

from iga_deps.isa.operands import Address, Immediate, Indirect, Register

CACHE = ("ugm", "ugml", "slm", "tgm")


class Payload(NamedTuple):
    operand: object
    length: int  # in GRFs; the least that it can be, unless `known`
    known: bool = True


def field(value, high, low):
    return value % (2 << high) >> low


def is_bank(operand, *names):
    return isinstance(operand, Register) and operand.bank.name in names


def _written(operand, length):
    """A payload whose length may be unknown (None), though a suffix still gives the least."""
    if operand is None or is_bank(operand, "null"):
        return Payload(None, 0)
    if length is None:
        return Payload(operand, max(operand.length, 1), False)
    return Payload(operand, length)


def _result(operand, length):
    return _written(operand, 32 if length == 31 else length)


class Send:
    def __init__(self, instruction, target):
        self.instruction, self.target = instruction, target
        self.unit = instruction.operation.function
        sources = instruction.sources
        spelled_out = isinstance(sources[0], Address)
        self.desc = None if spelled_out else getattr(sources[-1], "value", None)
        self.descriptors = [sources[0].surface] if spelled_out else sources
        if spelled_out:
            self.dst, self.src0, self.src1 = self._transfer()
        elif instruction.operation.opcode.name.startswith("sendg"):
            self.dst, self.src0, self.src1 = self._generalized()
        else:
            self.dst, self.src0, self.src1 = self._plain()
        self.is_slm = self.unit == "slm" or self._has_slm_surface()
        self.queue = (self.unit, self.is_slm) if spelled_out or self.desc is not None else None
        self.is_fence = (self.unit in CACHE and self._desc(5, 0) == 0x1F) or (
            self.unit == "dc0" and self._desc(18, 14) == 7
        )
        ends = "EOT" in instruction.options.names
        self.is_barrier = self.unit == "gtwy" and not ends and self._desc(2, 0) in (4, 5)

    def _desc(self, high, low):
        return None if self.desc is None else field(self.desc, high, low)

    def _has_slm_surface(self):
        if self.unit == "dc2":
            return self._desc(19, 19) == 0 and self._desc(7, 7) == 1
        if self.unit == "dc0":
            return self._desc(7, 0) == 0xFE and self._desc(18, 18) == 0
        return self.unit == "dc1" and self._desc(7, 0) == 0xFE

    def _suffix_holds(self):
        """Whether the suffix of src1 is its length although the extended descriptor is in a0."""
        always = self.unit == "ugm" and self.target.platform.scratch_length_in_suffix
        return always or "ExBSO" in self.instruction.options.names

    def _plain(self):
        src0, *_, extended, _ = self.instruction.sources
        src1 = None if isinstance(src0, Indirect) else self.instruction.sources[1]
        suffix = src1.length if src1 and src1.length >= 0 else None
        if isinstance(extended, Immediate):
            length = field(extended.value, 10, 6) if suffix is None else suffix
        else:
            length = suffix if self._suffix_holds() else None
        dst = _result(self.instruction.dst, self._desc(24, 20))
        return dst, _written(src0, self._desc(28, 25)), _written(src1, length)

    def _generalized(self):
        src0, src1 = self.instruction.sources[:2]
        second = Payload(None, 0) if isinstance(src0, Indirect) else _written(src1, src1.length)
        dst = _written(self.instruction.dst, self._generalized_result())
        return dst, _written(src0, src0.length), second

    def _generalized_result(self):
        if self.unit not in CACHE:
            return None
        size = [1, 2, 4, 8, 4, 4, 4, 4][self._desc(13, 11)]
        each = (2 if self.instruction.size == 32 else 1) * (2 if size == 8 else 1)
        vector = [1, 2, 3, 4, 8, 16, 32, 64][self._desc(9, 7)]
        transposed = -(-vector * size // self.target.grf_bytes)
        lengths = {0: transposed if self._desc(10, 10) else each * vector, 0x1F: 1}
        lengths[2] = each * self._desc(10, 7).bit_count()
        lengths |= dict.fromkeys(range(4, 8), 0) | dict.fromkeys(range(8, 0x1B), each)
        return lengths.get(self._desc(5, 0))

    def _transfer(self):
        instruction, grf = self.instruction, self.target.grf_bytes
        address, data = (*instruction.sources, None)[:2]
        name, _, shape, *rest = instruction.operation.text.split(".")
        lanes = max(instruction.size, grf // 4)
        bits, wide, vector, turned = re.match(r"d(\d+)(u32)?h?(?:x(\d+))?(t)?", shape).groups()
        size = 4 if wide else int(bits) // 8
        vector = len(rest[0]) if "quad" in name else int(vector or 1)
        derived = -(-vector * size // grf) if turned else -(-lanes * size // grf) * vector
        addresses = lanes * (8 if "a64" in rest else 4) // grf
        if turned or "strided" in name or "block2d" in name:
            addresses = 1
        if "block2d" in name:
            derived = None

        def length(operand, otherwise):
            return operand.length if operand and operand.length >= 0 else otherwise

        data_length = length(data, derived and derived * (2 if name.endswith("cas") else 1))
        if is_bank(address.surface, "a") and not self._suffix_holds():
            data_length = None
        return (
            _result(instruction.dst, length(instruction.dst, derived)),
            _written(address.payload, length(address.payload, addresses)),
            _written(data, data_length),
        )

    def grfs(self, payload, strict):
        """The numbers of the GRFs of a direct payload."""
        if not is_bank(payload.operand, "r"):
            return range(0)
        first = payload.operand.number
        length = 32 if strict and not payload.known else payload.length
        return range(first, min(first + length, self.target.grfs))

    def last_two(self):
        """E4. Reading: a send answers for its own GRFs, and for all of a guessed length."""
        grfs, wanted = set(), 2
        for payload in (self.src1, self.src0):
            if wanted > 0:
                given = self.grfs(payload, strict=True)
                grfs.update(given[-wanted:] if payload.known else given)
                wanted -= payload.length
        return frozenset(grfs)
