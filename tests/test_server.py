"""`iga-deps server`, through pygls's client and through Neovim."""

import asyncio
import json
import os
import shutil
import subprocess
from random import Random

import pytest
from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

import iga_deps
from conftest import ROOT
from iga_deps.server.document import Document
from support import BAD, COMMAND, END, GOOD, load, write

LOOP = f"""\
//.platform PVCXT
top:
{load(20)} {{$1}}
mov (8) r1:f 1.0:f
add (8) r2:f r20:f r1:f {{F@1,$1.dst}}
(f0.0) jmpi top
{END}""".replace("{F@1,", "{@1,")
EVERYTHING = lsp.Range(lsp.Position(0, 0), lsp.Position(10**6, 0))


class Editor:
    """A client with one open file, whose calls wait for their answers."""

    def __init__(self, folder, capabilities, *options):
        self.folder, self.count = folder, 0
        self.loop = asyncio.new_event_loop()
        self.client = LanguageClient("test", "1")
        self.published = asyncio.Queue()
        publish = self.client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        publish(lambda params: self.published.put_nowait(params))
        self.wait(self.client.start_io(*COMMAND, "server", *options))
        self.ask("initialize", lsp.InitializeParams(capabilities))
        self.client.initialized(lsp.InitializedParams())

    def wait(self, awaitable):
        return self.loop.run_until_complete(asyncio.wait_for(awaitable, 30))

    def ask(self, request, params):
        return self.wait(getattr(self.client, f"{request}_async")(params))

    def tell(self, notification, *many):
        async def send():
            for params in many:
                getattr(self.client, notification)(params)
            await asyncio.sleep(0)

        self.wait(send())

    def diagnostics(self):
        while True:
            params = self.wait(self.published.get())
            if (params.uri, params.version) == (self.file.uri, self.version):
                return params.diagnostics

    def open(self, text, name=None):
        self.count += 1
        self.text, self.version = text, 0
        self.file = lsp.TextDocumentIdentifier(
            (self.folder / (name or f"{self.count}.asm")).as_uri()
        )
        item = lsp.TextDocumentItem(self.file.uri, "asm", 0, text)
        self.tell("text_document_did_open", lsp.DidOpenTextDocumentParams(item))
        return self.diagnostics()

    def type(self, line, column, keys):
        edits = []
        for number, key in enumerate(keys):
            self.version += 1
            place = lsp.Position(line, column + number)
            change = lsp.TextDocumentContentChangePartial(lsp.Range(place, place), key)
            file = lsp.VersionedTextDocumentIdentifier(self.version, self.file.uri)
            edits.append(lsp.DidChangeTextDocumentParams(file, [change]))
        self.tell("text_document_did_change", *edits)

    def actions(self, line, only=None):
        place = lsp.Range(lsp.Position(line, 3), lsp.Position(line, 3))
        params = lsp.CodeActionParams(self.file, place, lsp.CodeActionContext([], only))
        return self.ask("text_document_code_action", params)

    def applied(self, action):
        lines = [*self.text.splitlines(keepends=True), ""]
        for edit in reversed(action.edit.changes[self.file.uri]):
            start, end = edit.range.start, edit.range.end
            new = lines[start.line][: start.character] + edit.new_text
            lines[start.line : end.line + 1] = [new + lines[end.line][end.character :]]
        return "".join(lines)

    def definitions(self, line, column):
        params = lsp.DefinitionParams(self.file, lsp.Position(line, column))
        found = self.ask("text_document_definition", params)
        return [(os.path.basename(each.uri), each.range.start.line) for each in found]

    def hover(self, line, column):
        params = lsp.HoverParams(self.file, lsp.Position(line, column))
        answer = self.ask("text_document_hover", params)
        return answer and answer.contents.value

    def close(self):
        self.ask("shutdown", None)
        self.tell("exit", None)
        self.wait(self.client.stop())
        self.loop.close()
        assert self.client._server.returncode == 0


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    editor = Editor(tmp_path_factory.mktemp("workspace"), lsp.ClientCapabilities())
    yield editor
    editor.close()


def test_a_finding_comes_with_its_producer_and_goes_as_one_types(editor):
    (finding,) = editor.open(BAD)
    assert (finding.code, str(finding.range)) == ("read-after-write", "2:0-2:17")
    assert str(finding.related_information[0].location.range) == "1:0-1:18"
    editor.type(2, 17, " {F@")
    assert editor.diagnostics()[0].code is None  # a syntax error
    editor.type(2, 21, "1}")
    assert list(editor.diagnostics()) == []


