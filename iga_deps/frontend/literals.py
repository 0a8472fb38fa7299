"""The names that a frontend passes as strings, as types that an editor can complete and check."""

from typing import Literal, TypeAlias

# fmt: off
# Mnemonics with free parts, such as `bfn.0xE8` or `load.ugm.d32.a64`, come from `mnemonic()`.
Mnemonic: TypeAlias = Literal[
    "add", "add3", "addc", "and", "asr", "avg", "bfe", "bfi1", "bfi2", "bfrev", "cbit", "cmp",
    "cmpn", "csel", "dp4a", "fbh", "fbl", "frc", "lzd", "mac", "mach", "macl", "mad", "madm", "mov",
    "movi", "mul", "mullh", "not", "or", "rndd", "rnde", "rndu", "rndz", "rol", "ror", "sel", "shl",
    "shr", "srnd", "subb", "xor",
    "math.cos", "math.exp", "math.idiv", "math.inv", "math.invm", "math.iqot", "math.irem",
    "math.log", "math.rsqt", "math.rsqtm", "math.sigm", "math.sin", "math.sqt", "math.tanh",
    "dpas.8x1", "dpas.8x2", "dpas.8x3", "dpas.8x4", "dpas.8x5", "dpas.8x6", "dpas.8x7", "dpas.8x8",
    "dpasw.8x8", "bdpas.8x8",
    "send.dc0", "send.dc1", "send.gtwy", "send.slm", "send.smpl", "send.tgm", "send.ts", "send.ugm",
    "sendg.gtwy", "sendg.slm", "sendg.smpl", "sendg.tgm", "sendg.ugm", "sendgx.slm", "sendgx.ugm",
    "brc", "brd", "break", "call", "calla", "cont", "else", "endif", "goto", "halt", "if", "jmpi",
    "join", "ret", "while",
    "sync.allrd", "sync.allwr", "sync.bar", "sync.fence", "sync.flush", "sync.host", "sync.nop",
    "illegal", "nop", ".inline_inst",
]
# The empty name stands for no type, or for the type of the buffer.
TypeName: TypeAlias = Literal[
    "", "ub", "b", "uw", "w", "ud", "d", "uq", "q", "hf", "bf", "f", "df", "tf32", "bf8", "hf8",
    "e2m1", "u4", "s4", "u2", "s2", "nf", "v", "uv", "vf",
    "u8", "s8", "u16", "s16", "u32", "s32", "u64", "s64", "f16", "bf16", "f32", "f64",
]
BankName: TypeAlias = Literal[
    "r", "null", "a", "s", "f", "acc", "mme", "cr", "sr", "ce", "fc", "sp", "ip", "tm", "dbg", "n",
    "tdr", "msg",
]
Comparison: TypeAlias = Literal["eq", "ne", "gt", "ge", "lt", "le", "ov", "un", "eo"]
PredicateGroup: TypeAlias = Literal[
    "", "any", "all", "anyv", "allv", "any2h", "any4h", "any8h", "any16h", "any32h",
    "all2h", "all4h", "all8h", "all16h", "all32h",
]
# fmt: on
