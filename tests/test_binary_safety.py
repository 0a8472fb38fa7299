"""No file is lost or skipped, and no program broken, without a word."""

import io
import json
import os
import re
import struct
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest
import yaml
from elftools.elf.elffile import ELFFile

import iga_deps
from conftest import ROOT
from iga_deps import IgaDepsError, Program
from iga_deps.api.loading import TEXT_SUFFIXES
from iga_deps.binary.library import assemble
from iga_deps.kernel.edits import reordering
from support import BAD, COMMAND, END, GOOD, load, write
from zebins import FILES, MARK, Zebin, archive, edited, grown, host, needs_library, sections

pytestmark = needs_library

STACK, DEBUG = FILES["xehpc-stack.zebin"], FILES["xehpg-debug.zebin"]
PICK = """
kernel void pick(global int *p, global int *q, int k) {
    int a[16];
    for (int i = 0; i < 16; i++) a[i] = p[i * q[i] + get_global_id(0)];
    for (int j = 0; j < k; j++) a[q[j] & 15] += j;
    p[get_global_id(0)] = a[k & 15];
}"""
DPAS = "(W) dpas.8x8 (16|M0) r40:f null:f r50:hf r60.0:hf"
SIGNAL = "(W) send.gtwy (1|M0) null r30 null:0 0x0 0x02000004"
LOCAL_LOAD = "load.slm.d32.a32 (16|M0) r40:1 [r30:1]"


def raw(text, platform="xehpc", name="k.krn"):
    kernel = iga_deps.parse(text, platform)
    return write(name, assemble(text.encode(), kernel.target))


# Files


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("assign k.asm -o k.zebin", "iga-deps patch PROGRAM TEXT"),
        ("assign k.asm -o new.zebin", "iga-deps patch PROGRAM TEXT"),
        ("assign k.asm -o new.bin", "iga-deps patch PROGRAM TEXT"),
        ("assign k.asm -o program", "iga-deps patch PROGRAM TEXT"),
        ("assign k.asm --binary -o program", "iga-deps patch PROGRAM TEXT"),
        ("strip k.asm -o code", "--binary"),
        ("assign k.asm -o new.krn", "--binary"),
        ("assign k.asm --format json -o lib.so", "this is a host file"),
        ("assign k.asm --binary -o notes", "this is text"),
        ("assign k.zebin -o lib.so", "this is a host file, and the output is a zebin"),
        ("extract k.zebin --kernel leaf -o program", "this is a zebin"),
        ("extract k.zebin --format zebin -o new.asm", "ends in .asm"),
        ("patch k.zebin leaf.asm -o k.asm", "this is text"),
    ],
)
def test_no_output_replaces_another_kind_of_file(cli, command, advice):
    files = {"k.asm": GOOD.encode(), "notes": b"text", "k.zebin": STACK, "program": STACK}
    files |= {"lib.so": host(STACK)[0], "code": raw(GOOD).read_bytes()}
    for name, data in files.items():
        write(name, data)
    write("leaf.asm", iga_deps.extract("k.zebin", "leaf")["leaf"])
    before = sorted(os.listdir())
    status, _, err = cli(*command.split())
    assert status == 2 and advice in err and sorted(os.listdir()) == before
    assert {name: Path(name).read_bytes() for name in files} == files


def test_an_output_replaces_its_own_kind_or_an_empty_file(cli):
    write("k.zebin", STACK), write("empty", b"")
    assert [cli("assign", "k.zebin", "-o", "empty").status for _ in range(2)] == [0, 0]


def test_what_lies_behind_a_program_stays(cli):
    for start in (DEBUG, archive((b"64.dg2", DEBUG))):
        write("two.bin", start + STACK)
        assert "Checked 6 kernels" in cli("lint", "two.bin").out
        assert cli("assign", "two.bin", "-p", "dg2", "--in-place").status == 0
        new = Path("two.bin").read_bytes()
        assert new[len(start) :] == STACK and new[: len(start)] != start
    assert cli("assign", write("k.zebin", DEBUG + b"a signature"), "--in-place").status == 0
    assert Path("k.zebin").read_bytes().endswith(b"a signature")


