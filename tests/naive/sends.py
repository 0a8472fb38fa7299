"""What a send carries, in any spelling, and what kind of message it is."""

import re
from typing import NamedTuple

from iga_deps.isa.operands import Address, Indirect
from naive.positions import ADDRESS, SCALAR, is_bank, number_at

CACHE = ("ugm", "ugml", "slm", "tgm")
_LOADS = {0, 1, 2, 3, 0x1B, 0x1C, 0x1E, 0x31}
_DATA_PORT_READS = {"dc0": {*range(5), *range(0x10, 0x18)}, "dc1": {1, 4, 5, 0x10, 0x11, 0x14}}
_ATOMICS = {*range(0x08, 0x1B), *range(0x21, 0x26), *range(0x28, 0x2B)}
_GATHER4 = {0x08, *range(0x0D, 0x11), 0x15, 0x17, 0x28, *range(0x2D, 0x31), 0x35, 0x37}


class Payload(NamedTuple):
    operand: object
    length: int  # in GRFs; the least that it can be, unless `known`
    known: bool = True
    needed: int = 0  # by the message, where the text gives less


def field(value, high, low):
    return value % (2 << high) >> low


def _ceil(dividend, divisor):
    return -(-dividend // divisor)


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
    def __init__(self, instruction, target, known):
        self.instruction, self.target, self.known = instruction, target, known
        self.unit = instruction.operation.function
        sources = instruction.sources
        self.is_spelled_out = isinstance(sources[0], Address)
        self.is_generalized = instruction.operation.opcode.name.startswith("sendg")
        self.desc = None if self.is_spelled_out else self._value(sources[-1])
        self.descriptors = [sources[0].surface] if self.is_spelled_out else sources
        if self.is_spelled_out:
            self.dst, self.src0, self.src1 = self._transfer()
        elif self.is_generalized:
            self.dst, self.src0, self.src1 = self._generalized()
        else:
            self.dst, self.src0, self.src1 = self._plain()
        self.is_slm = self.unit == "slm" or self._has_slm_surface()
        has_no_class = self.desc is None and self.unit in ("dc0", "dc1", "dc2")
        self.queue = None if has_no_class else (self.unit, self.is_slm)
        self.is_fence = (self.unit in CACHE and self._desc(5, 0) == 0x1F) or (
            self.unit == "dc0" and self._desc(18, 14) == 7
        )
        ends = "EOT" in instruction.options.names
        self.is_barrier = self.unit == "gtwy" and not ends and self._desc(2, 0) in (4, 5)
        self.may_write_memory = not self._only_reads()

    def _value(self, descriptor):
        if is_bank(descriptor, "a"):
            return number_at(self.known, ADDRESS + 4 * max(descriptor.sub, 0), 4)
        return descriptor.value

    def _payload_dword(self, number):
        """A dword of the first GRF of src0, or None."""
        src0 = self.instruction.sources[0]
        grf = self.gathered(src0, 1)[0] if isinstance(src0, Indirect) else src0.number
        if grf is None or is_bank(src0, "null"):
            return None
        return number_at(self.known, grf * self.target.grf_bytes + 4 * number, 4)

    def gathered(self, operand, length):
        """The GRFs that `s0` lists, with None for each that is not known."""
        start = SCALAR + max(operand.pointer.sub, 0)
        return [self.known.get(position) for position in range(start, start + length)]

    def _only_reads(self):
        if self.is_spelled_out:
            return self.instruction.operation.text.startswith("load")
        if self.unit in CACHE:
            return self._desc(5, 0) in _LOADS
        if self.unit in _DATA_PORT_READS:
            return self._desc(18, 14) in _DATA_PORT_READS[self.unit]
        return self.unit in ("smpl", "dcro", "pixi", "gtwy", "ts")

    def is_ray_query_check(self):
        """Of a message to `.rta`. None if that hangs on a value that is not known."""
        if self.is_generalized:
            return self.desc == 3
        kind, request = self._desc(17, 14), self._payload_dword(4)
        if self.dst.operand or kind not in (0, None) or request not in (3, None):
            return False
        return None if None in (kind, request) else True

    def address_bytes(self):
        """The bytes that it uses of each GRF of src0."""
        whole = range(self.target.grf_bytes)
        if self.src0.length != 1 or not self.src0.known:
            return whole
        if self.unit == "dc0":
            is_block = self._desc(7, 0) == 0xFE and self._desc(18, 14) in (0, 1, 8)
            return range(8, 12) if is_block else whole
        if self.is_spelled_out:
            name, _, shape, *rest = self.instruction.operation.text.split(".")
            is_block, is_long = name in ("load", "store") and shape.endswith("t"), "a64" in rest
        elif self.is_generalized:
            is_block = self._desc(5, 0) in (0, 4) and self._desc(10, 10)
            is_long = self._desc(15, 14) == 2
        else:
            is_block = self._desc(5, 0) in (0, 4) and self._desc(15, 15)
            is_long = self._desc(8, 7) == 3
        return range(8 if is_long else 4) if is_block and self.unit in CACHE[:3] else whole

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
        if (value := self._value(extended)) is not None:
            length = field(value, 10, 6) if suffix is None else suffix
        else:
            length = suffix if self._suffix_holds() else None
        dst = _result(self.instruction.dst, self._desc(24, 20))
        return dst, _written(src0, self._desc(28, 25)), _written(src1, length)

    def _generalized(self):
        src0, src1 = self.instruction.sources[:2]
        second = Payload(None, 0) if isinstance(src0, Indirect) else _written(src1, src1.length)
        dst = _written(self.instruction.dst, self._generalized_result())
        return dst, _written(src0, src0.length), second

    def _row(self, element):
        return _ceil(max(self.instruction.size, 16) * element, 64)

    def _generalized_result(self):
        operation, channels = self._desc(5, 0), self._desc(10, 7).bit_count()
        texel = 2 if self._desc(15, 15) else 4
        if self.unit in ("gtwy", "rta"):
            return 1
        if self.unit == "smpl":
            status = self._desc(20, 20) * (2 if self.instruction.size == 32 else 1)
            return (4 if operation in _GATHER4 else channels) * self._row(texel) + status
        element = dict(enumerate([1, 2, 4, 8, 4, 4])).get(self._desc(13, 11))
        if self.unit not in ("ugm", "slm", "tgm", "urb"):
            return None
        if operation in (0x1B, 0x1C, 0x1E, 0x1F, 0x2D):
            return 2 if operation < 0x1E else 1
        if operation in (0x02, 0x31) and self.unit == "tgm":
            return channels * self._row(texel)
        if element is None:
            return None
        if operation == 0:
            vector = [1, 2, 3, 4, 8, 16, 32, 64][self._desc(9, 7)]
            return (
                _ceil(vector * element, 64) if self._desc(10, 10) else vector * self._row(element)
            )
        if operation in (0x02, 0x31):
            return channels * self._row(max(element, 4))
        if operation == 0x03 and self.unit == "ugm":
            return self._block_result(element)
        return self._row(element) if operation in _ATOMICS else None

    def _block_result(self, element):
        shape = self._payload_dword(7)
        if shape is None:
            return None
        width, height, blocks = (field(shape, low + 7, low) + 1 for low in (0, 8, 16))
        if self._desc(10, 10):
            width, height = height, width
        if self._desc(9, 9):
            packed = max(4 // element, 1)
            height = _ceil(height, packed) * packed
        width = 1 << (width - 1).bit_length()
        return min(_ceil(width * height * element, 64) * blocks, 32)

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

        # The lengths above are for at least a whole GRF of channels. These are for its true size.
        needed = derived if turned else _ceil(instruction.size * size, grf) * vector
        pointers = min(addresses, _ceil(instruction.size * (8 if "a64" in rest else 4), grf))
        needed = 0 if derived is None else needed
        data_length = length(data, derived and derived * (2 if name.endswith("cas") else 1))
        in_a0 = is_bank(address.surface, "a") and not self._suffix_holds()
        if in_a0 and self._value(address.surface) is None:
            data_length = None
        return (
            _result(instruction.dst, length(instruction.dst, derived))._replace(needed=needed),
            _written(address.payload, length(address.payload, addresses))._replace(needed=pointers),
            _written(data, data_length)._replace(needed=needed),
        )

    def grfs(self, payload, strict):
        """The numbers of the GRFs of a direct payload."""
        if not is_bank(payload.operand, "r"):
            return range(0)
        first = payload.operand.number
        length = payload.length
        if strict:
            length = max(length, payload.needed) if payload.known else 32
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
