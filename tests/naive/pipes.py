"""The table of pipes, their windows, and which annotations can be encoded."""

from iga_deps.isa.operands import Immediate
from naive.positions import is_bank

FLOATS = {"f", "nf", "hf", "bf", "tf32", "bf8", "hf8", "df", "vf", "e2m1"}
TOKEN = "token"


def types_of(*operands):
    return {operand.type.name for operand in operands if operand is not None} - {""}


def is_xe3p(target):
    return "sendg" in target.platform.opcodes


def pipe_of(instruction, target):
    """A letter, `TOKEN` or None. The one pipe of Xe-LP goes by I."""
    mode, form = target.mode.name, instruction.operation.form.name
    if form in ("SYNC", "ILLEGAL"):
        return None
    if form in ("SEND", "DPAS"):
        return TOKEN
    if form == "MATH":
        return "M" if mode.startswith(("Four", "Five")) else TOKEN
    if form in ("BRANCH", "NOP") or mode == "Single":
        return "I"
    dst, sources = instruction.dst.type.name, types_of(*instruction.sources)
    if mode in ("Three", "ThreeDPMath", "Four"):
        if mode == "ThreeDPMath" and "df" in {dst, *sources}:
            return TOKEN
        if {dst, *sources} & {"df", "q", "uq"}:
            return "L"
    by_destination = "L" if dst == "df" else "F" if dst in FLOATS else "I"
    return (mode.startswith("Five") and _five_pipe_exception(instruction, mode)) or by_destination


def _five_pipe_exception(instruction, mode):
    name = instruction.operation.opcode.name
    dst, sources = instruction.dst.type.name, types_of(*instruction.sources)
    if name == "mov" and is_bank(instruction.dst, "s"):
        if isinstance(instruction.sources[0], Immediate):
            return "S"
    if mode == "FiveReduction" and dst == "f" and sources & {"q", "uq"}:
        return "I"
    if mode.startswith("FiveCvtToInt") and name in ("mov", "srnd") and dst != "df":
        return "F" if name == "mov" and sources == {dst} and dst in ("f", "hf", "bf") else "I"
    return None


def is_token(instruction, target):
    return pipe_of(instruction, target) == TOKEN


def rival_pipes(instruction, target):
    """Where some implementation puts an in-order instruction instead."""
    name, disputes = instruction.operation.opcode.name, target.platform.disputed_pipes
    rivals = set()
    if "dword-multiply" in disputes and name in ("mul", "mad"):
        if types_of(*instruction.sources[-2:]) <= {"d", "ud"}:
            rivals.add("L")
    if "scalar-write" in disputes and is_bank(instruction.dst, "s"):
        rivals.add("S")
    narrow = name == "mov" and types_of(*instruction.sources) & {"bf8", "hf8", "tf32"}
    if "narrow-float-to-int" in disputes and (narrow or name == "srnd"):
        if instruction.dst.type.name not in FLOATS:
            rivals.add("F")
    return rivals


def bare_pipe(instruction, target, strict):
    """The pipe of a bare `@N`, or "" (D1). Reading: on a `nop` it names none, as on a `sync`."""
    mode, form = target.mode.name, instruction.operation.form.name
    sources = types_of(*instruction.sources)
    if mode == "Single":
        return "I"
    if strict and not target.platform.bare_distance_works:
        return ""
    if form in ("SYNC", "SEND", "NOP", "ILLEGAL"):
        return ""
    if strict and mode == "ThreeDPMath" and "df" in sources:
        return ""
    if strict and is_xe3p(target) and instruction.operation.opcode.name == "mov":
        return ""
    if form == "BRANCH":
        return "I"
    if "df" in sources or (sources & {"q", "uq"} and mode in ("Three", "ThreeDPMath", "Four")):
        return "L"
    return "F" if sources <= FLOATS else "I"


def windows(target, strict):
    if strict:
        return {"F": 11, "I": 11, "L": 15, "M": 18, "S": 10}
    long = 14 if target.mode.name in ("Three", "ThreeDPMath", "Four") else 12
    return {"F": 10, "I": 10, "L": long, "M": 18, "S": 10}


def encodable(mode, kind, pipe, use, strict):
    """W2. `pipe` is a letter, "" for a bare distance, or None; `use` is a word, or None."""
    wide = mode.startswith(("Four", "Five"))
    if pipe is not None and use is not None:
        return (pipe, use) in _pairs(mode, kind, wide)
    if strict and wide and kind == "send" and (pipe is not None or use in ("src", "dst")):
        return False
    if use == "inc":
        return kind == "send" and mode.startswith(("FiveCvtToInt", "FiveSWSBCntr"))
    if use == "NoAccSBSet":
        return wide
    letters = {"Sing": "", "Thre": "AFIL", "Four": "AFILM", "Five": "AFILMS"}[mode[:4]]
    return pipe is None or pipe in letters


def _pairs(mode, kind, wide):
    if not wide:
        pipe = "A" if kind == "send" and mode != "Single" else ""
        return [(pipe, "dst" if kind == "other" else "set")]
    if kind == "send":
        return [("A", "set"), ("F", "set"), ("I", "set")]
    return [("", "dst"), ("", "src"), ("", "set") if kind == "dpas" else ("A", "dst")]
