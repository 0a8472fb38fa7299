"""Reads a zebin: an ELF file with a section of code for each kernel."""

from collections import defaultdict

from iga_deps.binary.elf import Elf, Section, Symbol, notes, relocations
from iga_deps.binary.program import Code, Device, Program, Relocation, damaged, unpadded
from iga_deps.binary.walk import without_padding
from iga_deps.binary.ze_info import GrfCounts, read_grf_counts

_ZE_INFO = 0xFF000011
_TEXT = ".text"
# Not a kernel: a stub that ends the thread, followed by the functions that are called by address.
_FUNCTION_HOLDER = "Intel_Symbol_Table_Void_Program"
_AFTER_PROLOGUE = "_entry"
_PRODUCT_NOTE, _CORE_NOTE, _TARGET_NOTE, _IP_NOTE = 1, 2, 3, 6


def read_zebin(elf: Elf) -> Program:
    sections = elf.sections()
    infos = [section for section in sections if section.type == _ZE_INFO]
    if len(infos) != 1:
        raise damaged(f"a zebin has one `.ze_info` section, not {len(infos)}")
    counts = read_grf_counts(infos[0].data)
    symbols = _symbols(elf, sections)
    functions: dict[str | int, list[Symbol]] = defaultdict(list)
    for symbol in symbols:
        if symbol.is_function:
            functions[symbol.section].append(symbol)
    patches = _relocations(sections, symbols)
    texts = [section for section in sections if _is_code(section)]
    _check_complete(texts, symbols, counts)
    kernels = []
    for section in texts:
        code = _code(section, functions[section.number], counts, patches[section.number])
        if not _is_only_stub(code, functions[section.number]):
            kernels.append(code)
    return Program(_device(sections), kernels)


def _is_code(section: Section) -> bool:
    return section.name.startswith(f"{_TEXT}.") or (section.name == _TEXT and bool(section.data))


def _symbols(elf: Elf, sections: list[Section]) -> list[Symbol]:
    tables = [section for section in sections if section.type == "SHT_SYMTAB"]
    if len(tables) > 1:
        raise damaged("it has several symbol tables")
    return elf.symbols(tables[0], sections) if tables else []


def _relocations(sections: list[Section], symbols: list[Symbol]) -> dict[int, list[Relocation]]:
    """By the number of the section that they patch."""
    found: dict[int, list[Relocation]] = defaultdict(list)
    for section in sections:
        if section.type not in ("SHT_REL", "SHT_RELA"):
            continue
        if section.info >= len(sections):
            raise damaged(f"`{section.name}` patches a section that is missing")
        if _is_code(sections[section.info]):
            for offset, kind, symbol in relocations(section):
                if symbol >= len(symbols):
                    raise damaged(f"`{section.name}` names a symbol that is missing")
                found[section.info].append(Relocation(offset, kind, symbols[symbol].name))
    return found


def _code(
    section: Section, functions: list[Symbol], counts: GrfCounts, patches: list[Relocation]
) -> Code:
    name = section.name.removeprefix(f"{_TEXT}.")
    own = [symbol for symbol in functions if symbol.name == name and symbol.value == 0]
    # Not every producer writes the symbol that gives the size.
    data = unpadded(section.data, own[0].size, name) if own else without_padding(section.data)
    for symbol in functions:
        if symbol.value + symbol.size > len(data):
            raise damaged(f"the function `{symbol.name}` runs past the end of `{name}`")
    grfs = counts.kernels.get(name)
    if name in (_FUNCTION_HOLDER, _TEXT):
        grfs = max([grfs or 0, *[counts.functions.get(each.name, 0) for each in functions]]) or None
    elif grfs is None:
        raise damaged(f"`.ze_info` does not list the kernel `{name}`")
    return Code(name, data, grfs, [symbol.value for symbol in functions], patches)


def _check_complete(texts: list[Section], symbols: list[Symbol], counts: GrfCounts) -> None:
    """Code that has gone missing must not pass for clean."""
    names = {section.name for section in texts}
    for name in counts.kernels:
        if f"{_TEXT}.{name}" not in names:
            raise damaged(f"the kernel `{name}` has no code")
    numbers = {section.number for section in texts}
    defined = {
        symbol.name for symbol in symbols if symbol.is_function and symbol.section in numbers
    }
    for name in counts.functions:
        if name not in defined:
            raise damaged(f"the function `{name}` has no code")


def _is_only_stub(code: Code, functions: list[Symbol]) -> bool:
    """The compiler also writes the holder for a program with global variables and no functions."""
    names = {symbol.name for symbol in functions}
    return code.name == _FUNCTION_HOLDER and names - {_AFTER_PROLOGUE} == {code.name}


def _device(sections: list[Section]) -> Device:
    words: dict[int, int] = {}
    # By name, since `.note.intelgt.metrics` has the same type and holds no notes.
    for section in sections:
        if section.name == ".note.intelgt.compat":
            for owner, kind, content in notes(section):
                if owner.lower() == "intelgt" and len(content) == 4:
                    words[kind] = int.from_bytes(content, "little")
    ip, target = words.get(_IP_NOTE), words.get(_TARGET_NOTE)
    return Device(
        (ip >> 22, ip >> 14 & 0xFF, ip & 0x3F) if ip else None,
        words.get(_PRODUCT_NOTE) or None,
        words.get(_CORE_NOTE) or None,
        None if target is None else target >> 8 & 0x1F,
    )
