"""Finds the material and the tools that some tests need, and skips those tests without them."""

import fcntl
import os
import shutil
import subprocess
import tarfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

import iga_deps
from iga_deps.cli import settings as settings_module
from iga_deps.cli.main import main
from iga_deps.isa import swsb
from intel_runtime import runtime  # noqa: F401

ROOT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("IGA_DEPS_SHARED", ROOT.parent / "shared"))
COMPILED = not swsb.__file__.endswith(".py")
# A process that a test starts runs the same package as the test.
os.environ["PYTHONPATH"] = str(Path(iga_deps.__file__).parents[1])

_ALWAYS = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=60 if COMPILED else 12, **_ALWAYS)
settings.register_profile("long", max_examples=3000, **_ALWAYS)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_collection_modifyitems(items):
    """CI runs the tests both compiled and interpreted, so those left out here still run there."""
    if COMPILED:
        items[:] = [each for each in items if not each.get_closest_marker("interpreted")]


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


class Corpus:
    """Stands for a folder with `dev`, `public`, `current` and `field`, each with PLATFORM/NAME.asm.

    `corpus / "current/xe3"` is a path. Each archive is unpacked when it is first asked for.
    """

    NAMES = ("dev", "public", "current", "field")

    def __init__(self, archives, folder):
        self.archives, self.folder = archives, folder

    def __truediv__(self, relative):
        name = Path(relative).parts[0]
        with (self.folder / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # Another worker may be unpacking it.
            if not (self.folder / name).exists():
                with tarfile.open(self.archives / f"{name}.tar.xz") as archive:
                    archive.extractall(self.folder / f"{name}.partial", filter="data")
                (self.folder / f"{name}.partial").rename(self.folder / name)
        return self.folder / relative

    def glob(self, pattern, names=NAMES):
        """The sorted paths that match a pattern, such as `xe2/*.asm`, in each named corpus."""
        return sorted(path for name in names for path in (self / name).glob(pattern))


@pytest.fixture(scope="session")
def corpus(shared, tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    # Each worker of a parallel run has a folder of its own inside that of the run.
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "corpus"
    folder.mkdir(exist_ok=True)
    return Corpus(shared / "corpus", folder)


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


IGA_FLAGS = {
    "xelp": ["-p=12p1"],
    "xehp": ["-p=12p5"],
    "xehpg": ["-p=12p71"],
    "mtl": ["-p=12p71", "-Xswsb-mode=7"],
    "xehpc-early": ["-p=12p72"],
    "xehpc": ["-p=12p72"],
    "xe2": ["-p=2"],
    "xe3": ["-p=3"],
    "xe3p": ["-p=3pxpc"],
}


@cache
def _has_current_iga64():
    """Older ones, such as Debian 12's, read and refuse other text than the tests expect."""
    command = ["iga64", *IGA_FLAGS["xe3p"], "-Xlist-ops"]
    return shutil.which("iga64") and subprocess.run(command, capture_output=True).returncode == 0


class Iga:
    """Runs Intel's assembler."""

    def __init__(self, folder):
        self.folder = folder

    def run(self, platform, data, *flags):
        """The output file's bytes, and the messages. Fails the test if iga64 does."""
        source, output = self.folder / "input", self.folder / "output"
        source.write_bytes(data.encode() if isinstance(data, str) else data)
        command = ["iga64", *IGA_FLAGS[platform], *flags, source, "-o", output]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stderr[:2000]
        return output.read_bytes(), done.stderr

    def assemble(self, platform, text, *flags):
        return self.run(platform, text, "-a", *flags)[0]

    def disassemble(self, platform, code, *flags):
        return self.run(platform, code, "-d", *flags)[0].decode()


@pytest.fixture
def iga64(tmp_path):
    if not _has_current_iga64():
        pytest.skip("needs a current iga64 on PATH: .ci/current-igc fetches one")
    return Iga(tmp_path)


class Ocloc:
    """Runs Intel's offline compiler in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder

    def run(self, *arguments, **environment):
        """What it prints. Fails the test if ocloc does."""
        done = subprocess.run(
            ["ocloc", *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            errors="replace",
        )
        assert done.returncode == 0, (done.stdout + done.stderr)[:2000]
        return done.stdout

    def compile(self, source, device, *arguments, **environment):
        """The path of the program that OpenCL C text compiles to, for a device such as `ptl`."""
        (self.folder / "program.cl").write_text(source)
        names = ["-file", "program.cl", "-output", device, "-output_no_suffix"]
        self.run("compile", "-exclude_ir", "-device", device, *names, *arguments, **environment)
        return self.folder / f"{device}.bin"


@pytest.fixture
def ocloc(tmp_path_factory):
    if not shutil.which("ocloc") or not _has_current_iga64():
        pytest.skip("needs a current ocloc on PATH")
    return Ocloc(tmp_path_factory.mktemp("ocloc"))
