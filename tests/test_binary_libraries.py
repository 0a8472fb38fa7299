"""Finding a kernel in a host library, and writing the library back."""

import json
import pickle
import random
import re
from pathlib import Path

import pytest

import iga_deps
from iga_deps import IgaDepsError, Program
from iga_deps.binary import containers, decoder
from iga_deps.names import chosen_name, demangled, short_name
from support import write
from zebins import (
    FILES,
    INSERTED,
    MARK,
    archive,
    compressed,
    decompressed,
    edited,
    grown,
    host,
    members,
    needs_library,
    sections,
)

pytestmark = needs_library

XELP, XEHPC = FILES["xelp.zebin"], FILES["xehpc-256.zebin"]
IR = random.Random(1).randbytes(2000)
FAT = archive((b"64.tgllp", XELP), (b"64.12.0.0", XELP), (b"64.pvc", XEHPC), (b"generic_ir", IR))
LIBRARY, PLACES = host(FAT, FILES["xehpg.zebin"])
# `gemm::Tile<gemm::Shape<1>, ...>`, and likewise with 2 deep inside.
LONG = [f"_ZTSN4gemm4TileI{'NS_5ShapeILi1EEE' * 9}NS_5ShapeILi{n}EEEEE" for n in (1, 2)]


def faulty(zebin):
    """With the last `@1` of the kernel `leaf` taken away."""
    (kernel,) = iga_deps.load(write("faulty.zebin", zebin), kernel="leaf")
    index = max(n for n, each in enumerate(kernel.instructions) if str(each.swsb) == "@1")
    at = zebin.index(sections(zebin)[".text.leaf"]) + kernel.offsets()[index] + 1
    return zebin[:at] + b"\0" + zebin[at + 1 :]


def outside(data, place):
    return data[: place.start], data[place.stop :]


def test_a_long_name_is_shown_short_and_found_by_any_part():
    first, second = map(short_name, LONG)
    assert short_name("_ZTS4Copy") == "_ZTS4Copy" and demangled("_Z!") == "_Z!"
    assert demangled(LONG[1]).startswith("gemm::Tile<gemm::Shape<1>, ")
    assert (
        re.fullmatch(r"Tile<Shape<1>, Shape<1>, .*\.\.\.#[0-9a-f]{8}", first) and len(first) <= 80
    )
    for text in (LONG[1], "Li2E", "Shape<2>", second, second[-8:], second[-9:]):
        assert chosen_name(text, ["leaf", *LONG], "k.so") == LONG[1]
    assert chosen_name("leaf", ["leaf_2", "leaf"], "k.so") == "leaf"
    with pytest.raises(IgaDepsError, match=re.escape(f"names: `{first}`, `{second}`; give more")):
        chosen_name("Tile", LONG, "k.so")
    with pytest.raises(IgaDepsError, match="and 994 more") as caught:
        chosen_name("none", [f"{LONG[0]}{n}" for n in range(1000)], "k.so")
    assert len(caught.value.message) < 600


def test_list_needs_no_decoding(cli, monkeypatch):
    monkeypatch.setattr(decoder, "Listing", None)
    write("lib.so", LIBRARY)
    rows = json.loads(cli("list", "lib.so", "--format", "json").out)["kernels"]
    assert len(rows) == 8 and rows[5] == {
        "name": "nested",
        "demangled": "nested",
        "member": "@0x40:64.pvc",
        "platform": "xehpc",
        "bytes": rows[5]["bytes"],
        "grf": 256,
    }
    assert not sections(XEHPC)[".text.nested"][rows[5]["bytes"] :].strip(b"\0")
    assert [row["name"] for row in rows] == [each.name for each in iga_deps.list("lib.so")]
    lines = cli("list", "lib.so", "--kernel", "e", "-p", "xelp").out.splitlines()
    assert [(line.split()[0], line.split()[-1]) for line in lines] == [
        (member, name)
        for member in ("@0x40:64.tgllp", "@0x40:64.12.0.0")
        for name in ("leaf", "nested")
    ]


@pytest.mark.parametrize("command", ["lint", "explain", "deps", "usage", "assign", "extract"])
def test_only_the_member_that_is_asked_for_is_read(cli, monkeypatch, command):
    read, codes = [], containers.Container.codes
    monkeypatch.setattr(
        containers.Container, "codes", lambda self, m: read.append(m.name) or codes(self, m)
    )
    status, out, _ = cli(
        command, write("lib.so", LIBRARY), "--kernel", "nest", "--member", "64.pvc"
    )
    assert (status, set(read)) == (0, {"@0x40:64.pvc"}) and "leaf" not in out
    assert "did you mean `@0x40:64.pvc`" in cli(command, "lib.so", "--member", "@0x40:64.pcv").err


