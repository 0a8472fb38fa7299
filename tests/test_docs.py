"""The docs run. Each page has a folder of its own, with the bundled kernels in it.

An `asm` or `toml` block is saved under the name that its first line gives. A `python` block is
run, and each command of a `console` block has to print what follows it, where `...` is anything.
The README's two `sh` blocks install the package, so `.ci/run` runs those.
"""

import ast
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from conftest import ROOT
from support import COMMAND, bundled, write

PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))]
SHELL = f"""
iga-deps() {{ {shlex.join(COMMAND)} "$@"; }}
python() {{ {shlex.quote(sys.executable)} "$@"; }}
"""


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def prepare_folder():
    for name, text in bundled().items():
        write(f"kernels/{name}", text)
    for name in ("benchmarks", "examples"):
        os.symlink(ROOT / name, name)


def save(block):
    if kernel := re.match(r"//\.kernel (\w+)", block):
        write(f"{kernel[1]}.asm", block)
    else:
        write(block.split()[1], block)


def output_of(command):
    done = subprocess.run(["bash", "-c", SHELL + command], capture_output=True, text=True)
    assert done.returncode < 2 and "Traceback" not in done.stderr, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", PAGES)
def test_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prepare_folder()
    names = {}
    for language, block in blocks(page):
        if language in ("asm", "toml"):
            save(block)
        elif language == "python":
            exec(block, names)
        elif language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
                printed = output_of(command)
                pattern = ".*".join(map(re.escape, shown.split("...")))
                assert re.fullmatch(pattern, printed, re.S), f"$ {command}\n{printed}"
    for command in re.findall(r"`(python examples/\w+\.py [^`]*)`", (ROOT / page).read_text()):
        assert "{" in output_of(command.replace("FILE.asm", "kernels/xelp/features-branches.asm"))


@pytest.mark.corpus
def test_the_benchmark_commands_run_on_small_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prepare_folder()
    for name, text in sorted(bundled().items(), key=lambda item: -len(item[1])):
        write(f"corpus/{name.partition('/')[0]}/smallest.asm", text)
    for folder in ("large", "public", "darktable"):
        write(f"{folder}/k.asm", bundled()["xelp/calls_sub-nested.asm"])
    write("growth", (ROOT / "benchmarks/batches/growth.txt").read_text().replace("000", ""))
    commands = [block for language, block in blocks("docs/benchmarks.md") if language == "sh"]
    for command in "".join(commands).splitlines():
        table = output_of(f"{command} --repeat 1")
        assert table.count("\n") > 2 and "FAILED" not in table


@pytest.mark.parametrize("page", [*PAGES, "docs/rules/README.md", "tests/cases/README.md"])
def test_links_lead_somewhere(page):
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        target = (ROOT / page).parent / (link or Path(page).name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [each.replace(",", "").replace(" ", "-") for each in headings]


def test_each_folder_imports_only_those_above_it():
    table = (ROOT / "docs/architecture.md").read_text().partition("| Folder |")[2]
    order = re.findall(r"`(\w+)`(?=[^|\n]* \| )", table.partition("\n\n")[0])
    assert len(order) == 12
    for path in ROOT.glob("iga_deps/*/*.py"):
        folder = path.parent.name
        allowed = set(order[: order.index(folder) + 1]) - {"assigner" if folder == "linter" else ""}
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.ImportFrom) and node.module.count(".") > 1:
                package, imported, _ = node.module.split(".")
                assert package != "iga_deps" or imported in allowed, path
