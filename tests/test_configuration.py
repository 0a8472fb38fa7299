"""`[tool.iga-deps]`, `--config` and `--dump-config`."""

import tomllib
from pathlib import Path

import pytest

from support import BAD, bundled, write

NAMELESS = BAD.partition("\n")[2]


def settings(cli, *arguments):
    (table,) = tomllib.loads(cli("assign", "--dump-config", *arguments).out)["kernel"]
    return table


def test_the_nearest_pyproject_counts(cli):
    write("pyproject.toml", '[tool.iga-deps]\nplatform = "xe2"\nexclude = ["a/old"]')
    write("a/pyproject.toml", '[project]\nname = "other"')
    write("b/pyproject.toml", '[tool.iga-deps]\nplatform = "xe3"\nignore = ["read-after-write"]')
    for name in ("a/k.asm", "a/old/k.asm", "b/k.asm"):
        write(name, NAMELESS)
    assert settings(cli, "a")["platform"] == "xe2" and settings(cli, "b")["platform"] == "xe3"
    assert (cli("lint", "a").status, cli("lint", "b").status) == (1, 0)


def test_options_outrank_the_file_and_the_file_the_configuration(cli):
    write("c.toml", 'platform = "xe2"\ngrf = 256\nmacros = "none"')
    write("k.asm", BAD)
    table = settings(cli, "k.asm", "--config", "c.toml", "--macros", "reuse")
    assert (table["platform"], table["grf"], table["macros"]) == ("xehpc", 256, "reuse")


def test_a_dump_says_where_each_setting_came_from(cli):
    write("k.asm", "//.thread_config numGRF=256\n" + BAD)
    out = cli("assign", "k.asm", "--without", "send-early-src", "--dump-config").out
    assert {
        'platform = "xehpc" # from //.platform',
        'mode = "FourReduction" # from the platform',
        "grf = 256 # from //.thread_config",
        "tokens = 32 # from the platform",
        '"dpas-src2-full", # from the platform',
        '"send-early-src", # from the command line',
        'macros = "auto" # from the default',
    } <= {" ".join(line.split()) for line in out.splitlines()}


def test_a_dump_reproduces_the_output(cli):
    names = ["xehpc/block2d_m2n2-bf16_nn.asm", "xelp/features-branches.asm"]
    for name in names:
        write(f"in/{name}", bundled()[name])
    options = "--macros none --tokens 8 --reserve-tokens 1,2 --without send-early-src,fused-eu"
    write("saved.toml", cli("assign", "in", "--dump-config", *options.split()).out)
    cli("assign", "in", "--out-dir", "given", *options.split())
    cli("assign", "in", "--out-dir", "saved", "--config", "saved.toml")
    cli("assign", "in", "--out-dir", "plain")
    for name in names:
        given, saved, plain = (
            Path(each, name).read_bytes() for each in ("given", "saved", "plain")
        )
        assert given == saved != plain


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("macro = 'none'", "unknown key `macro`; did you mean `macros`?"),
        ("[[kernel]]\nname = 'k'\ntoken = 8", "unknown key `token`; did you mean `tokens`?"),
        ("[[kernel]]\ngrf = 128", "needs a `path` or a `name`"),
        ("grf = '128'", "`grf`: Input should be a valid integer"),
        ("format = 2", "`format`"),
        ("grf = ", "not valid TOML"),
    ],
)
def test_a_bad_configuration(cli, content, message):
    write("c.toml", content)
    status, _, err = cli("assign", write("k.asm", BAD), "--config", "c.toml")
    assert status == 2 and err.startswith("c.toml: error: ") and message in err


def test_a_configuration_as_windows_saves_it(cli):
    write("pyproject.toml", '\ufeff[tool.iga-deps]\r\nplatform = "xe2"\r\n')
    assert settings(cli, write("k.asm", NAMELESS))["platform"] == "xe2"
