"""The docs run. Each page has a folder of its own, with the bundled kernels in it.

An `asm` or `toml` block is saved under the name that its first line gives. A `python` block is
run, and each command of a `console` block has to print what follows it, where `...` is anything.
The README's two `sh` blocks install the package, so `.ci/run` runs those.

Each `release-VERSION.tar.xz` has the pages, platform files and baseline of that release, the
kernels that its pages name, and the status of each of their commands. All of that has to go on
working, once the upgrade steps of CHANGELOG.md are applied.
"""

import ast
import json
import os
import re
import shlex
import subprocess
import sys
import tarfile
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import baseline
import iga_deps
from conftest import ROOT
from strategies import PLATFORMS
from support import COMMAND, bundled, write

PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))]
_PAGES_OF_0_1 = (
    "benchmarks binaries commands configuration frontends platforms python scoreboard usage"
)
_RELEASES = {
    "0.1.0": _PAGES_OF_0_1,
    "0.2.0": f"{_PAGES_OF_0_1} dependencies explain patching preprocessor",
}
RELEASED_PAGES = [
    (release, page)
    for release, names in _RELEASES.items()
    for page in ["README.md", *(f"docs/{name}.md" for name in names.split())]
]
# The upgrade steps that a released page needs, as old text and new text.
UPGRADES = {"python examples/schedule.py xehpc": "iga-deps schedule"}
SHELL = f"""
iga-deps() {{ {shlex.join(COMMAND)} "$@"; }}
python() {{ {shlex.quote(sys.executable)} "$@"; }}
"""


def blocks(page, root=ROOT):
    return re.findall(r"^```(\w+)\n(.*?)^```", (root / page).read_text(), re.M | re.S)


def prepare_folder(kernels=None):
    for name, text in (kernels or bundled()).items():
        write(f"kernels/{name}", text)
    for name in ("benchmarks", "examples", "tests"):
        os.symlink(ROOT / name, name)


def save(block):
    if kernel := re.match(r"//\.kernel (\w+)", block):
        write(f"{kernel[1]}.asm", block)
    else:
        write(block.split()[1], block)


def shell(command):
    done = subprocess.run(["bash", "-c", SHELL + command], capture_output=True, text=True)
    assert done.returncode < 2 and "Traceback" not in done.stderr, f"$ {command}\n{done.stderr}"
    return done


def output_of(command):
    return shell(command).stdout


def run_page(page, root):
    """Yields each command of the `console` blocks, what the page shows of it, and its outcome."""
    names = {}
    for language, block in blocks(page, root):
        if language in ("asm", "toml"):
            save(block)
        elif language == "python":
            exec(block, names)
        elif language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
                yield command, shown, shell(command)
    for command in re.findall(r"`(python examples/\w+\.py [^`]*)`", (root / page).read_text()):
        assert "{" in output_of(command.replace("FILE.asm", "kernels/xelp/features-branches.asm"))


def require_tools(page, request):
    """Skips the test if the page needs one of Intel's tools, and that is missing."""
    text = page.read_text()
    for tool in re.findall(r"^\$ .*?\b(ocloc|iga64) ", text, re.M):
        request.getfixturevalue(tool)
    # To read or write a program takes libiga64, which comes with iga64.
    code = "".join(block for _, block in blocks(page.name, page.parent))
    if re.search(r"\.zebin\b|iga_deps\.run\(", code):
        request.getfixturevalue("iga64")
    if "$IGA_DEPS_RUNTIME" in code:
        request.getfixturevalue("runtime")


@pytest.mark.parametrize("page", PAGES)
def test_a_page_runs(page, tmp_path, monkeypatch, request):
    require_tools(ROOT / page, request)
    monkeypatch.chdir(tmp_path)
    prepare_folder()
    for command, shown, done in run_page(page, ROOT):
        pattern = ".*".join(map(re.escape, shown.split("...")))
        assert re.fullmatch(pattern, done.stdout, re.S), f"$ {command}\n{done.stdout}"


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    """A folder for each release, with the upgrade steps applied to its pages."""
    folder = tmp_path_factory.mktemp("released")
    for release in _RELEASES:
        with tarfile.open(ROOT / f"tests/release-{release}.tar.xz") as archive:
            archive.extractall(folder / release, filter="data")
    for page in folder.rglob("*.md"):
        for old, new in UPGRADES.items():
            page.write_text(page.read_text().replace(old, new))
    return folder


