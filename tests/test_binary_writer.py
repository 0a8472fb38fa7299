"""`extract`, `patch`, and `assign` and `fix` on containers and raw code."""

import json
import os
import pickle
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import iga_deps
from assembled import Assembled, assert_same_program
from iga_deps import IgaDepsError, Program
from iga_deps.api.patching import UnsafeText
from iga_deps.binary.walk import COMPACTED_NOP
from iga_deps.linter.rules import RULES
from support import BAD, END, GOOD, load, sampled, write
from zebins import (
    FILES,
    INSERTED,
    MARK,
    Zebin,
    archive,
    assert_same_zebin,
    code_sections,
    edited,
    grown,
    members,
    needs_library,
    sections,
)

pytestmark = needs_library

ZEBINS = ["xelp-32", "xelp-pointers", "xehpg-debug", "xehpc-stack", "xe3-stack"]


@pytest.fixture
def saved(tmp_path):
    return lambda name: write(tmp_path / name, FILES[name])


def with_insertions(text, rng):
    """Nothing goes into a chain, a table of jumps, or the `nop`s that lead up to an entry."""
    lines = text.splitlines()
    places = [
        number
        for number in range(5, len(lines))
        if not re.search(r"Atomic|jmpi|nop|//\.| Line|File:|^\w+:", lines[number - 1])
        and not re.search(r"\bret\b", lines[number])
    ]
    for number in sorted(rng.sample(places, min(len(places), 9)), reverse=True):
        lines.insert(number, INSERTED)
    return "\n".join(lines) + "\n"


def complaints(ocloc, data):
    """What Intel's validator and readelf say, less the numbers.

    The validator takes every GRF for 32 bytes, and so finds fault with some of the originals.
    """
    path = write(ocloc.folder / "checked.bin", data)
    said = _run("ocloc", "validate", "-file", path).stdout.partition("Statistics")[0]
    if shutil.which("readelf"):
        said += _run("readelf", "-a", "--debug-dump=info,rawline,abbrev", path).stderr
    return set(re.sub(r"\d+", "", said).splitlines())


def _run(*command):
    return subprocess.run(command, capture_output=True, text=True, errors="replace")


def check_round_trip(path):
    texts = iga_deps.extract(path)
    assert code_sections(iga_deps.patch(path, texts).data) == code_sections(path.read_bytes())
    return texts


def check_rewritten(iga64, ocloc, path, data, folder, ignored=MARK):
    output = write(folder / f"new{path.suffix}", data)
    platforms = {}
    for kernel in iga_deps.load(output):
        assert iga_deps.lint(kernel, strict=True) == [], kernel.name
        platforms[kernel.path.partition("(")[2][:-1]] = kernel.target.name
    olds = [each for each in members(path.read_bytes()) if each[0] != "generic_ir"]
    for (name, old), (new_name, new) in zip(olds, members(data), strict=True):
        assert name == new_name
        assert_same_zebin(*(Zebin(iga64, platforms[name], each, ignored) for each in (old, new)))
        assert complaints(ocloc, new) <= complaints(ocloc, old)


def check_everything(iga64, ocloc, path, folder):
    texts = check_round_trip(path)
    check_rewritten(iga64, ocloc, path, Program.load(path).assign().data, folder)
    rng = random.Random(path.name)
    edited = [iga_deps.parse(with_insertions(text, rng)) for text in texts.values()]
    patched = iga_deps.patch(path, [iga_deps.assign(kernel).text for kernel in edited])
    check_rewritten(iga64, ocloc, path, patched.data, folder)


@pytest.mark.parametrize("name", ZEBINS)
def test_every_offset_follows_its_instruction(iga64, ocloc, saved, tmp_path, name):
    check_everything(iga64, ocloc, saved(f"{name}.zebin"), tmp_path)


def containers(corpus, name):
    paths = [path for kind in ("zebin", "ar") for path in (corpus / name).glob(f"bin/*/*.{kind}")]
    return sampled(sorted(paths), 1 if name == "field" else 4)


@pytest.mark.corpus
@pytest.mark.parametrize("name", ["dev", "current", "field"])
def test_the_containers_of_the_corpora(iga64, ocloc, corpus, tmp_path, name):
    # Calls that share one read of `ip`, and a line table whose symbol has no name.
    odd = ["bin/xe3p/cri_clblast_sdot_g.zebin"]
    folder = corpus / name
    for path in containers(corpus, name) + [folder / e for e in odd if (folder / e).exists()]:
        check_everything(iga64, ocloc, path, tmp_path)


