"""Containers and raw code: what they load as, and what damage to them does."""

import io
import random
import re
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
from elftools.elf.elffile import ELFFile

import iga_deps
from iga_deps import IgaDepsError
from iga_deps.api.loading import kernels_in
from iga_deps.binary import disassembler
from iga_deps.binary.containers import Container
from iga_deps.binary.fields import FieldArrays
from iga_deps.binary.library import assemble
from iga_deps.binary.walk import COMPACTED_NOP
from iga_deps.hardware.catalog import builtin_texts
from iga_deps.hardware.settings import Layer, Request
from iga_deps.kernel.offsets import UNSEEN
from zebins import FILES, compressed, needs_library

pytestmark = needs_library

STACK = FILES["xehpc-stack.zebin"]
HOLDER = "Intel_Symbol_Table_Void_Program"
DG2_OR_MTL, XEHPC = 0xC07, 0xC08
# Byte offsets in an ELF section header.
NAME, TYPE, OFFSET, SIZE, LINK, INFO = 0, 4, 24, 32, 40, 44


def load(data, path="k.bin", configured=None, **options):
    below = [Layer("the configuration", {"platform": configured})]
    return kernels_in(bytes(data), path, Request([Layer("-p", options)], below))


def refusal(data, path="k.bin", **options):
    with pytest.raises(IgaDepsError) as caught:
        load(data, path, **options)
    assert caught.value.path.startswith(path)
    assert caught.value.line is None
    return caught.value.message


def codes_of(data):
    container = Container(data)
    return container.codes(container.members[0])


def errors(kernel):
    return [each for each in iga_deps.lint(kernel) if each.severity == "error"]


def code_of(text, platform):
    return assemble(text.encode(), iga_deps.parse("", platform).target)


def patched(data, offset, value, layout="<I"):
    copy = bytearray(data)
    struct.pack_into(layout, copy, offset, value)
    return bytes(copy)


def section(data, name):
    return ELFFile(io.BytesIO(data)).get_section_by_name(name)


def header_at(data, name):
    elf = ELFFile(io.BytesIO(data))
    return elf["e_shoff"] + 64 * elf.get_section_index(name)


def with_header(data, name, field, value):
    start = header_at(data, name) + field
    return patched(data, start, value, "<Q" if field in (OFFSET, SIZE) else "<I")


def with_content(data, name, content):
    start = header_at(data, name)
    moved = patched(data, start + OFFSET, len(data), "<Q")
    return patched(moved, start + SIZE, len(content), "<Q") + content


def with_symbol(data, name, field, value, layout="<Q"):
    table = section(data, ".symtab")
    number = [symbol.name for symbol in table.iter_symbols()].index(name)
    return patched(data, table["sh_offset"] + 24 * number + field, value, layout)


def with_notes(data, words):
    notes = [struct.pack("<3I8sI", 8, 4, kind, b"IntelGT", word) for kind, word in words.items()]
    return with_content(data, ".note.intelgt.compat", b"".join(notes))


def program(*codes, family=XEHPC, revision=7, items=b""):
    """A `CTNI` program with the kernels k0, k1 and so on."""
    patch_list = struct.pack("<2I80xI48x", 23, 140, 128) + items
    data = struct.pack("<4s6I", b"CTNI", 1081, family, 8, len(codes), revision, 0)
    for number, code in enumerate(codes):
        data += struct.pack("<12x7I", 4, len(patch_list), len(code) + 128, 0, 0, 0, len(code))
        data += b"k%d\0\0" % number + code + bytes(128) + patch_list
    return data


def archive(*members):
    parts = [b"%-48s%-10d`\n" % (n.encode(), len(d)) + d + b"\n" * (len(d) % 2) for n, d in members]
    return b"!<arch>\n" + b"".join(parts)