def test_a_burst_of_keys_is_analysed_together(editor):
    editor.open(BAD)
    editor.type(2, 17, " {F@1} // " + "x" * 50)
    versions = [editor.wait(editor.published.get()).version]
    while versions[-1] != editor.version:
        versions.append(editor.wait(editor.published.get()).version)
    assert len(versions) <= 2  # the first key may have been answered before the second came


def test_a_request_sees_the_last_key(editor):
    editor.open(BAD)
    editor.type(2, 17, " {F@1}")
    assert "F@1 waits for line 2" in editor.hover(2, 0)


def test_the_actions(editor):
    editor.open(BAD)
    quick, fix_all, assign = editor.actions(2)
    assert quick.title == "Use {F@1}" and editor.applied(quick) == editor.applied(fix_all) == GOOD
    assert editor.applied(assign) == iga_deps.assign(iga_deps.parse(BAD)).text
    assert [each.title for each in editor.actions(1)] == [fix_all.title, "Assign this file"]
    assert [each.title for each in editor.actions(2, ["source.fixAll"])] == [fix_all.title]


def test_hover_definitions_and_hints(editor):
    editor.open(LOOP, "loop.asm")
    lines = editor.hover(4, 2).splitlines()
    assert lines[1] == "pipe F" and lines[2].startswith("reads r1[0-31], r20[0-31]; writes r2")
    assert "waits for line 4 `mov`" in lines[3] and "waits for line 3 `send.ugm`" in lines[4]
    assert editor.hover(0, 3) is None
    assert editor.definitions(5, 13) == [("loop.asm", 1)]
    assert editor.definitions(4, 26) == [("loop.asm", 3)]
    assert editor.definitions(4, 32) == [("loop.asm", 2)]
    hints = editor.ask("text_document_inlay_hint", lsp.InlayHintParams(editor.file, EVERYTHING))
    stall = iga_deps.explain(iga_deps.parse(LOOP)).row(2).stall
    assert ("4:35", f"stalls {stall:,} cycles") in [(str(h.position), h.label) for h in hints]


def test_half_typed_text_shows_every_error_and_keeps_its_labels(editor):
    errors = editor.open(LOOP.replace("1.0:f", "1.0:").replace("r2:f", "r2<"), "half.asm")
    assert [each.range.start.line for each in errors] == [3, 4]
    assert editor.definitions(5, 13) == [("half.asm", 1)]
    assert editor.hover(2, 0) is None and not editor.actions(3)
    for end in range(0, len(LOOP), 7):
        editor.open(LOOP[:end])
        assert editor.definitions(99, 99) is not None and editor.actions(99) is not None


def test_the_findings_of_a_large_file_are_limited(editor):
    pairs = "mov (8) r1:f 1.0:f {A@1}\nmov (8) r2:d r1:d\n" * 150
    shown = editor.open(f"//.platform PVCXT\nmov (8) r9:f r[a0.0]:f\n{pairs}{END}")
    assert len(shown) == 102 and "50 more findings" in shown[-2].message
    assert shown[-1].message.startswith("could not see: 1 indirect access; select the rule")


def test_the_configuration_counts_and_may_change(editor):
    text = BAD.replace("//.platform PVCXT", "")
    assert "platform is not known" in editor.open(text, "sub/k.asm")[0].message
    for setting, codes in [
        ('platform = "xehpc"', ["read-after-write"]),
        ('platform = "xehpc"\nignore = ["read-after-write"]', []),
        ("platfrom = 1", [None]),
        ('exclude = ["k.asm"]', []),
    ]:
        write(editor.folder / "sub/pyproject.toml", f"[tool.iga-deps]\n{setting}")
        editor.tell("text_document_did_save", lsp.DidSaveTextDocumentParams(editor.file))
        assert [each.code for each in editor.diagnostics()] == codes


@pytest.mark.skipif(not shutil.which("cpp"), reason="needs a C preprocessor")
def test_a_file_with_macros(editor):
    write(editor.folder / "cpp/pyproject.toml", "[tool.iga-deps]\ncpp = true")
    write(editor.folder / "cpp/m.h", "#define COPY(a, b) mov (8) a:d b:d\nmov (8) r1:f 1.0:f\n")
    text = f'//.platform PVCXT\n#include "m.h"\nnop;   COPY(r2, r1) // copy\n{END}'
    (finding,) = editor.open(text, "cpp/k.asm")
    assert str(finding.range) == "2:7-2:19"
    assert finding.related_information[0].location.uri.endswith("cpp/m.h")
    editor.text = editor.applied(editor.actions(2)[0])
    assert editor.text == text.replace("r1)", "r1) {F@1}")
    assert not editor.open(editor.text, "cpp/k.asm") and editor.definitions(2, 22) == [("m.h", 1)]