@pytest.mark.corpus
def test_the_dumps_of_a_program_give_its_code_with_the_bits_that_they_hide(corpus):
    folder = corpus / "current"
    paths = sampled(sorted(folder.glob("bin/[xm]*/*.zebin")), 6)
    for path in [folder / "bin/xehpg/clblast_sdot_g.zebin", *paths]:
        dumps = (folder / path.parent.name).glob(f"{path.stem}-*.asm")
        patched = iga_deps.patch(path, {str(dump): dump.read_bytes() for dump in dumps})
        assert code_sections(patched.data) == code_sections(path.read_bytes()), path


def test_extracted_text_names_all_that_the_container_records(saved):
    texts = iga_deps.extract(saved("xe3-stack.zebin"))
    assert texts["nested"].startswith(
        "//.kernel nested\n//.platform XE3\n//.thread_config numGRF=128, numSWSB=32\n//.movable\n"
    )
    labels = set(iga_deps.parse(texts["nested"]).labels)
    assert labels > {"nested", "cross_thread_prolog", "_entry", "gather"}
    assert "// R_SYM_ADDR_32_HI: fetch" in texts["nested"]
    assert not re.search(r"(?m)^[^/]*\b(goto|join|jmpi|call) .* -?\d+\b", texts["nested"])


def test_the_line_table_stands_in_the_text(saved):
    text = iga_deps.extract(saved("xehpg-debug.zebin"), "leaf")["leaf"]
    assert re.search(r"\n// File: \S*calls.cl\n// Line \d+:\n", text)


@pytest.mark.parametrize("count", [1, 2])
def test_an_entry_is_padded_and_a_dummy_dpas_stays_aligned(iga64, ocloc, saved, tmp_path, count):
    path = saved("xehpg-gemm.zebin")
    name, text = next(each for each in iga_deps.extract(path).items() if "dpas" in each[1])
    more = "sync.nop null {Compacted}\n" + f"{INSERTED}\n" * count
    text = edited(text, rf"(?m)^({name}|_entry):\n", rf"\g<0>{more}", count=0)
    data = iga_deps.patch(path, text).data
    assert_same_zebin(*(Zebin(iga64, "xehpg", each, MARK) for each in (path.read_bytes(), data)))
    (kernel,) = Program.load(write(tmp_path / "new.zebin", data), name).kernels
    assert iga_deps.lint(kernel, strict=True, select="broken-macro") == []


def test_a_copy_of_a_relocated_instruction_is_relocated_too(saved, tmp_path):
    path = saved("xehpc-stack.zebin")
    text = edited(iga_deps.extract(path)["leaf"], r".*R_SYM_ADDR_32: fetch.*\n", r"\g<0>\g<0>")
    data = iga_deps.patch(path, iga_deps.assign(iga_deps.parse(text)).text).data
    again = iga_deps.extract(write(tmp_path / "new.zebin", data))["leaf"]
    assert len(re.findall(r"mov .* 0x6E10CA2E:ud.*R_SYM_ADDR_32: fetch", again)) == 2