@pytest.mark.parametrize(
    ("name", "platform", "grfs", "tokens", "counts"),
    [
        ("xelp.zebin", "xelp", 128, 16, [65, 128]),
        ("early.elf", "xehpc-early", 128, 16, [60, 93]),
        ("early.zebin", "xehpc-early", 128, 16, [60, 93]),
        ("xehpc-256.elf", "xehpc", 256, 32, [53, 86]),
        ("xehpc-256.zebin", "xehpc", 256, 32, [53, 86]),
    ],
)
def test_a_container_states_platform_and_counts(tmp_path, name, platform, grfs, tokens, counts):
    (tmp_path / "no-suffix").write_bytes(FILES[name])
    kernels = iga_deps.load(tmp_path / "no-suffix")
    assert [(k.name, len(k)) for k in kernels] == [("leaf", counts[0]), ("nested", counts[1])]
    for kernel in kernels:
        target = kernel.target
        assert (target.name, target.grfs, target.tokens) == (platform, grfs, tokens)
        assert kernel.origins == {"platform": "the container", "grf": "the container"}
        assert kernel.line(0) is None
        assert errors(kernel) == []


def test_every_format_gives_the_same_instructions():
    bare = section(FILES["xehpg.elf"], "Intel(R) OpenCL Device Binary").data()
    raw = section(FILES["xehpg.zebin"], ".text.nested").data()
    kernels = [load(data)[1] for data in (FILES["xehpg.elf"], FILES["xehpg.zebin"], bare)]
    kernels += load(raw, "nested.krn12p71") + load(raw, "nested.dat", platform="dg2")
    assert len({(k.name, k.target.name, repr(k.instructions)) for k in kernels}) == 1
    assert kernels[0].offsets()[:-1] == FieldArrays(raw, "xehpg").offsets.tolist()


def test_functions_called_by_address_are_checked():
    kernels = {kernel.name: kernel for kernel in load(STACK)}
    assert list(kernels) == ["leaf", "nested", "recursive", HOLDER]
    assert {jump.jip for jump in kernels["leaf"].jumps} == {UNSEEN}
    assert "R_SYM_ADDR_32: fetch" in [anchor.name for anchor in kernels["leaf"].anchors]
    holder = kernels[HOLDER]
    assert errors(holder) == []
    data = bytearray(STACK)
    start = section(STACK, f".text.{HOLDER}")["sh_offset"]
    fields = FieldArrays(memoryview(data)[start : start + holder.offsets()[-1]], "xehpc")
    put = section(STACK, ".symtab").get_symbol_by_name("put")[0]["st_value"]
    fields.write(fields.read() * (fields.offsets < put))
    found = errors(load(data)[-1])
    assert found
    assert all(each.pc > put for each in found)


@pytest.mark.parametrize("branch", ["calla (1) r2.0", "call (1) r2.0", "(W) jmpi"])
@pytest.mark.parametrize("placeholder", [0, 0x7000, -64])
def test_a_relocated_target_is_unseen(branch, placeholder):
    code = patched(code_of(f"nop\n{branch} L {{@1}}\nL:\nnop", "xehpc"), 28, placeholder, "<i")
    table = struct.pack("<5I256s", 54, 276, 1, 2, 28, b"f iga-deps: keep")
    (kernel,) = load(program(code, items=table))
    assert [(jump.index, jump.jip) for jump in kernel.jumps] == [(1, UNSEEN)]
    assert not kernel.instructions[1].is_kept()


def test_branches_reach_across_the_pieces_of_a_disassembly(monkeypatch):
    text = "L:\nnop\nnop\ncalla (1) r2.0 F\n(W) jmpi L\nnop\nF:\ncalla (1) r4.0 L\nret (1) r2.0"
    monkeypatch.setattr(disassembler, "_INSTRUCTIONS_AT_ONCE", 2)
    code = code_of(text, "xehpc")
    (kernel,) = load(code, platform="xehpc")
    assert [jump.jip for jump in kernel.jumps] == [5, 0, 0, UNSEEN]
    assert refusal(patched(code, 80, 0x7F, "B"), platform="xehpc").startswith("k, offset 0x50: ")


