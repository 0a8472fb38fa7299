"""The command line: files, folders, streams and exit statuses."""

import os
import pty
import re
import subprocess
from collections import Counter
from pathlib import Path
from random import Random

import pytest

import iga_deps
from conftest import COMPILED
from iga_deps.cli.diffs import unified_diff
from iga_deps.cli.main import COMMANDS
from support import BAD, GOOD, bundled, load, run, write

ASSIGNED = iga_deps.assign(iga_deps.parse(BAD)).text
BROKEN = "//.platform PVCXT\nmov (8) r1:f r200:f\n"


def test_version_and_help(cli):
    build = "compiled" if COMPILED else "interpreted"
    assert cli("--version") == (0, f"iga-deps {iga_deps.__version__} ({build})\n", "")
    assert "--reserve-tokens" in cli("assign", "--help").out
    assert cli().status == cli("asign").status == cli("assign").status == 2


@pytest.mark.parametrize("command", COMMANDS)
def test_help_ends_with_an_example(cli, command):
    assert re.search(rf"\nexample.*:\n(  .*\n)*  .*iga-deps {command} ", cli(command, "--help").out)


def test_assign_writes_where_it_is_told(cli):
    source = write("k.asm", BAD)
    assert cli("assign", "k.asm") == (0, ASSIGNED, "")
    assert cli("assign", "k.asm", "-o", "out.asm") == (0, "", "")
    assert Path("out.asm").read_text() == ASSIGNED and source.read_text() == BAD
    assert cli("assign", "--in-place", "k.asm") == (0, "", "")
    assert source.read_text() == ASSIGNED


def test_standard_input():
    done = run("assign", "-p=pvc", "-", input=BAD.encode())
    assert (done.returncode, done.stdout.decode()) == (0, ASSIGNED)
    done = run("lint", "--fix", "-", input=BAD.encode())
    assert (done.returncode, done.stdout.decode()) == (1, GOOD)


def test_a_replaced_file_keeps_its_mode_and_its_links(cli):
    write("k.asm", BAD).chmod(0o640)
    os.symlink("k.asm", "link.asm")
    assert cli("assign", "--in-place", "link.asm").status == 0
    assert Path("link.asm").is_symlink() and Path("k.asm").read_text() == ASSIGNED
    assert os.stat("k.asm").st_mode & 0o777 == 0o640
    assert sorted(os.listdir()) == ["k.asm", "link.asm"]


def test_a_folder_keeps_its_layout_and_yields_only_kernels(cli):
    for name in ("a.asm", "deep/b.asm12p72", "a.visaasm", "a.asm.ip", "a.dat", "skip/c.asm"):
        write(f"dump/{name}", BAD)
    write("elsewhere/d.asm", BAD)
    os.symlink("a.asm", "dump/twin.asm")
    os.symlink("../elsewhere", "dump/linked")
    assert cli("assign", "dump", "--out-dir", "out", "--exclude", "skip") == (0, "", "")
    written = sorted(str(path) for path in Path("out").rglob("*") if path.is_file())
    assert written == ["out/a.asm", "out/deep/b.asm12p72"]
    assert "Checked 3 kernels" in cli("lint", "dump").out


def test_the_output_is_the_same_whatever_j_is(tmp_path):
    for name in [name for name in bundled() if name.startswith("xelp")]:
        write(tmp_path / "in" / name, bundled()[name])
    outputs = []
    for count in (1, 3):
        folder = tmp_path / f"out{count}"
        assert run("assign", tmp_path / "in", "--out-dir", folder, "-j", count).returncode == 0
        report = run("lint", "--strict", "--format=json", tmp_path / "in", "-j", count).stdout
        outputs.append([report, *(path.read_bytes() for path in sorted(folder.rglob("*.asm")))])
    assert outputs[0] == outputs[1] and len(outputs[0]) == 5


def test_bad_input_names_its_place_and_touches_no_output(cli):
    write("broken.asm", BROKEN)
    write("out.asm", "precious")
    assert cli("assign", "broken.asm", "-o", "out.asm") == (
        2,
        "",
        "broken.asm:2:14: error: `r200:f` runs past the last register, r127;"
        " if the kernel has more GRFs, say so with --grf\n"
        "  mov (8) r1:f r200:f\n"
        "               ^\n",
    )
    assert Path("out.asm").read_text() == "precious"


