"""Opcodes, and operations: an opcode together with what follows its dot."""

from enum import Enum
from typing import Final, final

from mypy_extensions import i64

from iga_deps.isa.pickling import Recipe


class Form(Enum):
    """The family of an opcode, which fixes its operands."""

    ALU = 0
    MATH = 1
    SEND = 2
    DPAS = 3
    BRANCH = 4
    SYNC = 5
    NOP = 6
    ILLEGAL = 7


class Spelling(Enum):
    """How the operands of a send are written."""

    DESCRIPTORS = 0  # send dst src0 src1 exdesc desc
    GENERALIZED = 1  # sendg dst src0:n src1:n [s0.k [s0.k]] desc
    LOAD = 2  # load dst [address]
    STORE = 3  # store [address] data
    ATOMIC = 4  # atomic_iadd dst [address] data


@final
class Opcode:
    def __init__(self, name: str, form: Form, sources: i64, universal: bool) -> None:
        self.name: Final = name
        self.form: Final = form
        self.sources: Final = sources
        self.universal: Final = universal  # every platform has it, without listing it
        self.reads_acc: Final = name in ("mac", "mach", "macl")
        self.writes_acc: Final = name in ("mach", "macl", "addc", "subb")

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> Recipe:
        return _opcode_named, (self.name,)


def _opcode_named(name: str) -> Opcode:
    return OPCODES[name]


def _table() -> dict[str, Opcode]:
    # Each row has a form, a number of sources, the opcodes that every platform has, and the others.
    rows = [
        (Form.ALU, 1, "frc rndu rndd rnde rndz lzd fbh fbl cbit mov not bfrev", ""),
        (Form.ALU, 2, "add mul avg addc subb sel movi cmp cmpn", "mac mach macl srnd mullh"),
        (Form.ALU, 2, "and or xor shr shl asr ror rol bfi1", "lfsr shfl"),
        (Form.ALU, 3, "dp4a mad csel bfe bfi2", "add3 madm bfn dnscl"),
        (Form.MATH, 1, "math", ""),
        (Form.SEND, 2, "send sendc", "sendg sendgc sendgx sendgxc load store atomic"),
        (Form.DPAS, 3, "", "dpas dpasw"),
        (Form.DPAS, 5, "", "bdpas"),
        (Form.BRANCH, 1, "jmpi endif while join call calla ret", "brd"),
        (Form.BRANCH, 2, "if else goto break cont halt", "brc"),
        (Form.SYNC, 1, "sync", ""),
        (Form.NOP, 0, "nop", ""),
        (Form.ILLEGAL, 0, "illegal .inline_inst", ""),
    ]
    table: dict[str, Opcode] = {}
    for form, sources, everywhere, somewhere in rows:
        for names, universal in ((everywhere, True), (somewhere, False)):
            for name in names.split():
                table[name] = Opcode(name, form, sources, universal)
    return table


OPCODES: Final = _table()

MOV: Final = OPCODES["mov"]
ADD: Final = OPCODES["add"]
AND: Final = OPCODES["and"]
OR: Final = OPCODES["or"]
XOR: Final = OPCODES["xor"]
SHL: Final = OPCODES["shl"]
SHR: Final = OPCODES["shr"]
MOVI: Final = OPCODES["movi"]
MUL: Final = OPCODES["mul"]
MULLH: Final = OPCODES["mullh"]
MAD: Final = OPCODES["mad"]
MADM: Final = OPCODES["madm"]
SEL: Final = OPCODES["sel"]
CSEL: Final = OPCODES["csel"]
SRND: Final = OPCODES["srnd"]
DPASW: Final = OPCODES["dpasw"]
JMPI: Final = OPCODES["jmpi"]
BRD: Final = OPCODES["brd"]
BRC: Final = OPCODES["brc"]
IF: Final = OPCODES["if"]
ELSE: Final = OPCODES["else"]
ENDIF: Final = OPCODES["endif"]
JOIN: Final = OPCODES["join"]
GOTO: Final = OPCODES["goto"]
WHILE: Final = OPCODES["while"]
BREAK: Final = OPCODES["break"]
CONT: Final = OPCODES["cont"]
HALT: Final = OPCODES["halt"]
CALL: Final = OPCODES["call"]
CALLA: Final = OPCODES["calla"]
RET: Final = OPCODES["ret"]
INLINE: Final = OPCODES[".inline_inst"]