@pytest.mark.parametrize(
    ("words", "platform"),
    [
        ({1: 1272}, "mtl"),
        ({1: 1270, 6: 12 << 22 | 71 << 14 | 4}, "mtl"),
        ({1: 9999, 2: DG2_OR_MTL}, "xehpg"),
    ],
)
def test_the_most_exact_note_names_the_platform(words, platform):
    assert load(with_notes(FILES["xehpg.zebin"], words))[0].target.name == platform


@pytest.mark.parametrize("words", [{}, {2: XEHPC}])
def test_the_user_settles_a_platform_in_doubt(words):
    data = with_notes(STACK, words)
    assert load(data, platform="pvc")[0].target.name == "xehpc"
    assert load(data, configured="pvc-sdv")[0].target.name == "xehpc-early"
    if words:  # as oneDNN writes it
        assert load(data)[0].target.name == "xehpc"
    else:
        assert "does not name its platform" in refusal(data)


def test_options_outrank_a_container_but_may_not_contradict_it():
    assert load(STACK, grf=256)[0].target.grfs == 256
    assert load(STACK, configured="xelp")[0].target.name == "xehpc"
    assert "-p says xelp, but the container says xehpc" in refusal(STACK, platform="xelp")
    assert "but the container says xehpg" in refusal(FILES["xehpg.zebin"], platform="mtl")
    assert "without :df says xehpg" in refusal(FILES["xehpg.elf"], platform="xehp")


def test_a_new_gpu_needs_only_a_platform_file(tmp_path):
    data = with_notes(STACK, {1: 4242})
    assert "unknown GPU (product family 4242)" in refusal(data, platform="xehpc")
    text = builtin_texts()["xehpc"].replace("[1271]", "[4242]").replace('"xehpc"', '"next"')
    (tmp_path / "next.toml").write_text(text)
    assert load(data, platform=str(tmp_path / "next.toml"))[0].target.name == "next"


class TestSharedCoreFamily:
    PLAIN = "mov (8) r2:f r3:f"
    DOUBLE = "mov (8) r2:f r3:f\nmov (8) r4:df r2:f {@1,$3.dst}\nmov (8) r8:f r4:df {$5}"

    def platforms(self, *texts, **options):
        data = program(*[code_of(text, "mtl") for text in texts], family=DG2_OR_MTL)
        return [kernel.target.name for kernel in load(data, **options)]

    def test_df_in_any_kernel_means_mtl(self):
        assert self.platforms(self.PLAIN) == ["xehpg"]
        assert self.platforms(self.PLAIN, self.DOUBLE) == ["mtl", "mtl"]
        assert self.platforms(self.DOUBLE, platform="12p71") == ["mtl"]

    def test_the_user_settles_it(self):
        assert self.platforms(self.PLAIN, platform="mtl") == ["mtl"]
        assert self.platforms(self.PLAIN, configured="mtl") == ["mtl"]
        assert self.platforms(self.DOUBLE, platform="dg2") == ["xehpg"]

    def test_so_does_the_name_of_an_archive_member(self):
        member = program(code_of(self.PLAIN, "mtl"), family=DG2_OR_MTL)
        kernels = load(archive(("64.12.55.8/", member), ("64.12.70.4/", member)))
        assert [kernel.target.name for kernel in kernels] == ["xehpg", "mtl"]

    @pytest.mark.parametrize(("value", "meant"), [(0x93, "@1,$3"), (0x83, "$3"), (0x23, "$3.dst")])
    def test_a_pair_on_df_sets_its_token(self, value, meant):
        code = patched(code_of("mov (8) r4:df r2:f", "mtl"), 1, value, "B")
        (kernel,) = load(code, platform="mtl")
        (instruction,) = kernel.instructions
        assert str(kernel.target.meaning(instruction, instruction.swsb)) == meant

    def test_a_missing_wait_for_df_is_found(self):
        (kernel,) = load(program(code_of(self.DOUBLE, "mtl"), family=DG2_OR_MTL))
        assert [(each.rule, each.pc) for each in errors(kernel)] == [("read-after-write", 32)]