def test_one_bad_file_does_not_stop_the_others(cli):
    write("in/a.asm", BROKEN)
    write("in/b.asm", BAD)
    assert cli("assign", "in", "missing.asm", "--out-dir", "out").status == 2
    assert os.listdir("out") == ["b.asm"]
    status, out, err = cli("lint", "in")
    assert status == 2 and "in/b.asm:3:1: error" in out and "in/a.asm:2:14: error" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("assign a/k.asm b/k.asm", "2 files need --out-dir"),
        ("assign a/k.asm b/k.asm --out-dir out", "would both be written to out/k.asm"),
        ("assign a/k.asm --binary --in-place", "would replace the source"),
        ("assign a/k.asm -p dg2", "says xehpg, but //.platform says PVCXT"),
        ("assign a/k.asm -o no/such/k.asm", "cannot write it"),
        ("assign a/k.asm --without fused", "did you mean `fused-eu`"),
        ("lint", "name an input"),
        ("lint a --stdin-filename k.asm", "the only input is standard input"),
        ("lint empty", "holds no .asm files"),
        ("lint a --select read-after-wirte", "did you mean `read-after-write`"),
        ("lint a --diff --format json", "cannot share standard output"),
        ("explain a/k.asm --line 1", "no instruction starts there"),
        ("explain a/k.asm --pc 0x4", "no instruction of k starts at 0x4"),
        ("encode F@1", "pass -p NAME"),
        ("encode F@1,$1 -p xehpg", "does not fit the field"),
        ("decode 0x40 -p xehpc", "reserved"),
    ],
)
def test_usage_that_cannot_be_handled(cli, arguments, message):
    write("a/k.asm", BAD), write("b/k.asm", BAD), os.mkdir("empty")
    status, _, err = cli(*arguments.split())
    assert status == 2 and message in err


def test_a_file_without_instructions_is_fine(cli):
    write("k.asm", "// nothing\n")
    assert cli("assign", "k.asm") == (0, "// nothing\n", "")
    assert cli("lint", "k.asm").status == cli("explain", "k.asm").status == 0


@pytest.mark.parametrize(
    ("text", "options", "status"),
    [
        (GOOD, [], 0),
        (BAD, [], 1),
        (BAD, ["--ignore", "read-after-write"], 0),
        (f"//.platform PVCXT\n{load(20)} {{$1}}", [], 0),
        (f"//.platform PVCXT\n{load(20)} {{$1}}", ["--strict"], 1),
        (GOOD.replace("1.0:f", "1.0:f {I@1}"), ["--strict", "--select", "all"], 0),
    ],
)
def test_the_status_of_lint(cli, text, options, status):
    assert cli("lint", write("k.asm", text), *options).status == status


def test_lint_says_what_it_could_not_see(cli):
    text = "mov (8) r1:f r[a0.0]:f\nsend.ugm (1) r9 r4 null:0 0x0 a0.0 {$1}\ncall (1) r3.0 r5.0"
    out = cli("lint", "-p", "xehpc", write("k.asm", text)).out
    assert out.splitlines()[-1] == (
        "Could not see: 1 indirect access, 1 unknown length, 1 unseen callee."
        " `--select blind-spot` names each."
    )
    named = cli("lint", "-p", "xehpc", "--select", "blind-spot", "k.asm").out
    assert re.findall(r"k.asm:(\d):1: note", named) == ["1", "2", "3"]


def test_fix_edits_once_and_leaves_a_clean_file_alone(cli):
    path = write("k.asm", BAD)
    assert cli("lint", "--fix", path).status == 1 and path.read_text() == GOOD
    before = path.stat()
    assert cli("lint", "--fix", path).status == 0 and path.stat().st_ino == before.st_ino


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_patch_applies_a_diff(cli, ending):
    text = f"//.platform PVCXT\n{load(20)} {{$1}}\n" + "nop\n" * 9 + f"{load(21, 20)} {{$2}}\n"
    path = write("k.asm", (text + BAD.rstrip()).replace("\n", ending))
    mended = iga_deps.fix(iga_deps.load(path)[0]).data
    status, diff, _ = cli("lint", "--diff", path)
    assert status == 1 and path.read_bytes() != mended
    subprocess.run(["git", "apply", "-p0"], input=diff.encode(), check=True)
    assert path.read_bytes() == mended