@pytest.fixture(params=_RELEASES)
def released(request, releases):
    return releases / request.param


@pytest.mark.corpus
@pytest.mark.parametrize(("release", "page"), RELEASED_PAGES)
def test_a_released_page_still_runs(release, page, releases, tmp_path, monkeypatch, request):
    released = releases / release
    require_tools(released / page, request)
    monkeypatch.chdir(tmp_path)
    kernels = released.glob("kernels/*/*.asm")
    prepare_folder({f"{path.parent.name}/{path.name}": path.read_bytes() for path in kernels})
    statuses = json.loads((released / "statuses.json").read_text()).get(page, [])
    assert [done.returncode for *_, done in run_page(page, released)] == statuses


def test_the_released_examples_of_each_rule_still_hold(released):
    pages = sorted(released.glob("docs/rules/*.md"))
    assert len(pages) >= 12
    for page in pages:
        bad, good = (iga_deps.parse(block) for _, block in blocks(page, released))
        options = {"strict": True, "select": ["default", page.stem]}
        assert page.stem in {each.rule for each in iga_deps.lint(bad, **options)}
        assert iga_deps.lint(good, **options) == [], page.stem


@pytest.mark.parametrize("name", PLATFORMS)
def test_a_released_platform_file_opens_with_safe_settings(name, released):
    old = iga_deps.Platform.load(str(released / f"platforms/{name}.toml"))
    assert (
        set(iga_deps.parse("", old).target.workarounds)
        >= iga_deps.parse("", name).target.workarounds
    )


def test_the_released_baseline_opens(released):
    found = baseline.regressions([], str(released / "benchmarks/baseline.json"))
    assert found and all("not measured" in each for each in found)


@pytest.mark.corpus
def test_the_benchmark_commands_run_on_small_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prepare_folder()
    for name, text in sorted(bundled().items(), key=lambda item: -len(item[1])):
        for folder in ("current", "field", "fresh"):
            # The page asks for this name. Each platform's smallest kernel stands in for it.
            write(f"{folder}/{name.partition('/')[0]}/hashcat_m10800_a1-pure-m10800_mxx.asm", text)
    os.mkdir("docs")
    write("hardest", "shape:loop-nest:20 shape:loop-nest:200")
    write("run", "--platform=xe2 --via=python run:saxpy:256")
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


@pytest.fixture(scope="module")
def imports():
    """For each module of the package, those of the package that it imports anywhere."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in ROOT.glob("iga_deps/**/*.py")
    }
    found = {module: set() for module in paths}
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                found[module] |= {each.name for each in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{module} has a relative import"
                names = [f"{node.module}.{each.name}" for each in node.names]
                found[module] |= {name if name in paths else node.module for name in names}
    # `Swsb.encode` and `Platform.load` take a platform's name, and import the catalog when called.
    for module in ("iga_deps.isa.swsb", "iga_deps.hardware.platform"):
        found[module].remove("iga_deps.hardware.catalog")
    return {module: names & paths.keys() for module, names in found.items()}


def test_there_is_no_import_circle(imports):
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_what_decides_safety_imports_nothing_that_estimates(imports):
    reached = [module for module in imports if module.startswith("iga_deps.assigner.safety")]
    assert reached
    for module in reached:
        reached += imports[module] - set(reached)
    assert [each for each in reached if re.search(r"\.(choice|timing)\b", each)] == []


def test_each_folder_imports_only_those_above_it(imports):
    table = (ROOT / "docs/architecture.md").read_text().partition("| Folder |")[2]
    order = re.findall(r"`(\w+)`(?=[^|\n]* \| )", table.partition("\n\n")[0])
    assert set(order) == {path.parent.name for path in ROOT.glob("iga_deps/*/__init__.py")}
    ranks = {folder: rank for rank, folder in enumerate(["errors", "names", *order])}
    upwards = []
    for module, names in imports.items():
        folder = f"{module}.".split(".")[1]
        for name in names if folder in ranks else []:
            # The package's own names are those of `api`.
            imported = f"{name}.api".split(".")[1]
            if ranks[imported] > ranks[folder] or (folder, imported) == ("linter", "assigner"):
                upwards.append((module, name))
    assert upwards == []