def test_bits_that_no_text_shows_survive(iga64, tmp_path):
    text = f"L:\nmov (8) r2:f 1.0:f\nadd (8) r3:f r2:f r2:f\n(W&f0.0) jmpi L\n{END}"
    code = bytearray(iga64.assemble("xehpc", text))
    code[8] = 0x5A  # beside a 32-bit constant
    path = write(tmp_path / "k.krn12p72", bytes(code))
    assigned = Program.load(path).assign().data
    patched = iga_deps.patch(path, grown(iga_deps.extract(path)["k"], "L0")).data
    assert code[4:16] != iga64.assemble("xehpc", text)[4:16]
    assert code[4:16] in assigned and code[4:16] in patched


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (r"// R_SYM_ADDR_32: fetch", "", "the relocation `R_SYM_ADDR_32: fetch` is gone"),
        (r"R_SYM_ADDR_32: fetch", "R_SYM_ADDR_32: other", "has no relocation"),
        (r"0x6E10CA2E:ud", "0x1:uw", "keep its opcode"),
        (r"cross_thread_prolog:\n", "", "put the label `cross_thread_prolog:` back"),
        (r"gather:\n", "", "put the label `gather:` back"),
        (r"XE3", "XE2", "this text is for XE2, but"),
        (r"(?<=kernel )nested", "nestet", "did you mean `nested`?"),
        (r"//.kernel nested\n", "", "begin the text with `//.kernel NAME`"),
        (r"(?<=_entry:\n)", "mov (16) r128:f r1:f\n", "gives `nested` 128 registers; use a lower"),
    ],
)
def test_text_that_does_not_fit_is_refused_at_its_line(saved, old, new, message):
    path = saved("xe3-stack.zebin")
    text = iga_deps.extract(path, "nested")["nested"]
    with pytest.raises(IgaDepsError, match=re.escape(message)) as caught:
        iga_deps.patch(path, {"k.asm": edited(text, old, new)})
    line = text.count("\n", 0, re.search(old, text).start()) + 1
    assert caught.value.path == "k.asm" and caught.value.line in (line, line + 1)


def test_more_tokens_than_the_container_gives_and_labels_out_of_order(saved):
    path = saved("xehpc-stack.zebin")
    text = iga_deps.extract(path)["leaf"]
    for wait in ("sync.nop null {$16.dst}", "sync.allrd ($1,$20)"):
        with pytest.raises(IgaDepsError, match=r"\$0 to \$15; run `iga-deps assign --tokens 16`"):
            iga_deps.patch(path, text + wait)
    moved = text.replace("_entry:\n", "").replace("leaf:\n", "leaf:\nnop\n_entry:\n")
    with pytest.raises(IgaDepsError, match="`_entry` has to stay behind `cross_thread_prolog`"):
        iga_deps.patch(path, moved)
    with pytest.raises(IgaDepsError, match="replaces this kernel too"):
        iga_deps.patch(path, [text, text])


def test_a_hazard_is_not_patched_in(cli, saved):
    path = saved("xehpc-stack.zebin")
    text = edited(iga_deps.extract(path)["leaf"], r"\{I@1\}", "", count=0)
    with pytest.raises(UnsafeText) as caught:
        iga_deps.patch(path, text)
    assert "read-after-write" in {each.rule for each in caught.value.diagnostics}
    status, _, err = cli("patch", path, write("k.asm", text), "-o", "new.zebin")
    assert (status, "k.asm:" in err, Path("new.zebin").exists()) == (1, True, False)


def test_what_would_mislead_goes_with_a_note(cli, saved):
    path = saved("xehpg-debug.zebin")
    assert cli("extract", path, "--out-dir", "all").status == 0
    status, _, err = cli("patch", path, "all", "-o", "same.zebin")
    assert (status, ".debug" in err) == (0, False)
    same = sections(Path("same.zebin").read_bytes())
    assert same == {n: data for n, data in sections(path.read_bytes()).items() if n != ".spv"}
    write("all/leaf.asm", grown(Path("all/leaf.asm").read_text()))
    status, _, err = cli("patch", path, "all/leaf.asm", "-o", "new.zebin")
    new = sections(Path("new.zebin").read_bytes())
    for name in (".spv", ".debug_loc", ".debug_frame"):
        assert f"`{name}`" in err and name not in new and f".rela{name}" not in new
    assert "bindless" in err and new[".text.nested"] == same[".text.nested"]
    assert path.read_bytes() == FILES["xehpg-debug.zebin"]


def test_an_archive_keeps_names_and_order_and_loses_its_source(cli):
    names = [b"64.tgllp", b"64.dg1", b"64.pvc", b"generic_ir"]
    contents = [FILES["xelp.zebin"], FILES["xelp.zebin"], FILES["xehpc-256.zebin"], b"SPIR-V!"]
    path = write("fat.ar", archive(*zip(names, contents, strict=True)))
    assert "--member" in cli("extract", path, "--kernel", "leaf").err
    assert cli("extract", path, "--out-dir", "all").status == 0
    assert "//.member 64.dg1\n" in Path("all/64.dg1/leaf.asm").read_text()
    write("k.asm", grown(cli("extract", path, "--kernel", "leaf", "-p", "xelp").out, "leaf"))
    status, _, err = cli("patch", path, "k.asm", "-o", "new.ar")
    new = members(Path("new.ar").read_bytes())
    assert (status, "`generic_ir`" in err) == (0, True)
    assert [name for name, _ in new] == ["64.tgllp", "64.dg1", "64.pvc"]
    assert new[0][1] == new[1][1] != contents[0] and new[2][1] == contents[2]
    write("mixed.ar", archive((b"a", FILES["xelp.zebin"]), (b"b", FILES["xelp-32.zebin"])))
    assert "//.member NAME" in cli("patch", "mixed.ar", "k.asm", "-o", "new.ar").err
    assert cli("patch", "mixed.ar", "k.asm", "--member", "a", "--in-place").status == 0