def test_an_archive_gives_every_member_or_those_asked_for():
    kernels = load(FILES["fat.ar"], "fat.ar")
    assert [(k.path, k.target.name) for k in kernels[::2]] == [
        ("fat.ar(64.12.0.0)", "xelp"),
        ("fat.ar(64.12.60.7)", "xehpc"),
    ]
    assert [k.target.name for k in load(FILES["fat.ar"], platform="pvc")] == ["xehpc"] * 2
    assert "no member is for xehp;" in refusal(FILES["fat.ar"], platform="xehp")


def test_an_archive_with_long_names_and_other_members():
    data = archive(
        ("/", bytes(5)),
        ("//", b"a-name-of-over-16-bytes/\n"),
        ("64.9.0.9/", FILES["gen9.elf"]),
        ("/0", STACK),
        ("generic_ir/", b"SPIR-V"),
    )
    assert "choose another member" in refusal(data)
    assert {k.path for k in load(data, platform="xehpc")} == {"k.bin(a-name-of-over-16-bytes)"}


@pytest.mark.parametrize("name", ["xehpc-256.zebin", "xehpc-256.elf"])
def test_one_damaged_field_is_reported_at_its_offset(name):
    kernel = load(FILES[name])[1]
    start = FILES[name].index(codes_of(FILES[name])[1].data)
    index = next(i for i, each in enumerate(kernel.instructions) if str(each.swsb) == "I@1")
    offset = kernel.offsets()[index]
    (finding, *_) = errors(load(patched(FILES[name], start + offset + 1, 0, "B"))[1])
    assert (finding.pc, finding.line) == (offset, None)
    reserved = errors(load(patched(FILES[name], start + offset + 1, 0x70, "B"))[1])
    assert {(each.rule, each.pc) for each in reserved} >= {
        ("illegal-annotation", offset),
        (finding.rule, offset),
    }


def test_what_the_parser_refuses_is_placed_by_offset():
    code = code_of("nop\nmov (8) r200:f r2:f", "xehpc")
    assert re.match(r"k, offset 0x10: `mov .*r200.*--grf", refusal(code, platform="xehpc", grf=128))
    stray = patched(code_of("nop\nL:\n(W) jmpi L", "xehpc"), 28, 4000)
    assert re.match(r"k0, offset 0x10: .*no instruction starts", refusal(program(stray)))


def test_raw_code():
    code = code_of("nop\nillegal\nmov (8) r2:f r3:f", "xelp")
    assert [len(k) for k in load(code + bytes(136), platform="xelp")] == [3]
    assert [len(k) for k in load(b"", platform="xelp")] == [0]
    assert "pass -p" in refusal(code)
    assert "offset 0x20: the code ends inside" in refusal(code[:-8], platform="xelp")
    assert "nothing but zeros" in refusal(bytes(64), platform="xelp")
    assert "offset 0x0" in refusal(b"This is not a kernel, but prose." * 9, platform="xelp")
    assert "offset 0x0" in refusal(struct.pack("<Q", 1 << 29 | 0x100), platform="xelp")
    assert "does not begin like" in refusal(code, "k.zebin", platform="xelp")


@pytest.mark.parametrize(
    ("platform", "text", "grfs"),
    [
        ("xehpc", "mov (16) r127:f r2:f", 128),
        ("xehpc", "mov (32) r127:f r2:f", 256),
        ("xe3", "mov (16) r31:f r2:f", 32),
        ("xe3", "mov (16) r2:f r130:f", 160),
    ],
)
def test_raw_code_gets_the_smallest_register_count_that_holds_it(platform, text, grfs):
    assert load(code_of(text, platform), platform=platform)[0].target.grfs == grfs


def test_the_extensions_of_xe3p():
    assert load(code_of("nop", "xe3p"), "k.krn3pxpc")[0].target.name == "xe3p"
    assert load(b"nop", "k.asm3pxpc")[0].target.name == "xe3p"


