"""The reports of `lint` that programs read."""

import json

import pytest
import yaml

from conftest import ROOT
from support import BAD, write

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