def test_a_diff_of_repeating_lines_applies(tmp_path):
    random = Random(1)
    for _ in range(20):
        old = random.choices([b"a\n", b"b\n", b"c\n"], k=random.randrange(40))
        new = [random.choice([line] * 9 + [b"", b"x\n", b"a\n" + line]) for line in old]
        path = write(tmp_path / "a b.asm", b"".join(old))
        if diff := unified_diff(path.name, b"".join(old), b"".join(new)):
            subprocess.run(["git", "apply", "-p0"], input=diff, cwd=tmp_path, check=True)
        assert path.read_bytes() == b"".join(new)
    lines = unified_diff("k", b"a\nb\n" * 5000, b"a\nx\nb\n" * 5000).splitlines()
    assert Counter(line[:1] for line in lines[3:]) == {b" ": 10000, b"+": 5000}


def test_strip_warns_of_a_moved_offset(cli):
    text = "sync.nop null {A@1}\nmov (1) r5:ud 0:ud {I@1} // R_SYM_ADDR_32: table\n"
    status, out, err = cli("strip", "-p", "xehpc", write("k.asm", text))
    assert (status, out) == (0, "mov (1) r5:ud 0:ud // R_SYM_ADDR_32: table\n")
    assert "moves `R_SYM_ADDR_32: table`" in err


def test_fp64_on_xehpg_suggests_mtl(cli):
    assert "pass -p mtl" in cli("assign", "-p", "dg2", write("k.asm", "mov (4) r1:df r2:f")).err


def test_encode_and_decode(cli):
    assert cli("encode", "A@2,$5", "-p", "xehpc", "--class", "send").out == "0x145\n"
    assert cli("decode", "0x145", "--mode", "6", "--class", "send").out == "A@2,$5\n"


def test_a_printed_platform_is_a_platform_file(cli):
    write("mine.toml", cli("platforms", "pvc").out.replace('name = "xehpc"', 'name = "mine"'))
    assert cli("assign", "-p", "mine.toml", write("k.asm", BAD)) == (0, ASSIGNED, "")
    assert "send-early-src" in cli("platforms").out


def test_assign_binary_stands_in_for_iga64(cli, iga64):
    assert cli("assign", "--binary", write("k.asm", BAD), "--out-dir", "out").status == 0
    assert Path("out/k.krn").read_bytes() == iga64.assemble("xehpc", ASSIGNED)
    assert cli("lint", "--strict", "-p", "xehpc", "out/k.krn").status == 0


def test_fix_repairs_a_binary_in_place(cli, iga64):
    path = write("k.krn12p72", iga64.assemble("xehpc", BAD))
    status, out, err = cli("lint", "--diff", path)
    assert (status, out) == (1, "") and "would change this binary" in err
    status, out, _ = cli("lint", "--fix", path)
    assert status == 1 and "no errors.\nRepaired 1 file" in out
    assert path.read_bytes() == iga64.assemble("xehpc", GOOD)
    assert cli("lint", "--fix", path).status == 0


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(tmp_path, variables, coloured):
    reader, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables}
    run("lint", write(tmp_path / "k.asm", BAD), stdout=terminal, env=environment)
    os.close(terminal)
    shown = os.read(reader, 4096)
    assert b"read-after-write" in shown and (b"\x1b[" in shown) == coloured


def test_a_long_run_shows_a_bar_on_a_terminal(cli, monkeypatch):
    monkeypatch.setattr("iga_deps.cli.jobs._QUIET_SECONDS", 0)
    monkeypatch.setattr("iga_deps.cli.jobs.is_terminal", lambda stream: True)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    status, out, err = cli("lint", *(write(f"{n}.asm", GOOD) for n in range(3)))
    assert status == 0 and "Checked 3 kernels" in out and "1/3" in err


@pytest.mark.parametrize("command", ["assign", "lint"])
def test_text_needs_no_slow_import(tmp_path, command):
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    imports = run(command, write(tmp_path / "k.asm", GOOD), env=environment).stderr.decode()
    assert "argparse" in imports
    assert not [
        name for name in ("numpy", "pydantic", "rich", "pygls", "subprocess") if name in imports
    ]