def test_two_runs_at_once_both_count(tmp_path):
    path = write(tmp_path / "k.zebin", STACK)
    texts = iga_deps.extract(path)
    names = ["leaf", "nested", "recursive"]
    commands = [
        [*COMMAND, "patch", path, write(tmp_path / f"{name}.asm", grown(texts[name])), "--in-place"]
        for name in names
    ]
    processes = [subprocess.Popen(command) for command in commands]
    assert [process.wait(120) for process in processes] == [0, 0, 0]
    assert [name for name, text in iga_deps.extract(path).items() if MARK in text] == names


@pytest.mark.parametrize("command", [["assign", "--in-place"], ["lint", "--fix"]])
def test_a_file_that_is_saved_meanwhile_is_left_alone(cli, monkeypatch, command):
    def read_and_save(path):
        write(path, "// saved by an editor\n")
        return BAD.encode()

    monkeypatch.setattr("iga_deps.cli.settings.read_input", read_and_save)
    status, _, err = cli(*command, write("k.asm", BAD))
    assert status == 2 and "something else has changed it" in err
    assert Path("k.asm").read_text() == "// saved by an editor\n"


@pytest.mark.parametrize("text", [BAD, BAD + "sync.nop null\n" * 9], ids=["longer", "shorter"])
def test_hard_links_stay(cli, text):
    os.link(write("a.asm", text), "b.asm")
    assert "hard links" in cli("assign", "--in-place", "a.asm").err
    assert Path("b.asm").read_text() == iga_deps.assign(iga_deps.parse(text)).text
    assert Path("a.asm").samefile("b.asm") and sorted(os.listdir()) == ["a.asm", "b.asm"]


def test_a_linked_file_is_put_back_if_the_write_fails(cli, monkeypatch):
    failures = iter([None, OSError(28, "No space left on device"), None])

    def fsync(descriptor):
        if failure := next(failures):
            raise failure

    os.link(write("a.asm", BAD), "b.asm")
    monkeypatch.setattr(os, "fsync", fsync)
    assert cli("assign", "--in-place", "a.asm").status == 2 and Path("b.asm").read_text() == BAD


@pytest.mark.parametrize("command", ["assign --in-place", "lint --fix", "assign other.asm -o"])
def test_a_read_only_file_is_not_replaced(cli, command):
    write("other.asm", BAD)
    write("k.asm", BAD).chmod(0o444)
    status, _, err = cli(*command.split(), "k.asm")
    assert (status, "read-only" in err, Path("k.asm").read_text()) == (2, True, BAD)


def test_a_folder_of_dumps_is_checked_or_said_to_be_skipped(cli):
    raw(BAD, name="dump/0a1b2c.bin")
    write("dump/good.asm", GOOD), write("dump/good.dat", "the code of good.asm")
    status, out, _ = cli("lint", "-p", "xehpc", "dump")
    assert status == 1 and "Checked 2 kernels" in out and "Skipped" not in out
    assert "Skipped 1 file that may be raw code, such as dump/0a1b2c.bin" in cli("lint", "dump").out
    assert "Skipped 1 file" in cli("lint", "dump", "--format", "json").err
    assert "Skipped" not in cli("lint", "dump", "--exclude", "*.bin").out
    assert "skipped 1 binary" in cli("assign", "dump", "--out-dir", "out").err


@pytest.mark.parametrize("name", ["libk.so", "libk.so.1.2", "k.dll"])
def test_a_host_library_in_a_folder_is_said_to_be_skipped(cli, name):
    write("build/good.asm", GOOD), write(f"build/{name}", host(STACK)[0])
    assert f"Skipped 1 host library, such as build/{name};" in cli("lint", "build").out
    assert "Skipped" not in cli("lint", "build", f"build/{name}").out
    assert "Skipped" not in cli("lint", "build", "--exclude", name).out


def test_the_hooks_take_every_text_that_a_folder_yields():
    for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text()):
        assert all(re.search(hook["files"], f"k{suffix}") for suffix in TEXT_SUFFIXES)