def test_the_same_kernel_is_decoded_and_shown_once(cli, monkeypatch):
    bad = faulty(XELP)
    write("lib.so", host(archive((b"a", bad), (b"b", bad)), compressed(bad), XELP)[0])
    decoded, listing = [], decoder.Listing
    monkeypatch.setattr(decoder, "Listing", lambda *a: decoded.append(a[0].name) or listing(*a))
    status, out, _ = cli("lint", "lib.so", "-j", "1")
    assert decoded == ["leaf", "nested", "leaf"]
    assert (status, out.count(": error: ")) == (1, 1)
    assert "The same holds for this kernel in `@0x40:b`, `@0x" in out
    assert re.search(r"Checked 8 kernels .*: 3 errors", out)
    kernels = json.loads(cli("lint", "lib.so", "--format", "json").out)["kernels"]
    assert [each["path"] for each in kernels] == [each.path for each in iga_deps.load("lib.so")]
    assert [bool(each["diagnostics"]) for each in kernels] == [True, False] * 3 + [False] * 2


@pytest.mark.parametrize("command", ["usage", "deps", "explain"])
def test_a_report_has_each_member_under_its_own_path(cli, command):
    path = write('a "é".ar', archive((b"a", XELP), (b"b", XELP)))
    entries = json.loads(cli(command, path, "--format", "json").out)["kernels"]
    assert [each.pop("path") for each in entries] == [each.path for each in iga_deps.load(path)]
    assert entries[:2] == entries[2:] and entries[0] != entries[1]


def test_configuration_tells_kernels_with_the_same_code_apart(cli):
    write("lib.so", host(XELP, XELP.replace(b"leaf", b"twig"))[0])
    write("mine.toml", '[[kernel]]\nname = "twig"\nserialize = true\n')
    assert (
        cli("assign", "lib.so", "--config", "mine.toml", "--format", "json", "-o", "k").status == 0
    )
    sizes = [each["size"] for each in json.loads(Path("k").read_text())["kernels"]]
    assert sizes[0] != sizes[2] and sizes[1] == sizes[3]


def test_the_kernels_of_one_file_are_shared_among_processes(cli, monkeypatch):
    monkeypatch.setattr("iga_deps.binary.loader._BATCH_BYTES", 1)
    monkeypatch.setattr("iga_deps.binary.loader._HELD_BYTES", 1)
    write("fat.ar", archive((b"a", faulty(XELP)), (b"b", FILES["xe3-stack.zebin"])))
    for command in (["lint", "--format", "json"], ["assign", "-o", "/dev/stdout"]):
        alone, shared = (cli(*command, "fat.ar", "-j", count) for count in (1, 2))
        assert alone == shared and alone.out


def test_a_long_run_on_one_file_shows_a_bar(cli, monkeypatch):
    monkeypatch.setattr("iga_deps.binary.loader._BATCH_BYTES", 1)
    monkeypatch.setattr("iga_deps.cli.jobs._QUIET_SECONDS", 0)
    monkeypatch.setattr("iga_deps.cli.jobs.is_terminal", lambda stream: True)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "50/100" in cli("lint", write("k.zebin", XELP), "-j", "1").err


def test_a_member_is_a_program_of_its_own(cli):
    write("lib.so", host(compressed(FAT))[0])
    assert cli("extract", "lib.so", "-p", "pvc", "-o", "k.zebin").status == 0
    assert Path("k.zebin").read_bytes() == XEHPC
    assert "choose with --member" in cli("extract", "lib.so", "--format", "zebin").err
    assert cli("extract", "lib.so", "--format", "zebin", "--out-dir", "all").status == 0
    assert Path("all/@0x40:64.tgllp.zebin").read_bytes() == XELP
    assert "not a zebin" in cli("extract", write("k.elf", FILES["xehpg.elf"]), "--format=zebin").err


@pytest.mark.parametrize(("pack", "unpack"), [(bytes, bytes), (compressed, decompressed)])
@pytest.mark.parametrize("image", [FAT, FILES["xehpg-debug.zebin"]], ids=["archive", "zebin"])
def test_an_image_goes_back_into_its_place(cli, pack, unpack, image):
    data, (_, place, _) = host(FILES["xe3-stack.zebin"], pack(image), b"more")
    write("lib.so", data)
    platform = "xelp" if image == FAT else "xehpg"
    for count in (1, 2):  # the room that the first edit has made serves the second
        text = cli("extract", "lib.so", "--kernel", "leaf", "-p", platform).out
        write("k.asm", grown(text, "leaf", "\n".join([INSERTED] * 8)))
        assert cli("patch", "lib.so", "k.asm", "--in-place").status == 0
        new = Path("lib.so").read_bytes()
        assert len(new) == len(data) and outside(new, place) == outside(data, place)
        alone = write("alone.bin", unpack(new[place]))
        assert iga_deps.extract(alone, "leaf", platform=platform)["leaf"].count(MARK) == 8 * count
    assert cli("lint", "--strict", "lib.so", "--kernel", "leaf", "-p", platform).status == 0