@pytest.mark.parametrize("zeros", [0, 16])
def test_the_compacted_nop_of_mesa(zeros):
    code = code_of("sync.nop null {Compacted}", "xe2") + COMPACTED_NOP
    assert len(load(code + bytes(zeros), platform="xe2")[0]) == 1
    assert load(code * 2, platform="xe2")[0].offsets() == [0, 8, 16, 24]


def test_functions_behind_a_kernel_and_a_holder_that_states_too_few_registers():
    data = FILES["xe3-stack.zebin"]
    kernels = {kernel.name: kernel for kernel in load(data)}
    (gather,) = section(data, ".symtab").get_symbol_by_name("gather")
    assert kernels["nested"].offsets()[-1] == gather["st_value"] + gather["st_size"]
    assert kernels[HOLDER].target.grfs == 128
    assert not any(map(errors, kernels.values()))


def test_a_32_bit_zebin():
    assert ELFFile(io.BytesIO(FILES["xelp-32.zebin"])).elfclass == 32
    assert [(k.name, errors(k)) for k in load(FILES["xelp-32.zebin"])] == [
        ("leaf", []),
        ("nested", []),
    ]


def test_the_limit_on_instructions():
    code = code_of("sync.nop null {Compacted}", "xelp") * 2_000_001
    assert "at most 2,000,000 instructions" in refusal(code, platform="xelp")


def test_a_zebin_without_symbols_is_cut_at_its_padding():
    data = with_header(FILES["xelp.zebin"], ".symtab", TYPE, 1)
    assert [len(kernel) for kernel in load(data)] == [65, 128]


def ze_info(text):
    return with_content(STACK, ".ze_info", text)


def test_ze_info_in_another_layout():
    text = b"""---\r
kernels:  # with the dash at the margin\r
-   execution_env:\r
      grf_count: '256'\r
    arguments:\r
      - name: other\r
    name: "leaf"\r
- name: nested\r
...\r
"""
    assert [kernel.target.grfs for kernel in load(ze_info(text))] == [256, 128, 128, 128]


def long_names():
    names = section(STACK, ".strtab").data()
    data = with_content(STACK, ".symtab", struct.pack("<I20x", len(names)) * 1000)
    return with_content(data, ".strtab", names + b"x" * 20_000 + b"\0")