def test_reports_point_at_a_file_and_name_the_member(cli):
    stripped = Program.load(write("k.zebin", STACK), "leaf")
    bad = stripped.rewritten([iga_deps.strip(stripped.kernels[0]).edits]).data
    write("fat.ar", archive((b"64.pvc", bad)))
    write("old.ar", archive((b"64.skl", FILES["gen9.elf"])))
    log = cli("lint", "fat.ar", "old.ar", "--format", "sarif").out
    assert set(re.findall(r'"uri": "(.*?)"', log)) == {"fat.ar", "old.ar"}
    assert json.loads(log)["runs"][0]["results"][0]["message"]["text"].startswith("64.pvc: ")
    commands = cli("lint", "fat.ar", "old.ar", "--format", "github").out
    assert set(re.findall(r"file=(.*?),", commands)) == {"fat.ar", "old.ar"}
    assert "::64.pvc: leaf, offset" in commands and "::64.skl: " in commands


# What a container holds beside the code


@pytest.mark.parametrize("kind", [0xFF000009, 0xFF000015], ids=["spv", "pisa"])
def test_the_source_goes_only_where_the_meaning_may_change(cli, kind):
    data = bytearray(DEBUG)
    elf = ELFFile(io.BytesIO(DEBUG))
    struct.pack_into("<I", data, elf["e_shoff"] + 64 * elf.get_section_index(".spv") + 4, kind)
    write("k.asm", iga_deps.extract(write("k.zebin", bytes(data)), "leaf")["leaf"])
    for command, is_kept in [
        ("assign k.zebin", True),
        ("strip k.zebin", True),
        ("assign k.zebin --drop-ir", False),
        ("patch k.zebin k.asm", False),
    ]:
        err = cli(*command.split(), "-o", "new.zebin").err
        assert (".spv" in sections(Path("new.zebin").read_bytes())) == is_kept
        assert f"{'kept' if is_kept else 'dropped'} `.spv`" in err and "bindless" in err
    assert cli("strip", "k.zebin", "--in-place").status == 0
    assert "kept `.spv`" in cli("lint", "--fix", "k.zebin").err
    assert sections(Path("k.zebin").read_bytes())[".spv"] == sections(DEBUG)[".spv"]


def test_the_offsets_for_gtpin_go_when_the_code_changes(ocloc):
    path = ocloc.compile(PICK, "pvc", "-options", "-ze-gtpin-grf-info")
    assert ".gtpin_info.pick" in sections(iga_deps.patch(path, iga_deps.extract(path)).data)
    result = Program.load(path).assign()
    assert (
        ".gtpin_info.pick" not in sections(result.data) and "`.gtpin_info.pick`" in result.notes[0]
    )


@pytest.mark.parametrize("options", [{}, {"platform": "mtl"}])
def test_the_first_stepping_of_mtl_keeps_its_workaround(ocloc, tmp_path, options):
    def after_indirect_source(data):
        (kernel,) = iga_deps.load(write(tmp_path / "k.zebin", data))
        rows = kernel.instructions
        return {str(b.swsb) for a, b in pairwise(rows) if "r[a0" in f"{a.sources}"}

    first, later = ocloc.compile(PICK, "mtl-u-a0"), ocloc.compile(PICK, "mtl-u")
    assert after_indirect_source(Program.load(first, **options).assign().data) == {"A@1"}
    assert after_indirect_source(Program.load(later, **options).assign().data) != {"A@1"}
    text = iga_deps.assign(iga_deps.parse(iga_deps.extract(first, **options)["pick"])).text
    assert after_indirect_source(iga_deps.patch(first, text, strict=True, **options).data) == {
        "A@1"
    }


def environment_after(tmp_path, lines, header="", name="leaf"):
    path = write(tmp_path / "k.zebin", STACK)
    text = iga_deps.extract(path, name)[name]
    data = iga_deps.patch(path, grown(text, "_entry", lines) + header).data
    before, after = (
        yaml.safe_load(sections(each)[".ze_info"])["kernels"] for each in (STACK, data)
    )
    assert before[1:] == after[1:]
    return dict(after[0]["execution_env"].items() - before[0]["execution_env"].items())


