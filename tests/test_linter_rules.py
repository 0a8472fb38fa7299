"""The rule pages say what the records say, and their examples hold."""

import re
from textwrap import dedent

import pytest

import iga_deps
from conftest import ROOT
from iga_deps.linter.rules import NOTE, PENDING_AT_END, RULES

each_rule = pytest.mark.parametrize("rule", RULES.values(), ids=RULES)


def examples(rule):
    """The bad kernel and the good one, if text can show the mistake."""
    if not rule.example:
        return []
    platform, _, body = rule.example.partition("\n")
    end = "(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}\n"
    text = f"//.platform {platform}\n{dedent(body)}\n{'' if rule is PENDING_AT_END else end}"
    return [re.sub(r"\[([^\[\]|]*)\|([^\[\]]*)\]", side, text) for side in (r"\1", r"\2")]


def table_row(rule):
    when = ", with `--strict`" if rule.strict_only else ", if selected" * (rule.severity == NOTE)
    return f"| [`{rule.name}`]({rule.name}.md) | {rule.severity}{when} | {rule.summary} |"


@each_rule
def test_a_page_has_the_words_and_examples_of_its_rule(rule):
    page = (ROOT / f"docs/rules/{rule.name}.md").read_text()
    assert " ".join(page.split()).startswith(f"# {rule.name} {rule.summary}")
    assert re.findall(r"^```asm\n(.*?)^```", page, re.M | re.S) == examples(rule)


def test_the_table_lists_every_rule_and_every_page():
    lines = (ROOT / "docs/rules/README.md").read_text().splitlines()
    assert [each for each in lines if each.startswith("| [")] == [*map(table_row, RULES.values())]
    assert {path.stem for path in ROOT.glob("docs/rules/*.md")} == {"README", *RULES}


@pytest.mark.parametrize("name", [name for name in RULES if RULES[name].example])
def test_the_examples_hold(name):
    rule, chosen = RULES[name], ["default", name]
    bad, good = map(iga_deps.parse, examples(rule))
    found = iga_deps.lint(bad, strict=True, select=chosen)
    assert {(each.rule, each.severity) for each in found} == {(rule.name, rule.severity)}
    assert all(each.help and not re.search(r"<\w+>", each.message) for each in found)
    assert bool(iga_deps.lint(bad, select=chosen)) != rule.strict_only
    assert iga_deps.lint(good, strict=True, select=chosen) == []
