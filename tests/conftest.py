"""Finds the material and the tools that some tests need, and skips those tests without them."""

import os
import shutil
import subprocess
import tarfile
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

import iga_deps
from iga_deps.cli import settings as settings_module
from iga_deps.cli.main import main
from iga_deps.isa import swsb

ROOT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("IGA_DEPS_SHARED", ROOT.parent / "shared"))
COMPILED = not swsb.__file__.endswith(".py")
# A process that a test starts runs the same package as the test.
os.environ["PYTHONPATH"] = str(Path(iga_deps.__file__).parents[1])

_ALWAYS = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=60 if COMPILED else 12, **_ALWAYS)
settings.register_profile("long", max_examples=3000, **_ALWAYS)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("IGA_DEPS_NO_SKIPS") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("IGA_DEPS_NO_SKIPS is set, and a test was skipped", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "corpus").is_dir():
        pytest.skip("needs the corpus and the vectors: set IGA_DEPS_SHARED")
    return SHARED


@pytest.fixture(scope="session")
def corpus(shared, tmp_path_factory):
    """A folder with `dev` and `public`, each holding PLATFORM/NAME.asm."""
    folder = tmp_path_factory.mktemp("corpus")
    for name in ("dev", "public"):
        with tarfile.open(shared / "corpus" / f"{name}.tar.xz") as archive:
            archive.extractall(folder / name, filter="data")
    return folder


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capfdbinary):
    """Runs the command within this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        settings_module._read_configuration.cache_clear()
        settings_module._nearest_configuration.cache_clear()
        try:
            status = main([str(each) for each in arguments])
        except SystemExit as stop:
            status = stop.code
        return Outcome(
            status, *(each.decode(errors="replace") for each in capfdbinary.readouterr())
        )

    return run


class Iga:
    """Runs Intel's assembler."""

    def __init__(self, program, flags, folder):
        self.program, self.flags, self.folder = program, flags, folder

    def run(self, platform, data, *flags):
        """The output file's bytes, and the messages. Fails the test if iga64 does."""
        source, output = self.folder / "input", self.folder / "output"
        source.write_bytes(data.encode() if isinstance(data, str) else data)
        command = [self.program, *self.flags[platform], *flags, source, "-o", output]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stderr[:2000]
        return output.read_bytes(), done.stderr

    def assemble(self, platform, text, *flags):
        return self.run(platform, text, "-a", *flags)[0]

    def disassemble(self, platform, code, *flags):
        return self.run(platform, code, "-d", *flags)[0].decode()


@pytest.fixture
def iga64(tmp_path):
    """Debian's iga64, for Xe-LP to XeHPC."""
    if not shutil.which("iga64"):
        pytest.skip("needs iga64: apt-get install libigc-tools")
    names = {"xelp": "12p1", "xehp": "12p5", "xehpg": "12p71", "mtl": "12p71"}
    names |= {"xehpc-early": "12p72", "xehpc": "12p72"}
    return Iga("iga64", {platform: [f"-p={name}"] for platform, name in names.items()}, tmp_path)


@pytest.fixture
def newer_iga64(tmp_path):
    """An iga64 that also knows MTL's mode and Xe2."""
    program = os.environ.get("IGA_DEPS_NEWER_IGA64")
    if not program:
        pytest.skip("needs an iga64 with Xe2: set IGA_DEPS_NEWER_IGA64")
    return Iga(program, {"mtl": ["-p=12p71", "-Xswsb-mode=7"], "xe2": ["-p=2"]}, tmp_path)