def test_an_edit_reaches_every_member_with_the_same_code(cli):
    write("lib.so", LIBRARY)
    assert cli("extract", "lib.so", "--out-dir", "all").status == 0
    path = Path("all/@0x40:64.tgllp/leaf.asm")
    write(path, grown(path.read_text(), "leaf"))
    for texts in ([path], ["all"], [path, "--member", "64.tgllp"]):
        status, _, err = cli("patch", "lib.so", *texts, "-o", "new.so")
        new = dict(members(Path("new.so").read_bytes()[PLACES[0]]))
        assert status == 0 and new["64.tgllp"] == new["64.12.0.0"] != XELP
        assert new["64.pvc"] == XEHPC and "generic_ir" not in new
    assert "also changed `@0x40:64.12.0.0`" in err


def test_an_image_that_does_not_fit_says_what_would_help(cli):
    def too_large(*command):
        status, _, err = cli(*command, "-o", "new.so")
        assert status == 2 and not Path("new.so").exists()
        return int(re.search(r"@0x40 would be ([\d,]+) bytes larger", err)[1].replace(",", "")), err

    assert cli("strip", write("k.zebin", FILES["xehpc-stack.zebin"]), "--in-place").status == 0
    stripped = Path("k.zebin").read_bytes()
    roomy = archive((b"64.pvc", stripped), (b"generic_ir", IR))
    assert cli("assign", write("k.ar", roomy), "-o", "new.ar").status == 0
    excess, err = too_large("assign", write("lib.so", host(roomy)[0]))
    assert excess == Path("new.ar").stat().st_size - len(roomy) and "would make room" in err
    assert cli("assign", "lib.so", "--drop-ir", "--in-place").status == 0
    write("tight.so", host(stripped)[0])
    assert "would not make enough room" in too_large("assign", "tight.so")[1]
    text = iga_deps.extract("tight.so")["leaf"]
    write("k.asm", grown(text, "_entry", "\n".join([INSERTED] * 200)))
    assert "even without the SPIR-V" in too_large("patch", "tight.so", "k.asm")[1]


@pytest.mark.parametrize("in_static_library", [False, True])
def test_a_repair_changes_nothing_but_its_image(cli, in_static_library):
    data = host(archive((b"64.pvc", XEHPC), (b"notes", b"text")), faulty(XELP))[0]
    if in_static_library:
        data = archive((b"", b"an index of symbols"), (b"k.o", data))
    start = data.index(faulty(XELP))
    place = slice(start, start + len(XELP))
    assert cli("lint", "--fix", write("lib.so", data)).status == 1
    new = Path("lib.so").read_bytes()
    assert new != data and outside(new, place) == outside(data, place)
    assert cli("lint", "--fix", "lib.so").status == 0 and Path("lib.so").read_bytes() == new


def test_a_second_assign_changes_nothing(cli):
    write("lib.so", host(FAT, compressed(FAT))[0])
    assert cli("assign", "lib.so", "--drop-ir", "-o", "once.so").status == 0
    assert cli("assign", "once.so", "-o", "twice.so") == (0, "", "")
    assert Path("once.so").read_bytes() == Path("twice.so").read_bytes()
    assert cli("lint", "--strict", "once.so").status == 0


def test_members_with_the_same_code_may_get_different_edits(tmp_path):
    program = Program.load(write(tmp_path / "lib.so", LIBRARY), platform="xelp")
    first, _, second, _ = pickle.loads(pickle.dumps(program)).kernels
    edits = [iga_deps.strip(first).edits, iga_deps.assign(second).edits]
    new = write(tmp_path / "new.so", program.rewritten(edits, drop_ir=True).data)
    kernels = iga_deps.load(new, kernel="leaf", platform="xelp")
    assert [kernel.is_annotated() for kernel in kernels] == [False, True]


@pytest.mark.corpus
def test_a_shipped_library(cli, corpus):
    path = corpus / "shipped/libgrouped_gemm_xe_default.so"
    status, _, err = cli("extract", path, "--kernel", "Gemm")
    assert status == 2 and len(err) < 1000
    tag = re.search(r"#(\w+)", err)[1]
    text = cli("extract", path, "--kernel", tag, "--member", "64.bmg").out
    write("k.asm", grown(edited(text, r"//\.member \S+", "//.member 64.bmg")))
    assert cli("patch", path, "k.asm", "-o", "new.so").status == 0
    old, new = path.read_bytes(), Path("new.so").read_bytes()
    first_image = slice(0x26480, 0x26480 + 622_968)  # as the section `.tgtimg` has it
    assert len(new) == len(old) and outside(new, first_image) == outside(old, first_image)
    for member in ("64.bmg", "64.20.1.0", "64.20.2.0"):
        assert MARK in cli("extract", "new.so", "--kernel", tag, "--member", member).out


def test_a_platform_that_no_member_has_is_answered_with_those_that_they_have(cli):
    write("lib.so", LIBRARY)
    status, out, err = cli("lint", "lib.so", "-p", "xe2")
    assert "no member is for xe2; -p can choose from xehpc, xehpg, xelp" in err
    assert (status, out) == (2, "Could not check 1 path.\n")