@pytest.mark.parametrize(
    ("lines", "header", "granted"),
    [
        ("nop", "", {}),
        (DPAS, "", {"has_dpas": True}),
        (f"{SIGNAL}\nsync.bar null", "", {"barrier_count": 1}),
        (f"{SIGNAL}\nsync.bar 0x2\n{DPAS}", "", {"barrier_count": 4, "has_dpas": True}),
        (f"{SIGNAL}\nsync.bar f1.0:uw", "//.barrier_count 5\n", {"barrier_count": 8}),
        (LOCAL_LOAD, "//.slm_size 4096\n", {"slm_size": 4096}),
    ],
)
def test_an_edit_is_granted_what_it_needs(tmp_path, lines, header, granted):
    found = environment_after(tmp_path, lines, header)
    found.pop("offset_to_skip_per_thread_data_load", None)
    assert found == granted


@pytest.mark.parametrize(
    ("lines", "header", "name", "message"),
    [
        (LOCAL_LOAD, "", "leaf", "`//.slm_size BYTES`"),
        (LOCAL_LOAD, "//.slm_size 4k\n", "leaf", "needs a number"),
        (f"{SIGNAL}\nsync.bar f1.0:uw", "", "leaf", "`//.barrier_count N`"),
        (DPAS, "", "Intel_Symbol_Table_Void_Program", "the kernels that call this function"),
    ],
)
def test_or_it_is_refused(tmp_path, lines, header, name, message):
    with pytest.raises(IgaDepsError, match=re.escape(message)):
        environment_after(tmp_path, lines, header, name)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("leaf", r"(?m)^.*EOT.*\n", ""),
        ("leaf", r"(?m)^.*EOT.*\n", r"illegal\n\g<0>"),
        ("leaf", r"(?m)^.*EOT.*\n", r"(W&f0.0) jmpi PAST\n\g<0>PAST:\n"),
        ("leaf", r"(?m)^.*EOT.*\n", r"AGAIN:\n(W) jmpi AGAIN\n"),
        ("leaf", r"(?m)^(\(W\))?(.*EOT.*\n)", r"(W&f0.0)\2"),
        ("nested", r"(?m)^.*EOT.*\n", ""),
        ("nested", r"(?m)^.* ret .*\n", ""),
    ],
    ids=["gone", "illegal", "jumped over", "endless", "predicated", "into a function", "no return"],
)
def test_a_thread_has_to_end_still(tmp_path, name, old, new):
    path = write(tmp_path / "k.zebin", STACK)
    with pytest.raises(IgaDepsError, match=r"the send (that has|with) \{EOT\}"):
        iga_deps.patch(path, edited(iga_deps.extract(path, name)[name], old, new))


@pytest.mark.parametrize(
    ("line", "part"),
    [
        (DPAS.replace("(W)", "(W&f0.0)"), "predicate"),
        ("math.inv (8) (lt)f0.0 r13:f r22:f", "condition"),
        ("and (8) (sat)r13:d r22:d r23:d", "`(sat)`"),
        ("add (8) r13:d ~r22:d r23:d", "`~`"),
    ],
)
def test_what_the_assembler_would_leave_out_is_refused(cli, line, part):
    write("k.asm", grown(iga_deps.extract(write("k.zebin", STACK))["leaf"], "_entry", line))
    number = Path("k.asm").read_text().partition(line[:12])[0].count("\n") + 1
    for command in ("patch k.zebin k.asm -o new.zebin", "assign k.asm --move --binary -o k.krn"):
        status, _, err = cli(*command.split())
        assert (
            status == 2
            and f"k.asm:{number}:1: error: machine code has no room for this {part}" in err
        )


def test_patch_says_what_the_linter_doubts_or_cannot_see(cli):
    text = iga_deps.extract(write("k.zebin", FILES["xehpc-256.zebin"]), "leaf")["leaf"]
    write("k.asm", grown(text, "_entry", "mov (8) r90:f r[a0.0]:f"))
    err = cli("patch", "k.zebin", "k.asm", "-o", "new.zebin").err
    assert "could not see 1 indirect access; `--select default,blind-spot`" in err
    line = Path("k.asm").read_text().partition("r[a0.0]")[0].count("\n") + 1
    err = cli("patch", "k.zebin", "k.asm", "-o", "new.zebin", "--select", "default,blind-spot").err
    assert re.search(rf"k.asm:{line}:1: .*iga-deps: reads.*\[blind-spot\]", err)


