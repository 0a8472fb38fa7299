"""Line markers, `--cpp`, and edits that find their way back through macros."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import iga_deps
from conftest import ROOT
from support import BAD, COMMAND, END, GOOD, run, write

needs_cpp = pytest.mark.skipif(not shutil.which("cpp"), reason="needs a C preprocessor")

MACROS = """\
#define TMP r1
#define SET(reg) mov (8) reg:f 1.0:f
#define COPY(to, from) mov (8) to:d from:d
#define COPY_THEN_NOP(to, from) COPY(to, from); nop
#define COPY_WITH(options) mov (8) r2:d r1:d options
#define TWICE(statement) statement; statement
#define LATE {I@1}
#define LOAD(reg, token) \\
    (W) send.ugm (1|M0) reg r4 null:0 0x0 0x02108580 {token}
"""
HEAD = '//.platform PVCXT\n#include "macros.h"\n'


@pytest.fixture
def shader(cli):
    write("lib/macros.h", MACROS)
    return lambda body: write("lib/k.asm", f"{HEAD}{body}\n{END}")


@pytest.mark.parametrize(
    ("marker", "path", "line"),
    [
        ('# 5 "k.asm"', "k.asm", 6),
        ('# 5 "k.asm" 2', "k.asm", 6),
        ('  #line 50 "a \\"b\\\\.h"', 'a "b\\.h', 51),
        ('//.line 5 "gr\\303\\266.asm"', "grö.asm", 6),
        ("#line 7", "<text>", 8),
        ('# 5 "<stdin>"', "<text>", 6),
        ('/*\n# 5 "k.asm"\n*/', "<text>", 5),
    ],
)
def test_a_marker_moves_the_lines_after_it(marker, path, line):
    kernel = iga_deps.parse(f"{marker}\nnop\nnop", "xehpc")
    assert (kernel.file(1), kernel.line(1), kernel.place(1)) == (path, line, f"line {line}")
    with pytest.raises(iga_deps.IgaDepsError) as caught:
        iga_deps.parse(f"{marker}\nnop\n nop 1", "xehpc")
    assert caught.value.place == f"{path}:{line}:6"


@pytest.mark.parametrize(
    ("style", "shown"),
    [
        ("text", "k.asm:40:1: error: this reads r1[0-31] while the `mov` at inc.h:7 may"),
        ("github", "::error file=k.asm,line=40,col=1,"),
        ("json", '"path": "inc.h"'),
        ("sarif", '{"uri": "inc.h"}, "region": {"startLine": 7}'),
        ("sarif", '{"uri": "k.asm"}, "region": {"startLine": 40, "startColumn": 1}'),
    ],
)
def test_every_format_follows_the_markers(cli, style, shown):
    text = BAD.replace("mov (8) r1", '# 7 "inc.h"\nmov (8) r1')
    write("out.asm", text.replace("mov (8) r2", '# 40 "k.asm"\nmov (8) r2'))
    assert shown in cli("lint", "out.asm", "--format", style).out


def test_a_directive_asks_for_cpp_once(cli, shader):
    status, _, err = cli("lint", shader("SET(TMP)\nCOPY(r2, TMP)"))
    assert status == 2 and err.count("error") == 1 and "pass --cpp" in err


@needs_cpp
class TestWithCpp:
    @pytest.mark.parametrize(
        ("body", "place"),
        [
            ("SET(TMP)\n\tCOPY(r2, TMP)", "4:2"),
            ("SET(TMP);   nop;    mov (8) r2:d TMP:d", "3:21"),
            ("SET(TMP) /* größe */; COPY_THEN_NOP(r2,\n TMP)", "3:23"),
            ("#if 0\n" + "x (\n" * 20 + "#endif\nSET(TMP); TWICE(COPY(r2, r1))", "25:11"),
        ],
    )
    def test_a_finding_has_the_line_and_column_of_the_author(self, cli, shader, body, place):
        assert cli("lint", "--cpp", shader(body)).out.startswith(f"lib/k.asm:{place}: error: ")

    def test_so_have_all_syntax_errors(self, cli, shader):
        err = cli("lint", "--cpp", shader("SET(TMP);   mov (8) TMP:d   r2:dd\n  SET(r200)")).err
        assert [line.partition(": ")[0] for line in err.splitlines()[::3]] == [
            "lib/k.asm:3:32",
            "lib/k.asm:4:3",
        ]
        assert err.splitlines()[2].index("^") == err.splitlines()[1].index("dd")

    # «old|new» is what `--fix` changes.
    @pytest.mark.parametrize("ending", ["\n", "\r\n"])
    @pytest.mark.parametrize(
        "body",
        [
            "SET(TMP)\nmov (8)   r2:d  TMP:d«| {F@1}»  // a comment",
            "SET(TMP); mov (8) r2:d TMP:d {«I@1|A@1»}; SET(r9)",
            "SET(TMP); COPY(r2, TMP)«| {F@1}»; SET(r9)",
            "SET(TMP)\nCOPY(r2,\n     TMP)«| {F@1}»",
            "SET(TMP)\nCOPY(r2,\n     TMP) {«I@1|A@1»}",
            "SET(TMP)\nmov (8) r2:d \\\n    TMP:d«| {F@1}»",
            "SET(TMP) /* two\nlines */\nCOPY(r2, TMP)«| {F@1}»",
            "SET(TMP)\nCOPY_WITH({«I@1|A@1»})",
            "LOAD(r8, $1); LOAD(r9, $2)\n"
            "«|(W) sync.nop null {$2.dst} // wait\n»COPY(r8, r9) {$1.dst}",
            "LOAD(r8, $1); LOAD(r9, $2); «|(W) sync.nop null {$2.dst}; »COPY(r8, r9) {$1.dst}",
        ],
    )
    def test_fix_edits_the_file_of_the_author(self, cli, shader, body, ending):
        head, _, rest = body.partition("«")
        change, _, tail = rest.partition("»")
        old, new = (
            shader(head + each + tail).read_text().replace("\n", ending).encode()
            for each in change.split("|")
        )
        path = write("lib/k.asm", old)
        status, out, _ = cli("lint", "--fix", "--cpp", path)
        assert (status, path.read_bytes()) == (1, new) and "no errors" in out

    @pytest.mark.parametrize(
        ("body", "holder"),
        [
            ("SET(TMP); COPY_THEN_NOP(r2, TMP)", "in the macro `COPY_THEN_NOP` (lib/macros.h:4)"),
            ("SET(TMP)\nmov (8) r2:d TMP:d LATE", "in the macro `LATE` (lib/macros.h:7)"),
            ("SET(TMP); TWICE(mov (8) r2:d r1:d {I@1})", "in the macro `TWICE`"),
            ("LOAD(r2, $1); SET(TMP); COPY_WITH({F@1})", "among the arguments of the macro"),
            ('SET(TMP)\n#include "copy.inc"', "in the included file lib/copy.inc"),
        ],
    )
    def test_fix_says_what_holds_an_annotation(self, cli, shader, body, holder):
        write("lib/copy.inc", "COPY(r2, TMP)\n")
        before = shader(body).read_text()
        for style in ("text", "json", "sarif", "github"):
            status, out, _ = cli("lint", "--fix", "--cpp", "lib/k.asm", "--format", style)
            assert status == 1 and holder in out
        assert Path("lib/k.asm").read_text() == before

    def test_fix_repairs_what_it_can_reach(self, cli, shader):
        path = shader("SET(TMP); COPY_THEN_NOP(r2, TMP)\nSET(r5); COPY(r6, r5)")
        wanted = path.read_text().replace("r6, r5)", "r6, r5) {F@1}")
        assert "1 error.\nRepaired 1 file" in cli("lint", "--fix", "--cpp", path).out
        assert path.read_text() == wanted

    def test_a_distance_in_bytes_that_a_macro_holds_stops_an_insertion(self, cli, shader):
        body = "#define SKIP (W&f0.0) jmpi 64\nSKIP\nLOAD(r8, $1); LOAD(r9, $2)\nCOPY(r8, r9)"
        before = shader(body).read_text()
        assert "the macro `SKIP`" in cli("lint", "--fix", "--cpp", "lib/k.asm").out
        assert Path("lib/k.asm").read_text() == before

    def test_definitions_add_up_over_the_configuration_and_the_command(self, cli):
        write("inc/wait.h", "#if GEN >= 1260\n#define WAIT {PIPE@1}\n#else\n#define WAIT\n#endif")
        write("src/k.asm", "#include <wait.h>\n" + BAD.replace("r1:d", "r1:d WAIT"))
        write("pyproject.toml", '[tool.iga-deps]\ninclude = ["inc"]\ndefine = ["GEN=1", "PIPE=F"]')
        assert cli("lint", "src").status == 1
        assert cli("lint", "src", "-DGEN=1260").status == 0
        write("saved.toml", cli("lint", "src", "-D", "GEN=1260", "--dump-config").out)
        assert cli("lint", "src", "--config", "saved.toml").status == 0

    @pytest.mark.parametrize(
        ("setting", "cause"),
        [
            ('cpp = "evil"', "valid boolean"),
            ('define = ["@options"]', "is no definition"),
            ('define = ["-wrapper"]', "is no definition"),
            ('[[tool.iga-deps.kernel]]\nname = "k"\ncpp = true', "give this table a `path`"),
        ],
    )
    def test_a_configuration_passes_no_option_to_cpp(self, cli, setting, cause):
        write("pyproject.toml", f"[tool.iga-deps]\n{setting}")
        status, _, err = cli("lint", write("k.asm", GOOD))
        assert status == 2 and cause in err

    def test_the_errors_of_cpp_have_their_places(self, cli, shader):
        write("lib/bad.h", "\n#error no such platform")
        status, _, err = cli("lint", "--cpp", shader('#include "bad.h"\n#include "absent.h"'))
        assert status == 2 and "lib/bad.h:2: error: cpp: " in err
        assert "lib/k.asm:4:10: error: cpp: " in err and "name its folder with -I" in err

    def test_assign_gives_expanded_text_that_assembles(self, cli, shader, iga64):
        text = cli("assign", "--cpp", shader("SET(TMP); COPY_THEN_NOP(r2,\n TMP); nop")).out
        assert len(iga64.assemble("xehpc", text)) == 6 * 16
        assert iga_deps.parse(text).file(0) == "lib/k.asm"

    @pytest.mark.parametrize(
        "output", [["--in-place"], ["-o", "./lib/k.asm"], ["--out-dir", "lib"]]
    )
    def test_expanded_text_never_replaces_a_source(self, cli, shader, output):
        path = shader("SET(TMP); COPY(r2, TMP)")
        assert cli("assign", "--cpp", path, *output).status == 0
        assert f"{HEAD}SET(TMP); COPY(r2, TMP) {{F@1}}\n" in path.read_text()
        before = shader("SET(TMP); COPY_THEN_NOP(r2, TMP)").read_text()
        status, _, err = cli("assign", "--cpp", path, *output)
        assert status == 2 and "`COPY_THEN_NOP`" in err and path.read_text() == before

    def test_standard_input_takes_the_place_of_a_file(self, shader):
        text = shader("SET(TMP); COPY(r2, TMP)").read_bytes()
        write("lib/pyproject.toml", '[tool.iga-deps]\ncpp = true\nexclude = ["old"]')
        done = run("lint", "--stdin-filename", "lib/new.asm", "--format=json", input=text)
        assert json.loads(done.stdout)["kernels"][0]["path"] == "lib/new.asm"
        done = run("lint", "--stdin-filename", "lib/new.asm", "--fix", "-", input=text)
        assert done.stdout == text.replace(b"r2, TMP)", b"r2, TMP) {F@1}")
        done = run("lint", "--stdin-filename", "lib/old/k.asm", "--fix", input=text)
        assert (done.returncode, done.stdout) == (0, text) and not os.path.exists("lib/new.asm")

    def test_the_hooks_through_pre_commit(self, shader, tmp_path):
        pytest.importorskip("pre_commit")
        yaml = pytest.importorskip("yaml")
        hooks = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
        for hook in hooks:  # as published, but without installing anything
            entry = hook["entry"].replace("iga-deps", " ".join(COMMAND))
            hook.update(language="system", entry=entry, args=["--cpp"])
        write(".pre-commit-config.yaml", yaml.dump({"repos": [{"repo": "local", "hooks": hooks}]}))
        path = shader("SET(TMP); COPY(r2, TMP)")
        subprocess.run("git init -q && git add .", shell=True, check=True)
        command = [COMMAND[0], "-m", "pre_commit", "run", "--all-files"]
        environment = {**os.environ, "PRE_COMMIT_HOME": str(tmp_path / ".cache")}
        first, second = (
            subprocess.run(command, env=environment, capture_output=True) for _ in "12"
        )
        assert first.returncode == 1 and b"lib/k.asm:3:11: error" in first.stdout
        assert second.returncode == 0 and "COPY(r2, TMP) {F@1}" in path.read_text()


@needs_cpp
@pytest.mark.parametrize("note", ["/* iga-deps: keep */", "// iga-deps: keep"])
@pytest.mark.parametrize("home", ["k.asm", "drain.h"])
def test_a_note_in_a_macro_holds_where_the_macro_is_used(cli, note, home):
    macro = f"#define DRAIN (W) sync.nop null {{A@1}} {note}\n"
    write("drain.h", macro)
    head = macro if home == "k.asm" else '#include "drain.h"\n'
    (kernel,) = iga_deps.load(write("k.asm", f"{head}nop\nDRAIN\n{END}"), platform="xe2", cpp=True)
    assert "sync.nop null {A@1}" in iga_deps.assign(kernel).text


@needs_cpp
def test_a_line_note_in_a_macro_of_several_statements_is_refused(cli):
    path = write("k.asm", "#define TWO sync.nop null {A@1}; nop // iga-deps: keep\nTWO\n")
    with pytest.raises(iga_deps.IgaDepsError, match=r"k.asm:1:38: .* behind each statement"):
        iga_deps.load(path, platform="xe2", cpp=True)