MATH_UNARY: Final = "inv log exp sqt rsqt sin cos rsqtm tanh sigm".split()
MATH_BINARY: Final = "invm fdiv pow idiv iqot irem".split()
SYNC_FUNCTIONS: Final = "nop allrd allwr bar host fence flush".split()
# The units to which a send can go. The first four are parts of the load/store cache.
SHARED_FUNCTIONS: Final = (
    "ugm ugml slm tgm gtwy smpl dc0 dc1 dc2 dcro rc urb ts vme cre pixi btd rta null".split()
)


@final
class Transfer:
    """What the mnemonic of a load, store or atomic says about the size of its payloads."""

    def __init__(
        self, shape: str, data_bytes: i64, vector: i64, address_bytes: i64, operands: i64
    ) -> None:
        self.shape: Final = shape  # "lanes", "strided", "transposed" or "block2d"
        self.data_bytes: Final = data_bytes  # of one element, in a register
        self.vector: Final = vector
        self.address_bytes: Final = address_bytes
        self.operands: Final = operands  # how many values it sends for each element: 0, 1 or 2

    def __reduce__(self) -> Recipe:
        return Transfer, (
            self.shape,
            self.data_bytes,
            self.vector,
            self.address_bytes,
            self.operands,
        )


@final
class Operation:
    """A whole mnemonic, such as `math.inv`, `dpas.8x8` or `load.ugm.d32.a64`."""

    def __init__(
        self,
        opcode: Opcode,
        text: str,
        function: str = "",
        depth: i64 = 0,
        repeat: i64 = 0,
        transfer: Transfer | None = None,
    ) -> None:
        form = opcode.form
        self.opcode: Final = opcode
        self.form: Final = form
        self.text: Final = text
        self.function: Final = function  # what follows the dot of a math, a sync or a send
        self.depth: Final = depth
        self.repeat: Final = repeat
        self.transfer: Final = transfer
        self.sources: Final[i64] = 2 if function in MATH_BINARY else opcode.sources
        self.spelling: Final = _spelling(opcode.name)
        self.unit: Final[i64] = SHARED_FUNCTIONS.index(function) if form is Form.SEND else -1
        self.only_waits: Final = form is Form.SYNC and function in ("nop", "allrd", "allwr")
        self.is_math_macro: Final = opcode is MADM or function in ("invm", "rsqtm")
        # The assembler encodes `(eo)` on these, written or not.
        self.always_writes_flag: Final = function in ("invm", "rsqtm")
        # If the text leaves out a length, the assembler derives it from the mnemonic. For these,
        # versions of the assembler disagree, so the length counts as unknown.
        self.has_doubtful_address: Final = ".a16" in text or function == "tgm"
        self.has_doubtful_data: Final = transfer is not None and (
            (transfer.vector > 1 and ("u32" in text or "c32" in text))
            or (transfer.shape == "strided" and "t.a" in text)
        )
        self.has_size: Final = opcode is not JMPI and form not in (
            Form.SYNC,
            Form.NOP,
            Form.ILLEGAL,
        )

    def __repr__(self) -> str:
        return self.text

    def __reduce__(self) -> Recipe:
        return Operation, (
            self.opcode,
            self.text,
            self.function,
            self.depth,
            self.repeat,
            self.transfer,
        )


def _spelling(name: str) -> Spelling:
    if name in ("load", "store", "atomic"):
        return Spelling[name.upper()]
    return Spelling.GENERALIZED if name.startswith("sendg") else Spelling.DESCRIPTORS
