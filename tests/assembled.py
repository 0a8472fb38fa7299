"""What a program does once Intel's assembler has laid it out, read without the product's help.

Two programs are the same if they have the same instructions in order, waits aside, and whatever
holds an offset leads to the same instruction in both.
"""

import io
import re
from bisect import bisect_left
from itertools import takewhile
from typing import NamedTuple

import yaml
from elftools.elf.elffile import ELFFile

_LINE = re.compile(r"^/\* \[(\w+)\] +\*/ *([^{/\n]*)(?:\{(.*?)\})?", re.M)
_WAIT = re.compile(r"sync\.(nop|allrd|allwr)")
_DUMMY = re.compile(r"\(W\) mov \(1\|M0\) null<1>:ud (r\d+\.0<0;1,0>|0x1):ud")
_BRANCHES = "jmpi|brd|brc|if|else|endif|while|break|cont|halt|goto|join|call|calla"
_BRANCH = re.compile(rf"(?:\(\S+\) )?({_BRANCHES})\b.*")
_NUMBER = r"-?(?:0x[0-9A-F]+|\d+)"
_ADD = re.compile(rf"(.*\badd \S+ (\S+)<1>:\w+ (\S+)<0;1,0>:\w+) ({_NUMBER}):\w+")
_SUBTRACTS = re.compile(r".*\badd \S+ (\S+)<1>:\w+ -([\w.]+)<.*")


class _Line(NamedTuple):
    offset: int
    text: str  # without its options
    options: list


class Assembled:
    def __init__(self, iga64, platform, code):
        listing = iga64.disassemble(platform, code, "-n", "-Xprint-pc")
        lines = [
            _Line(int(offset, 16), " ".join(text.split()), options.split(","))
            for offset, text, options in _LINE.findall(listing)
        ]
        self.starts = {line.offset for line in lines} | {len(code)}
        while lines and lines[-1].text == "illegal":  # zeros that fill a section
            lines.pop()
        lines = [line for line in lines if not _WAIT.search(line.text)]
        self.dummies = [line.text for line in lines if _DUMMY.fullmatch(line.text)]
        self.lines = [line for line in lines if not _DUMMY.fullmatch(line.text)]
        self.offsets = [line.offset for line in self.lines]
        self.instructions = [
            (self._symbolic(index), _lasting_options(line)) for index, line in enumerate(self.lines)
        ]

    def reached(self, offset):
        """The number of the first instruction, waits aside, that runs after a jump to `offset`."""
        return bisect_left(self.offsets, offset) if offset in self.starts else f"byte {offset}"

    def past_nops(self, offset):
        later = self.lines[bisect_left(self.offsets, offset) :]
        return next(line.offset for line in later if not line.text.endswith("nop"))

    def containing(self, offset):
        """The number of the instruction that holds a byte, and the byte's place in it."""
        index = bisect_left(self.offsets, offset + 1) - 1
        return index, offset - self.offsets[index]

    def _symbolic(self, index):
        offset, text, _ = self.lines[index]
        if branch := _BRANCH.fullmatch(text):
            origin = 0 if branch[1] == "calla" else offset
            if branch[1] == "jmpi" and re.search(r" r\d", text):
                return text, self._cases(index)
            return re.sub(
                rf"(?<= ){_NUMBER}\b", lambda m: f"@{self.reached(origin + int(m[0], 0))}", text
            )
        if add := _ADD.fullmatch(text):
            head, dst, source, _ = add.groups()
            if dst == source == "ip":
                return head, self.reached(offset + _addend(text))
            if (address := self._return_address(index)) is not None:
                return head, self.reached(address)
            if (origin := self._subtracted_address(index, source)) is not None:
                # The call counts from its own first byte.
                return head, self.containing(origin - _addend(text))
        return text

    def _subtracted_address(self, index, register):
        """The address of code that `register` was made by subtracting. Two such may interleave."""
        for above in range(index - 1, max(index - 3, -1), -1):
            read = _SUBTRACTS.fullmatch(self.lines[above].text)
            if read and read[1] == register:
                if read[2] == "ip":
                    return self.offsets[above]
                sums = (self._return_address(above - back) for back in (2, 3, 4))
                return next((each for each in sums if each is not None), None)
        return None

    def _return_address(self, index):
        """The sum of an `add` between a `call` to it and a `ret`, which stands for `ip`."""
        texts = [line.text for line in self.lines[max(index - 1, 0) : index + 2]]
        if len(texts) == 3 and re.search(r"call .* 16$", texts[0]) and " ret " in texts[2]:
            return self.offsets[index - 1] + 16 + _addend(texts[1])
        return None

    def _cases(self, index):
        """Where a jump through a register may land: in a table of jumps, or else anywhere."""
        origin = self.offsets[index]
        table = list(takewhile(lambda line: "jmpi" in line.text, self.lines[index + 1 :]))
        if table:
            return [self.reached(origin + 16 * row) for row in range(1, len(table) + 2)]
        return [offset - origin for offset in self.offsets]


def _addend(text):
    return (int(_ADD.fullmatch(text)[4], 0) + 2**31) % 2**32 - 2**31


def _lasting_options(line):
    """Those that are not the assigner's to change."""
    changing = r"@|\$|NoAccSBSet|Compact|^$" + ("|Atomic|Fwd" if "dpas" in line.text else "")
    return [option for option in line.options if not re.search(changing, option)]


def assemble(iga64, platform, text):
    """Without the checks of operands, which some dumps of older compilers no longer pass."""
    return Assembled(iga64, platform, iga64.assemble(platform, text, "-Xno-ir-checking"))


def programs_in(iga64, platform, zebin):
    """For each code section: its program, and what each offset that the file records leads to."""
    elf = ELFFile(io.BytesIO(zebin))
    symbols = elf.get_section_by_name(".symtab")
    kernels = yaml.safe_load(elf.get_section_by_name(".ze_info").data().rstrip(b"\0"))["kernels"]
    settings = {f".text.{kernel['name']}": kernel["execution_env"] for kernel in kernels}
    found = {}
    for number, section in enumerate(elf.iter_sections()):
        if not section.name.startswith(".text"):
            continue
        program = Assembled(iga64, platform, section.data())
        records = [
            (symbol.name, program.reached(symbol["st_value"]))
            for symbol in symbols.iter_symbols()
            if symbol["st_shndx"] == number
        ]
        for key, offset in settings.get(section.name, {}).items():
            if key.startswith("offset_to_skip"):  # The hardware drops the low bits.
                records.append((key, program.reached(program.past_nops(offset & ~63))))
        for table in elf.iter_sections():
            if table["sh_type"] in ("SHT_REL", "SHT_RELA") and table["sh_info"] == number:
                records += [
                    (
                        symbols.get_symbol(each["r_info_sym"]).name,
                        program.containing(each["r_offset"]),
                    )
                    for each in table.iter_relocations()
                ]
        found[section.name] = program, sorted(records, key=str)
    return found


def assert_same_program(given, output):
    for number, pair in enumerate(zip(given.instructions, output.instructions, strict=True)):
        assert pair[0] == pair[1], f"instruction {number}: {pair[0]} has become {pair[1]}"
    remaining = iter(output.dummies)
    assert all(dummy in remaining for dummy in given.dummies), "an author's dummy is gone"