def test_the_older_container_is_only_read(cli, saved):
    path = saved("xehpg.elf")
    assert cli("extract", path, "--kernel", "leaf", "-o", "k.asm").status == 0
    for command in (["assign", path], ["patch", path, "k.asm"]):
        status, _, err = cli(*command, "-o", "out")
        assert (status, "the older container" in err, Path("out").exists()) == (2, True, False)


@pytest.mark.parametrize("name", ["xehpc-stack.zebin", "xelp-pointers.zebin"])
def test_one_damaged_field_is_repaired_in_place(cli, iga64, saved, name):
    path = saved(name)
    kernel = iga_deps.load(path)[0]
    start = FILES[name].index(sections(FILES[name])[f".text.{kernel.name}"])
    index = next(n for n, each in enumerate(kernel.instructions) if ".dst" in str(each.swsb))
    data = bytearray(FILES[name])
    data[start + kernel.offsets()[index] + 1] = 0
    data[start + kernel.offsets()[index] + 2] &= 0xFC if kernel.target.mode.bits == 10 else 0xFF
    write(path, bytes(data))
    assert cli("lint", path).status == 1
    repaired = Program.load(path).fix().data
    assert cli("lint", "--fix", path).status == 1
    assert (cli("lint", path).status, path.read_bytes()) == (0, repaired)
    assert_same_zebin(*(Zebin(iga64, kernel.target.name, each) for each in (FILES[name], repaired)))


def test_assign_writes_the_kind_that_it_read(cli, iga64, saved):
    path = saved("xehpc-stack.zebin")
    assert cli("assign", path, "--kernel", "leaf", "-o", "new.zebin").status == 0
    old, new = sections(path.read_bytes()), sections(Path("new.zebin").read_bytes())
    assert [name for name in old if name.startswith(".text") and old[name] != new[name]] == [
        ".text.leaf"
    ]
    assert "--kernel" in cli("assign", path).err
    text = cli("assign", path, "--kernel", "nested").out
    assert "//.platform PVCXT" in text and "cross_thread_prolog:" in text
    raw = write("k.krn12p72", iga64.assemble("xehpc", BAD))
    assert cli("assign", raw, "-o", "./k.krn12p72").status == 0
    assert raw.read_bytes() == iga64.assemble("xehpc", cli("assign", write("k.asm", BAD)).out)


def test_raw_code_from_a_container_keeps_what_that_records(cli, iga64, saved):
    path = saved("xe3-stack.zebin")
    assert cli("assign", path, "--kernel", "leaf", "--binary", "-o", "k.krn").status == 0
    kernel = iga_deps.load(path)[0]
    code = sections(path.read_bytes())[".text.leaf"]
    old = Assembled(iga64, "xe3", code[: kernel.offsets()[-1]])
    new = Assembled(iga64, "xe3", Path("k.krn").read_bytes())
    assert_same_program(old, new)
    offsets = [kernel.offsets()[anchor.index] for anchor in kernel.anchors]
    assert len(offsets) > 3 and list(map(old.reached, offsets)) == list(map(new.reached, offsets))
    assert cli("strip", path, "-o", "bare.zebin").status == 0
    status, _, err = cli("assign", "bare.zebin", "--kernel", "nested", "--binary", "-o", "k.krn")
    assert (status, "with -o PROGRAM" in err) == (2, True)


def test_fresh_says_what_it_moves(cli):
    write("k.asm", GOOD.replace("\n", "\nsync.nop null\ncross_thread_prolog:\n", 1))
    assert "moves `cross_thread_prolog`" in cli("assign", "--fresh", "k.asm").err
    assert "moves" not in cli("assign", "k.asm").err