def test_lines_and_relocations_follow_instructions_that_change_places(iga64, tmp_path):
    def described(path):
        """Each instruction of `leaf`, with its relocation and the source line that it is under."""
        rows, place = [], {}
        for line in iga_deps.extract(path, "leaf")["leaf"].splitlines()[4:]:
            if match := re.match(r"// (File|Line)(.*)", line):
                place[match[1]] = match[2]
            elif not line.endswith(":"):
                rows.append((line, tuple(place.values())))
        return rows

    path = write(tmp_path / "k.zebin", DEBUG)
    program = Program.load(path, "leaf")
    (kernel,) = program.kernels
    walls = sorted({0, *kernel.boundaries(), len(kernel)})
    order = [n for start, end in pairwise(walls) for n in range(start, end)[::-1]]
    data = program.rewritten([reordering(kernel, order)]).data
    old, new = described(path), described(write(tmp_path / "new.zebin", data))
    assert any("R_SYM" in line for line, _ in old) and len({place for _, place in old}) > 2
    assert [line for line, _ in new] == [old[index][0] for index in order]
    assert all(place == old[n][1] for n, (_, place) in zip(order, new, strict=True) if old[n][1])
    assert Zebin(iga64, "xehpg", data).recorded()["rows"]  # another reader takes the table too


# Offsets that nothing moves along

MESA = f"""\
{load(20)} {{$1}}
(W) sync.nop null {{$1.dst}}
add (16) r21:f r20:f 1.0:f
(W) mov (1) a0.1:ud 0x4A7CC037:ud
{END}"""


def mark_in(path):
    return Path(path).read_bytes().index(struct.pack("<I", 0x4A7CC037)) - 12


def test_mesas_relocations_stay_where_they_are(cli):
    path = raw(MESA, "xe2", "k.krn2")
    assert cli("assign", path, "-o", "new.krn2").status == 0 and mark_in("new.krn2") == 0x30
    err = cli("assign", path, "--move", "-o", "new.krn2").err
    assert mark_in("new.krn2") == 0x20 and "moves `Mesa relocation`" in err
    write("mine.toml", "move = true\n")
    assert cli("assign", path, "--config", "mine.toml", "-o", "new.krn2").err == err
    write("k.asm", edited(cli("extract", path).out, r"(?m)^.* add ", r"nop\n\g<0>"))
    assert "0x4A7CC037 at 0x30" in cli("patch", path, "k.asm", "-o", "new.krn2").err
    tight = raw(f"{load(20)}\n{load(21)}\nadd (16) r9:f r20:f r21:f\nmov (1) r8:ud 0x4A7CC037:ud")
    with pytest.raises(IgaDepsError, match="Mesa relocation"):
        Program.load(tight, platform="xehpc").assign()


def test_a_note_says_when_raw_code_moves(cli):
    path = raw(MESA.replace("0x4A7CC037", "0x1"), "xe2", "k.krn2")
    for options in ([], ["--binary"]):
        assert (
            "from offset 0x10 on has moved" in cli("assign", path, *options, "-o", "new.krn2").err
        )
    assert cli("assign", "new.krn2", "-o", "same.krn2") == (0, "", "")


def test_a_dump_of_mesa_stays_a_multiple_of_16_bytes(cli, iga64):
    path = raw(f"sync.nop null {{Compacted}}\nmov (8) r1:f r2:f {{Compacted}}\n{END}", name="k.bin")
    assert cli("assign", "-p", "xehpc", "--in-place", path).status == 0
    once = path.read_bytes()
    assert len(once) == 48 and "sync.nop" in iga64.disassemble("xehpc", once).splitlines()[-1]
    assert cli("assign", "-p", "xehpc", "--in-place", path) == (0, "", "")
    assert path.read_bytes() == once and cli("lint", "--strict", "-p", "xehpc", path).status == 0