LEAF = section(STACK, ".text.leaf")["sh_offset"]
RELOCATION = section(STACK, ".rel.text.leaf")["sh_offset"]
NOP = struct.pack("<16B", 0x60, *[0] * 15)
DAMAGE = {
    "an x86 file": (patched(STACK, 18, 62, "<H"), "not a compiled program for an Intel GPU"),
    "a big-endian file": (patched(STACK, 5, 2, "B"), "not a compiled program"),
    "an older GPU": (FILES["gen9.elf"], "unknown GPU (core family 0xc)"),
    "section table offset": (patched(STACK, 40, 2**64 - 1, "<Q"), "the section table needs"),
    "section header size": (patched(STACK, 58, 0, "<H"), "a section header has 64 bytes"),
    "section count": (patched(STACK, 60, 0xFFFF, "<H"), "the section table needs"),
    "no sections": (patched(STACK, 60, 0, "<H"), "section names is missing"),
    "huge section": (with_header(STACK, ".text.leaf", SIZE, 2**63), "section 1 needs"),
    "shared code": (with_header(STACK, ".text.nested", OFFSET, LEAF), "`.text.leaf` overlaps"),
    "short section": (with_header(STACK, ".text.leaf", SIZE, 64), "behind the code"),
    "moved section": (with_header(STACK, ".text.leaf", OFFSET, 2**40), "section 1 needs"),
    "section name": (with_header(STACK, ".text.leaf", NAME, 2**31), "outside its string table"),
    "lost kernel": (STACK.replace(b".text.leaf", b".test.leaf"), "`leaf` has no code"),
    "long names": (long_names(), "far longer than the file"),
    "long function": (with_symbol(STACK, "put", 16, 4000), "`put` runs past the end"),
    "misplaced function": (with_symbol(STACK, "put", 8, 4), "inside an instruction"),
    "wiped code": (STACK[:LEAF] + bytes(32) + STACK[LEAF + 32 :], "leaf, offset 0x0: the opcode"),
    "unknown opcode": (patched(STACK, LEAF + 16, 0x7F, "B"), "leaf, offset 0x10: libiga64"),
    "relocation offset": (patched(STACK, RELOCATION, 2**31), "lies outside the code"),
    "relocation symbol": (patched(STACK, RELOCATION + 12, 99), "symbol that is missing"),
    "relocated section": (with_header(STACK, ".rel.text.leaf", INFO, 99), "section that is"),
    "note size": (with_content(STACK, ".note.intelgt.compat", b"\xff" * 12), "a note in"),
    "no name in ze_info": (ze_info(b"kernels:\n- a:\n    name: k"), "lacks its name"),
    "no number in ze_info": (ze_info(b"kernels:\n- name: k\n    grf_count: x"), "not a number"),
    "no list in ze_info": (ze_info(b"kernels: 3"), "not a list"),
    "too many GRFs": (STACK.replace(b" 128\n", b" 999\n"), "leaf: xehpc has no mode with 999"),
    "no device binary": (FILES["xehpg.elf"].replace(b"CTNI", b"CTNX"), "begin with `CTNI`"),
    "no kernels": (program(), "holds no kernels"),
    "no core family": (program(NOP, family=0), "core family is 0"),
    "empty kernel": (program(b""), "`k0` has no instructions"),
    "too many kernels": (patched(program(NOP), 16, 2**32 - 1), "header of kernel 2"),
    "too few kernels": (patched(program(NOP, NOP), 16, 1), "follows the 1 kernels"),
    "huge code": (patched(program(NOP), 48, 2**32 - 1), "the code of `k0` needs"),
    "empty token": (program(NOP, items=bytes(8)), "shorter than its own header"),
    "relocation count": (program(NOP, items=struct.pack("<3I", 54, 12, 9)), "the 9 entries"),
    "empty archive": (archive(), "holds no kernels"),
    "archive of text": (archive(("a.txt/", b"text")), "member `a.txt`: this is neither"),
    "archive in an archive": (archive(("a/", FILES["fat.ar"])), "member `a`: this is neither"),
    "archive cut after a filler": (archive(("a/", STACK), ("pad_1/", b"")), "is missing"),
    "negative member size": (archive(("a/", b"")).replace(b"0  ", b"-60"), "no archive member"),
    "member without a name": (archive(("/7", STACK)), "name of a member"),
}


NAMES = section(STACK, ".strtab")["sh_offset"]
HARMLESS = {
    "shared bytes": with_header(STACK, ".note.intelgt.metrics", OFFSET, NAMES),
    "symbols linked to themselves": with_header(STACK, ".symtab", LINK, 5),
    "short symbol": with_symbol(STACK, "leaf", 16, 16),
    "long local symbol": with_symbol(STACK, "leaf", 16, 9000),
    "no ze_info": with_header(STACK, ".ze_info", TYPE, 1),
    "unlisted kernels": ze_info(b"version: 1"),
    "no GRF count": STACK.replace(b"grf_count", b"grf_cou_t"),
    "GRF count between modes": STACK.replace(b" 128\n", b" 127\n"),
    "argument names that are not YAML": ze_info(b"version: 1\nkernels_misc_info: ['"),
}


@pytest.mark.parametrize("kind", HARMLESS)
def test_what_the_runtime_loads_is_read_in_full(kind):
    def summary(data):
        return [(kernel.name, kernel.target.grfs, len(kernel)) for kernel in load(data)]

    assert summary(HARMLESS[kind]) == summary(STACK)