def test_the_padding_of_raw_code_stays(iga64, tmp_path):
    code = iga64.assemble("xehpc", "sync.nop null {Compacted}\n" + END)
    path = write(tmp_path / "k.krn12p72", code + COMPACTED_NOP + bytes(16))
    assert iga_deps.patch(path, iga_deps.extract(path)).data == path.read_bytes()
    assigned = Program.load(path).assign().data
    assert len(assigned) % 16 == 0 and assigned.endswith(bytes(16))


@pytest.mark.parametrize(
    "command",
    [
        "assign k.asm --binary -o k.asm",
        "assign k.asm --format json -o link",
        "assign k.asm --binary -o hard",
        "assign k.zebin --kernel leaf --binary -o sub/../k.zebin",
        "assign k.zebin --kernel leaf --format text -o k.zebin",
        "assign k.asm sub/k.krn --binary --out-dir sub -p xehpc",
        "extract k.zebin --kernel leaf -o ./k.zebin",
        "patch k.zebin k.asm -o link",
    ],
)
def test_no_input_is_replaced_by_another_kind_of_file(cli, command):
    files = {"k.asm": GOOD.encode(), "k.zebin": FILES["xehpc-stack.zebin"], "sub/k.krn": b""}
    for name, data in files.items():
        write(name, data)
    os.symlink("k.asm", "link")
    os.link("k.asm", "hard")
    assert cli(*command.split()).status == 2
    assert {name: Path(name).read_bytes() for name in files} == files


