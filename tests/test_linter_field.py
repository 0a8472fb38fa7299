"""No false alarm on what production generators ship, and each true bug found."""

import re
from fnmatch import fnmatch

import pytest

import iga_deps
from conftest import ROOT

pytestmark = pytest.mark.corpus


def with_errors(folder):
    paths = [path for path in sorted(folder.glob("*/**/*")) if path.is_file()]
    kernels = [
        p for p in paths if p.suffix not in (".cl", ".tsv") and folder / "src" not in p.parents
    ]
    assert len(kernels) > 100
    return {
        path.relative_to(folder).as_posix(): rules
        for path in kernels
        for kernel in iga_deps.load(path)
        if (rules := {each.rule for each in iga_deps.lint(kernel) if each.severity == "error"})
    }


def test_the_current_compiler_makes_no_error(corpus):
    assert with_errors(corpus / "current") == {}


def test_current_mesa_makes_no_error_and_lets_messages_pass_a_fence_only_on_dg2(corpus):
    paths = sorted((corpus / "mesa").glob("*/*.bin"))
    found = {
        (path.parent.name, each.rule)
        for path in paths
        for kernel in iga_deps.load(path, platform=path.parent.name)
        for each in iga_deps.lint(kernel)
    }
    assert len(paths) == 220 and found == {("xehpg", "unwaited-fence")}


def test_onednn_starts_its_threads_on_nops_above_the_entry_that_it_states(corpus):
    kernels = [k for path in corpus.glob("bin/xe2/*.zebin", ["field"]) for k in iga_deps.load(path)]
    assert not any(iga_deps.lint(each, select="misaligned-entry") for each in kernels)


def test_other_generators_make_just_the_known_errors(corpus):
    listed = re.findall(r"^\| `(\S+)` \| \w+ \|$", (corpus.archives / "field.md").read_text(), re.M)
    errors = with_errors(corpus / "field")
    assert sorted(errors) == sorted(listed) and len(listed) == 33
    page = (ROOT / "docs/field-bugs.md").read_text()
    commands = re.findall(r"^iga-deps lint --select (\S+) (.+)$", page, re.M)
    for path, rules in errors.items():
        shown = [
            set(chosen.split(","))
            for chosen, patterns in commands
            if any(fnmatch(path, pattern) for pattern in patterns.split())
        ]
        assert path.endswith(".asm") or rules <= shown[0], path