@pytest.mark.parametrize(
    "start", [patched(STACK[:64], 18, 62, "<H"), b"MZ" + bytes(62) + b"PE\0\0"]
)
@pytest.mark.parametrize("pack", [bytes, compressed])
def test_programs_are_found_in_a_host_file(start, pack):
    others = b"\x7fELF" + compressed(b"not a program" * 9) + compressed(STACK)[:4]
    data = start + others + pack(FILES["xelp.zebin"]) + pack(archive(("64.pvc/", STACK))) + others
    kernels = load(data, "libk.so")
    assert [kernel.target.name for kernel in kernels] == ["xelp"] * 2 + ["xehpc"] * 4
    assert kernels[0].path.startswith(f"libk.so(@{len(start + others):#x}")
    assert len(load(data, platform="pvc")) == 4
    assert len(load(archive(("a.o/", start), ("b.o/", data)), "libk.a")) == 6
    assert "truncated or damaged" in refusal(start + STACK[:2000])


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_named(kind):
    data, message = DAMAGE[kind]
    assert message in refusal(data)


@pytest.mark.parametrize("name", ["xehpg.elf", "xelp.zebin", "fat.ar"])
def test_no_truncation_goes_unnoticed(name):
    data = FILES[name]
    # The last bytes of the older ELF file are only alignment.
    for size in [*range(80), *range(80, len(data) - 8, 41)]:
        assert refusal(data[:size], name)


@pytest.mark.parametrize("name", ["xehpg.elf", "xehpc-256.zebin", "fat.ar"])
def test_mutation_gives_kernels_or_a_refusal(name):
    rng = random.Random(name)
    refused = 0
    for _ in range(60):
        data = bytearray(FILES[name])
        for _ in range(rng.randint(1, 6)):
            data[rng.randrange(len(data))] = rng.choice([0, 0xFF, rng.randrange(256)])
        try:
            assert all(kernel.is_binary and len(kernel) for kernel in load(data, name))
        except IgaDepsError as error:
            assert error.line is None
            refused += 1
    assert 0 < refused < 60


def test_threads_get_what_one_thread_gets():
    def instructions(name):
        return [repr(kernel.instructions) for kernel in load(FILES[name])]

    names = ["xelp.zebin", "xehpg.elf", "early.zebin", "fat.ar"] * 4
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(instructions, names)) == [instructions(name) for name in names]


@pytest.mark.corpus
@pytest.mark.parametrize("platform", ["xelp", "xehp", "xehpg", "xehpc"])
def test_every_corpus_container_matches_its_dumps_and_is_clean(corpus, iga64, platform):
    paths = sorted((corpus / "dev/bin" / platform).iterdir())
    assert paths
    for path in paths:
        dumps = (corpus / "dev" / platform).glob(f"{path.stem}-*.asm")
        texts = {dump.stem.partition("-")[2]: dump.read_text() for dump in dumps}
        kernels = {kernel.name: kernel for kernel in iga_deps.load(path)}
        names = {name.removesuffix("_v2") for name in texts}
        has_functions = path.name == "calls_stack.zebin"
        assert set(kernels) == names | ({HOLDER} if has_functions else set())
        for name, kernel in kernels.items():
            if has_functions or path.name == "features.zebin":  # not the code of their dumps
                code = section(path.read_bytes(), f".text.{name}").data()
                lines = iga64.disassemble(platform, code, "-n").splitlines()
                counts = [sum("illegal" not in line for line in lines)]
            else:
                both = texts[name] + texts.get(f"{name}_v2", "")
                counts = [int(count) for count in re.findall(r"//\.instCount (\d+)", both)]
            assert len(kernel) in counts, (path.name, name)
            assert kernel.target.name == platform
            assert errors(kernel) == [], (path.name, name)


@pytest.mark.corpus
def test_every_device_is_known(corpus):
    folder = corpus / "current/bin/devices"
    for row in (folder / "devices.tsv").read_text().splitlines()[1:]:
        name, line, grfs, tokens = row.split("\t")
        (kernel,) = iga_deps.load(folder / name)
        line = "MTL_A0" if name == "mtl-u-a0.zebin" else line  # which a dump does not tell apart
        assert kernel.platform == iga_deps.parse(f"//.platform {line}").platform, name
        assert (kernel.target.grfs, kernel.target.tokens) == (int(grfs), int(tokens)), name