def test_an_interrupted_write_leaves_the_old_file(cli, saved, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    path = saved("xelp.zebin")
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        cli("assign", path, "--in-place")
    assert (path.read_bytes(), os.listdir()) == (FILES["xelp.zebin"], ["xelp.zebin"])


def test_a_name_cannot_lead_out_of_the_folder(cli):
    write("k.zebin", FILES["xelp.zebin"].replace(b"nested", b"../../"))
    assert cli("extract", "k.zebin", "--out-dir", "a/b").status == 0
    found = [path for path in Path().rglob("*.asm") if path.parent == Path("a/b")]
    assert len(found) == 2
    assert cli("patch", "k.zebin", "a/b", "-o", "new.zebin").status == 0


def test_the_assembler_warns_at_the_line_of_the_input(cli):
    write("k.asm", BAD.replace("r1:d\n", "r1:d\nsync.nop null\nmov (8) r3:d r2<16;16,1>:d\n"))
    status, _, err = cli("assign", "k.asm", "--binary", "-o", "k.krn")
    assert status == 0 and re.match(r"k.asm:5:\d+: warning: libiga64: .*ExecSize", err)


def test_json_lets_a_frontend_build_the_code(cli, iga64):
    text = f"L:\nsync.nop null\n{BAD}".replace("r1:d\n", "r1:d\n(W&f0.0) jmpi L\n")
    text = text.replace("mov (8) r1:f 1.0:f", f"{load(1)}\n{load(3)}\nadd (8) r1:f r1:f r3:f")
    text = "//.platform PVCXT\n" + text.replace("//.platform PVCXT\n", "")
    raw = write("k.krn12p72", iga64.assemble("xehpc", text))
    (kernel,) = json.loads(cli("assign", raw, "--serialize", "--format", "json").out)["kernels"]
    rows = kernel["instructions"]
    assert [row["old_offset"] for row in rows] == list(range(0, 128, 16))
    assert rows[0]["new_offset"] is None and any(row["before"] for row in rows)
    code = b""
    for row in rows[1:]:
        code += bytes.fromhex(row["before"])
        assert len(code) == row["new_offset"]
        code += bytes.fromhex(row["code"])
        assert int.from_bytes(code[-16:-12], "little") >> 8 & 0x3FF == row["field"]
    assert code == iga64.assemble("xehpc", cli("assign", write("k.asm", text), "--serialize").out)
    (same,) = json.loads(cli("assign", "k.asm", "--serialize", "--format", "json").out)["kernels"]
    assert [row["field"] for row in same["instructions"]] == [row["field"] for row in rows]
    assert (same["size"], same["instructions"][1]["line"]) == (len(code), 4)


@pytest.mark.parametrize("name", ["xehpg-debug.zebin", "xelp-32.zebin"])
def test_damage_gives_a_refusal_or_a_program_that_loads(tmp_path, name):
    rng = random.Random(name)
    code_end = sum(len(code) for *_, code in code_sections(FILES[name]))
    written = 0
    for _ in range(20):
        data = bytearray(FILES[name])
        for _ in range(rng.randint(1, 4)):
            data[rng.randrange(code_end, len(data))] = rng.choice([0, 0xFF, rng.randrange(256)])
        try:
            program = Program.load(write(tmp_path / "k.zebin", bytes(data)), "leaf")
            new = program.assign(serialize=True).data
        except IgaDepsError:
            continue
        written += len(Program.load(write(tmp_path / "new.zebin", new), "leaf").kernels)
    assert written


def test_a_computed_call_follows_an_edit_of_the_text(iga64, saved):
    path = saved("xelp-pointers.zebin")
    text = iga_deps.extract(path)["uniform_target"]
    text = edited(text, r"(?m)^.* call ", rf"{INSERTED}\n\g<0>", count=0)
    for each in (text, iga_deps.assign(iga_deps.parse(text)).text):
        data = iga_deps.patch(path, each, ignore=RULES).data
        assert_same_zebin(*(Zebin(iga64, "xelp", each, MARK) for each in (path.read_bytes(), data)))
    with pytest.raises(IgaDepsError, match="was the distance to line"):
        iga_deps.patch(path, text.replace("iga-deps: reaches", ""))


def test_nothing_goes_into_a_table_of_jumps(iga64, tmp_path):
    table = (
        "(W) shl (1) r3:d r2:d 4:w\n(W) jmpi r3.0:d {I@1}\n(W) jmpi A\n(W) jmpi B\nA:\nnop\nB:\n"
    )
    path = write(tmp_path / "k.krn12p72", iga64.assemble("xehpc", table + END))
    text = iga_deps.extract(path)["k"]
    assert iga_deps.patch(path, edited(text, "nop", "nop\nnop"), ignore=RULES).data
    with pytest.raises(IgaDepsError, match="jumps into a table"):
        iga_deps.patch(path, edited(text, r"jmpi +L64", r"\g<0>\nnop"))


def test_raw_code_may_get_more_registers(iga64, tmp_path):
    path = write(tmp_path / "k.krn3", iga64.assemble("xe3", "mov (16) r2:f r3:f"))
    text = iga_deps.extract(path)["k"].replace("numGRF=32", "numGRF=64").replace("r3.", "r63.")
    assert iga_deps.patch(path, text).data == iga64.assemble("xe3", "mov (16) r2:f r63:f")


def test_so_does_one_that_reads_ip_by_calling_the_next_instruction(iga64, tmp_path):
    text = """
        (W) call (1) r96.4 L
        L:
        (W) add (1) r96.4:d r96.4:d 32:d {I@1}
        (W) ret (1) r96.4 {A@1}
        (W) add (1) r6.0:d -r96.4:d r3.0:d {A@1}
        (W) add (1) r7.0:d -r96.4:d r4.0:d
        (W) add (1) r6.0:d r6.0:d -64:d {I@1}
        (W) add (1) r96.4:d r7.0:d -80:d {I@1}
        call (8) r127.0 r6.0 {A@1}
        call (8) r127.0 r96.4 {A@1}
        nop
    """
    path = write(tmp_path / "k.krn12p5", iga64.assemble("xehp", text))
    more = edited(iga_deps.extract(path)["k"], r".*call \(8", r"nop\n\g<0>", count=0)
    wanted = (
        text.replace("-80:d", "-112:d").replace("-64:d", "-80:d").replace("call (8", "nop\ncall (8")
    )
    assert iga_deps.patch(path, more).data == iga64.assemble("xehp", wanted)


def test_a_program_and_its_edits_can_cross_processes(saved):
    program = Program.load(saved("xelp.zebin"), "nested", grf=128)
    edits = pickle.loads(pickle.dumps(iga_deps.assign(program.kernels[0]).edits))
    assert pickle.loads(pickle.dumps(program)).rewritten([edits]).data == program.assign().data
    with pytest.raises(IgaDepsError, match="not one of its `kernels`"):
        Program.load(saved("xelp-32.zebin")).rewritten([edits])