def test_a_note_says_that_mesa_rejects_macros(cli):
    path = raw(f"{DPAS}\n{DPAS.replace('r40', 'r70')}\n{END}", "xe2", "k.krn2")
    assert "for Mesa, pass --macros none" in cli("assign", path, "-o", "new.krn2").err
    assert "Mesa" not in cli("assign", path, "-o", "new.krn2", "--macros", "none").err


def test_the_offsets_of_a_folder_from_ocloc_stay(cli, iga64, ocloc, tmp_path):
    ocloc.run(
        "disasm", "-file", write(tmp_path / "k.bin", STACK), "-device", "pvc", "-dump", "dump"
    )
    folder = ocloc.folder / "dump"
    assert "Checked 4 kernels" in cli("lint", "-p", "pvc", folder).out
    assert cli("assign", "-p", "pvc", "--in-place", folder / ".text.leaf.asm").status == 0
    ocloc.run("asm", "-dump", "dump", "-device", "pvc", "-file", "new.bin")
    old, new = (Zebin(iga64, "xehpc", d) for d in (STACK, (folder / "new.bin").read_bytes()))
    assert old.bytes[".text.leaf"] != new.bytes[".text.leaf"]
    for key in ("relocations", "entries"):
        before, after = ([row for row in z.recorded()[key] if "leaf" in row[0]] for z in (old, new))
        assert before == after != []
    path = folder / ".text.leaf.asm"
    write(
        path, f"{load(20)} {{$1}}\n{load(21)} {{$2}}\nadd (16) r9:f r20:f r21:f\n{path.read_text()}"
    )
    status, _, err = cli("assign", "-p", "pvc", path)
    assert status == 2 and "`iga-deps assign PROGRAM -o NEW`" in err


@pytest.mark.parametrize(
    ("platform", "text"),
    [
        (
            "xehpc",
            "(W) send.dc0 (16|M0) null r0 r20:2 0x0 0x020F2000\n"
            "load.slm.d32x2.a32 (16|M0) r20:2 [r8:1]",
        ),
        ("xe2", "mov (16) r10.0<4>:ub r2:ud {Atomic}\nmov (16) r10.1<4>:ub r3:ud"),
    ],
    ids=["E4", "E7"],
)
def test_a_binary_does_not_grow_with_each_run(cli, platform, text):
    path = raw(f"{text}\n{END}", platform)
    versions = []
    for _ in range(3):
        assert cli("assign", "-p", platform, "--in-place", path).status == 0
        versions.append(path.read_bytes())
    assert len(set(versions)) == 1 and "iga-deps: dummy" in cli("extract", "-p", platform, path).out


@pytest.mark.parametrize(("platform", "value"), [("xelp", 0x09), ("xehpc", 0x70)])
def test_a_reserved_field_is_a_finding_that_can_be_repaired(cli, platform, value):
    code = bytearray(raw("mov (8) r1:d 1:d\nmov (8) r2:d r1:d", platform).read_bytes())
    code[17] = value
    path = write("k.krn", bytes(code))
    status, out, _ = cli("lint", "-p", platform, path)
    assert status == 1 and "[illegal-annotation]" in out
    texts = iga_deps.extract(path, platform=platform)
    assert iga_deps.patch(path, texts, platform=platform).data == code
    for repair in (["assign", "--in-place"], ["lint", "--fix"]):
        cli(*repair, "-p", platform, write(path, bytes(code)))
        assert cli("lint", "-p", platform, path).status == 0


def test_a_section_that_has_left_its_folder_gets_a_warning(cli):
    for name in (".text.k.asm", "k.asm"):
        write(name, "mov (16) r1:f 1.0:f\nmov (16) r2:d r1:d\n")
    assert "outside its folder" in cli("assign", "-p", "xe2", ".text.k.asm").err
    assert cli("assign", "-p", "xe2", "k.asm").err == ""


def test_the_refusal_to_move_a_constant_of_mesa_names_the_driver():
    text = f"""
        {load(20)} {{$0}}
        {load(21)} {{$1}}
        add (16) r9:f r20:f r21:f
        mov (1) r8:ud 0x4A7CC037:ud
        """
    with pytest.raises(IgaDepsError, match="Mesa fills in this constant"):
        iga_deps.assign(iga_deps.parse(text, "xe2"), keep=True)
