"""libiga64: finding it, and assembling as iga64 does."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import iga_deps
from conftest import IGA_FLAGS
from iga_deps import IgaDepsError
from iga_deps.binary import library
from iga_deps.binary.library import VARIABLE, assemble
from iga_deps.isa.encoding import inserted_bytes
from iga_deps.isa.swsb import DST, SRC, Swsb
from iga_deps.isa.syncs import dummy_mov, dummy_read, sync_all, sync_nop
from iga_deps.kernel.steps import encode_field
from support import sampled

MOV = b"mov (8) r1:d r2:d"


def target(platform):
    return iga_deps.parse("", platform).target


@pytest.mark.parametrize("platform", ["xelp", "xehp", "xehpg", "mtl", "xehpc-early", "xehpc"])
def test_the_bytes_are_those_of_iga64(iga64, platform):
    text = b"L:\nmov (8) r1:f r2:f {Compacted,@1,$3.dst}\nmov (8) r4:df r2:f {@2,$1.dst}\njmpi L"
    assert assemble(text, target(platform)) == iga64.assemble(platform, text)


def test_legacy_directives(iga64):
    text = b".default_execution_size(16)\n.default_register_type :f\nadd r1 r2 r3\n"
    assert assemble(text, target("xehpc")) == iga64.assemble("xehpc", text, "-Xlegacy-directives")


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbf" + MOV,
        b'# 1 "a.c"\n  #line 7 "/*.c"\n#pragma once\n' + MOV,
        b"/* caf\xe9\n# */ " + MOV + b" // \xff /* #\r\n",
    ],
)
def test_what_only_the_parser_accepts_makes_no_difference(iga64, text):
    assert len(iga_deps.parse(text, "xehpc")) == 1
    assert assemble(text, target("xehpc")) == iga64.assemble("xehpc", MOV)


@pytest.mark.usefixtures("iga64")
def test_no_instructions_are_no_bytes():
    assert assemble(b"", target("xelp")) == assemble(b"// nothing", target("xelp")) == b""


@pytest.mark.usefixtures("iga64")
@pytest.mark.parametrize(
    ("text", "line", "column", "message"),
    [
        (b"\xef\xbb\xbfmov (8) r1:d r2<3;3,1>:d", 1, 17, "vertical stride"),
        (b'# 9 "a.c"\n/* \xc3\xa9 */ mov (8) r1:d r2<3;3,1>:d', 9, 25, "vertical stride"),
        (b"nop\nnop\nadd (8) r1:d r2:d 0x12345678:d {Compacted}", 3, 1, "compact"),
        (b"nop\nnop\0nop", 2, 4, "NUL"),
    ],
)
def test_a_refusal_has_line_and_column(text, line, column, message):
    with pytest.raises(IgaDepsError, match=message) as caught:
        assemble(text, target("xehpc"), "k.asm")
    assert (caught.value.line, caught.value.column) == (line, column)


def test_a_missing_library_says_what_to_install(monkeypatch):
    monkeypatch.delenv(VARIABLE, raising=False)
    monkeypatch.setattr(library, "_NAMES", ("libiga64.so.absent",))
    with pytest.raises(IgaDepsError, match="install libigc1"):
        assemble(MOV, target("xelp"))


@pytest.mark.parametrize("name", ["libiga64.so.absent", "libc.so.6"])
def test_a_wrong_variable_is_not_passed_over(monkeypatch, name):
    monkeypatch.setenv(VARIABLE, name)
    with pytest.raises(IgaDepsError, match=f"{VARIABLE} does not name a usable"):
        assemble(MOV, target("xelp"))


@pytest.mark.usefixtures("iga64")
def test_an_old_library_says_what_to_install():
    xe3 = iga_deps.Platform.load("xe3")
    future = xe3._replace(container=xe3.container._replace(iga_platform=0x9000000))
    with pytest.raises(IgaDepsError, match="too old for xe3; install a newer"):
        assemble(MOV, target(future))


@pytest.mark.parametrize("platform", ["mtl", "xe2"])
def test_the_library_both_ways(iga64, tmp_path, platform):
    text = b"mov (16) r2:f r3:f {Compacted}\nmov (8) r4:df r2:f {@1,$3.dst}\nnop {$3.dst}"
    code = assemble(text, target(platform))
    assert code == iga64.assemble(platform, text)
    (tmp_path / "k.krn").write_bytes(code)
    (kernel,) = iga_deps.load(tmp_path / "k.krn", platform=platform)
    assert kernel.offsets() == [0, 8, 24, 40]
    assert [str(each.swsb) for each in kernel.instructions] == ["", "@1,$3.dst", "$3.dst"]


def test_raw_code_imports_nothing_heavy():
    script = (
        "import sys, iga_deps.binary.loader;"
        "print([name for name in ('numpy', 'zstandard', 'rapidfuzz') if name in sys.modules])"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(iga_deps.__file__).parent.parent)}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"[]\n"


def check_dumps(iga, folder, tmp_path):
    paths = sampled(sorted(folder.glob("*.asm")), 20)
    assert paths
    for path in paths:
        (dump,) = iga_deps.load(path)
        code = assemble(path.read_bytes(), dump.target)
        assert code == iga.assemble(folder.name, path.read_bytes()), path.name
        (tmp_path / "k.krn").write_bytes(code)
        (kernel,) = iga_deps.load(tmp_path / "k.krn", platform=folder.name, grf=dump.target.grfs)
        assert kernel.offsets() == dump.offsets(), path.name
        assert [each.swsb for each in kernel.instructions] == [
            each.swsb for each in dump.instructions
        ]
        assert [(j.jip, j.uip) for j in kernel.jumps] == [(j.jip, j.uip) for j in dump.jumps]


@pytest.mark.corpus
@pytest.mark.parametrize("platform", ["xelp", "xehpg", "mtl", "xehpc", "xe2", "xe3", "xe3p"])
def test_dumps_assemble_and_load_back(corpus, iga64, tmp_path, platform):
    check_dumps(iga64, corpus / "current" / platform, tmp_path)


@pytest.mark.parametrize("platform", IGA_FLAGS)
def test_inserted_instructions_have_the_bytes_of_iga64(iga64, platform):
    where = target(platform)
    inserted = []
    for text in ("", "@7", "$15.src", "@3,$9.dst"):
        swsb = Swsb.parse(text)
        inserted += [sync_nop(swsb), sync_nop(swsb, True), dummy_mov(swsb)]
        inserted += [dummy_read(register, swsb) for register in (0, 127, 255)]
        inserted += [sync_all(use, 1 << where.mode.tokens - 1 | 5, swsb) for use in (SRC, DST)]
    form = where.platform.container.iga_platform
    code = [inserted_bytes(each, encode_field(where, each, each.swsb), form) for each in inserted]
    assert b"".join(code) == iga64.assemble(platform, "\n".join(map(str, inserted)))


@pytest.mark.usefixtures("iga64")
def test_the_checks_of_the_library_warn():
    warnings = []
    assemble(b"nop\nmov (8) r1:d r2<16;16,1>:d", target("xehpc"), "k.asm", warnings)
    assert [(each.line, "ExecSize" in each.message) for each in warnings[:1]] == [(2, True)]