def test_an_editor_that_counts_bytes_and_asks_again(tmp_path):
    resolving = lsp.CodeActionClientCapabilities(
        resolve_support=lsp.ClientCodeActionResolveOptions(["edit"])
    )
    capabilities = lsp.ClientCapabilities(
        general=lsp.GeneralClientCapabilities(position_encodings=["utf-8"]),
        text_document=lsp.TextDocumentClientCapabilities(code_action=resolving),
        workspace=lsp.WorkspaceClientCapabilities(
            inlay_hint=lsp.InlayHintWorkspaceClientCapabilities(refresh_support=True)
        ),
    )
    editor = Editor(tmp_path, capabilities, "-p", "xehpc")
    (finding,) = editor.open(BAD.replace("mov (8) r2", "/*😀é*/mov (8) r2"))
    assert finding.range.start.character == 10
    assign = editor.actions(2)[-1]
    assert assign.edit is None and editor.ask("code_action_resolve", assign).edit.changes
    refreshed = asyncio.Event()
    editor.client.feature(lsp.WORKSPACE_INLAY_HINT_REFRESH)(lambda params: refreshed.set())
    editor.open(LOOP)
    editor.type(0, 0, "   ")
    hints = lsp.InlayHintParams(editor.file, EVERYTHING)
    if not editor.ask("text_document_inlay_hint", hints):  # as long as one is typing
        editor.wait(refreshed.wait())
    assert editor.ask("text_document_inlay_hint", hints)
    editor.close()


@pytest.mark.parametrize(("encoding", "unit"), [("utf-8", 1), ("utf-16", 2), ("utf-32", 4)])
def test_a_document_follows_random_edits(encoding, unit):
    def position(offset):
        before = text[:offset].rpartition("\n")[2]
        size = len(before.encode(encoding + "-le" * (unit > 1))) // unit
        return lsp.Position(text.count("\n", 0, offset), size)

    random, text = Random(1), ""
    document = Document(lsp.TextDocumentItem("u", "asm", 0, text), "k.asm", encoding)
    for _ in range(300):
        start = random.randint(0, len(text))
        end = min(start + random.randrange(4), len(text))
        new = "".join(random.choices("aé😀\n\f\u2028", k=random.randrange(4)))
        assert document.position(len(text[:end].encode())) == position(end)
        range_ = lsp.Range(position(start), position(end))
        document.change(lsp.TextDocumentContentChangePartial(range_, new))
        text = text[:start] + new + text[end:]
        assert document.data() == text.encode()


@pytest.mark.skipif(not shutil.which("nvim"), reason="needs Neovim")
def test_neovim_with_the_setup_of_the_docs(tmp_path):
    setup = (ROOT / "docs/editors.md").read_text().partition("```lua\n")[2].partition("```")[0]
    command = "{" + ", ".join(map(json.dumps, [*COMMAND, "server"])) + "}"
    write(tmp_path / "init.lua", setup.replace('{ "iga-deps", "server" }', command))
    script = """
        local function count(n)
          return vim.wait(60000, function() return #vim.diagnostic.get(0) == n end, 10)
        end
        assert(count(1))
        local finding = vim.diagnostic.get(0)[1]
        vim.api.nvim_win_set_cursor(0, { finding.lnum + 1, finding.col })
        vim.ui.select = function(items, _, choose) choose(items[1]) end
        vim.lsp.buf.code_action()
        assert(count(0))
        vim.cmd("write")
    """
    write(tmp_path / "fix.lua", script)
    path = write(tmp_path / "k.asm", BAD.replace("mov (8) r2", "/* 😀é */ mov (8) r2"))
    folders = {f"XDG_{kind}_HOME": str(tmp_path) for kind in ("CACHE", "DATA", "STATE", "CONFIG")}
    arguments = ["--headless", "-u", "init.lua", "k.asm", "-c", "luafile fix.lua", "-c", "qall!"]
    subprocess.run(["nvim", *arguments], cwd=tmp_path, env=os.environ | folders, timeout=150)
    assert path.read_text() == GOOD.replace("mov (8) r2", "/* 😀é */ mov (8) r2")
