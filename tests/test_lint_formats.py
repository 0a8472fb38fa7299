"""The reports of `lint` that programs read."""

import json

import pytest
import yaml

import iga_deps
from conftest import ROOT
from support import BAD, END, load, write

TWICE = BAD.replace("r1:d\n", "r1:d\n  mov (8) r3:d r1:d\n")


@pytest.fixture
def report(cli):
    write("in/a b,%.asm", TWICE)
    write("in/broken.asm", "//.platform PVCXT\nmov (8) r1:f\n")
    return lambda style: cli("lint", "in", "--format", style).out


def test_json_lists_every_consumer(report):
    content = json.loads(report("json"))
    (kernel,), (failure,) = content["kernels"], content["failures"]
    assert content["version"] == 1 and (failure["path"], failure["line"]) == ("in/broken.asm", 2)
    assert (kernel["name"], kernel["platform"], kernel["instructions"]) == ("a b,%", "xehpc", 5)
    first, second = kernel["diagnostics"]
    assert first == {
        "rule": "read-after-write",
        "severity": "error",
        "line": 3,
        "column": 1,
        "pc": 16,
        "register": "r1",
        "bytes": "r1[0-31]",
        "producer": {"line": 2, "pc": 0},
        "via": None,
        "cause": None,
        "message": "this reads r1[0-31] while the `mov` at line 2 may still be writing it",
        "help": "use {F@1}",
    }
    assert (second["line"], second["column"], second["cause"]) == (4, 3, {"line": 3, "pc": 16})


def test_the_terminal_shows_one_finding_for_one_mistake(report):
    assert report("text").count("error:") == 1 and "\x1b" not in report("text")


def test_sarif(report):
    log = json.loads(report("sarif"))
    (run,) = log["runs"]
    result = run["results"][0]
    assert log["version"] == "2.1.0" and not run["invocations"][0]["executionSuccessful"]
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
    assert result["level"] == "error" and result["message"]["text"].endswith("use {{F@1}}")
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "in/a%20b%2C%25.asm"},
        "region": {"startLine": 3, "startColumn": 1},
    }
    assert result["relatedLocations"][0]["physicalLocation"]["region"] == {"startLine": 2}


def fixed_by_sarif(text, result):
    lines = [*text.splitlines(keepends=True), ""]
    for each in reversed(result["fixes"][0]["artifactChanges"][0]["replacements"]):
        first, start, last, end = (number - 1 for number in each["deletedRegion"].values())
        new = lines[first][:start] + each["insertedContent"]["text"] + lines[last][end:]
        lines[first : last + 1] = [new]
    return "".join(lines)


@pytest.mark.parametrize(
    "text",
    [
        BAD.replace("mov (8) r2", "/* é */ mov (8) r2"),
        BAD.replace("mov (8) r2", '# 70 "elsewhere.asm"\nmov (8) r2'),
        f"//.platform PVCXT\n(W&f0.0) jmpi 64\n{load(8)} {{$1}}\n{load(9)} {{$2}}\n"
        f"add (8) r8:d r8:d r9:d {{$1.dst}}\n{END}",
    ],
    ids=["columns", "markers", "offsets"],
)
def test_the_fix_in_sarif_is_that_of_fix(cli, text):
    log = json.loads(cli("lint", write("k.asm", text), "--format", "sarif").out)
    (result,) = log["runs"][0]["results"]
    assert fixed_by_sarif(text, result) == iga_deps.fix(iga_deps.parse(text)).text != text


def test_an_offset_in_sarif_counts_from_its_kernel(cli, iga64):
    write("k.krn12p72", iga64.assemble("xehpc", BAD))
    (run,) = json.loads(cli("lint", "k.krn12p72", "--format", "sarif").out)["runs"]
    address = run["results"][0]["locations"][0]["physicalLocation"]["address"]
    assert address["relativeAddress"] == 16 and "fixes" not in run["results"][0]
    assert run["addresses"][address["parentIndex"]]["name"] == "k"


@pytest.mark.parametrize(
    ("style", "shown"),
    [
        ("text", "Could not see: 1 indirect access."),
        ("json", '"indirect_accesses": 1'),
        ("sarif", '{"level": "note", "message": {"text": "k: could not see 1 indirect access"}'),
        ("github", "::notice file=k.asm,title=iga-deps::k: could not see 1 indirect access"),
    ],
)
def test_every_format_says_what_could_not_be_seen_and_has_all_errors(cli, style, shown):
    write("k.asm", "mov (8) r1:f r[a0.0]:f")
    write("broken.asm", "first\nsecond")
    _, out, err = cli("lint", "-p", "xehpc", "k.asm", "broken.asm", "--format", style)
    assert shown in out
    assert all(f"`{word}`" in (err if style == "text" else out) for word in ("first", "second"))


def test_github_commands_escape_a_path(report):
    failure, finding = report("github").splitlines()
    assert failure.startswith("::error file=in/broken.asm,line=2,col=13,title=iga-deps::expected")
    assert finding.startswith("::error file=in/a b%2C%25.asm,line=3,col=1,title=read-after-write::")


def test_the_pre_commit_hooks_run(cli):
    hooks = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    assert [hook["id"] for hook in hooks] == ["iga-deps-lint", "iga-deps-fix"]
    write("k.asm", BAD)
    commands = [[*hook["entry"].split()[1:], "k.asm"] for hook in hooks]
    assert [cli(*commands[n]).status for n in (0, 1, 0)] == [1, 1, 0]
