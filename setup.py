"""Compiles the hot modules with mypyc. Everything else is declared in pyproject.toml."""

import os
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_ext import build_ext, customize_compiler, new_compiler
from setuptools.errors import CCompilerError, PlatformError

# These gain nothing from being compiled, or pydantic has to read their annotations.
INTERPRETED = (
    "api/",
    "binary/",
    "cli/",
    "server/",
    "hardware/catalog.py",
    "hardware/platform.py",
    "hardware/schema.py",
)
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
LEVEL = os.environ.get("IGA_DEPS_OPT", "3")

# Each module is a C file of its own, so that all cores compile. Link-time optimisation wins back
# the inlining between them. The time is spread over many small functions, which their error paths
# make too large for GCC's usual limits. Each set is used only if the toolchain accepts it.
TUNING = (
    ["-flto=auto"],
    ["--param=max-inline-insns-auto=80", "--param=inline-unit-growth=60"],
    ["-fno-plt"],
)


def builds(flags):
    """Whether the C compiler can make an extension module with these flags."""
    compiler = new_compiler()
    customize_compiler(compiler)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "probe.c")
        source.write_text("#include <Python.h>\n")
        headers = [sysconfig.get_path("include")]
        try:
            objects = compiler.compile([str(source)], folder, [], headers, extra_postargs=flags)
            compiler.link_shared_object(objects, "probe", folder, extra_postargs=flags)
        except (CCompilerError, PlatformError):
            return False
    return True


def reason_to_interpret():
    if os.environ.get("IGA_DEPS_INTERPRETED", "0") not in ("", "0"):
        return "IGA_DEPS_INTERPRETED is set"
    # pre-commit installs a hook into an environment with such a name.
    if Path(os.environ.get("VIRTUAL_ENV", "")).name.startswith("py_env-"):
        return "a pre-commit hook should not wait for a compiler"
    return "" if builds([]) else "there is no C compiler with Python's headers"


def extensions():
    if reason := reason_to_interpret():
        print(f"iga-deps: installing interpreted, which is slower: {reason}", file=sys.stderr)
        return []
    from mypyc.build import mypycify

    paths = [
        path.as_posix()
        for path in sorted(Path("iga_deps").glob("*/**/*.py"))
        if path.stem != "__init__"
        and not path.relative_to("iga_deps").as_posix().startswith(INTERPRETED)
    ]
    options = ["--config-file=", "--strict", "--follow-imports=silent", "--ignore-missing-imports"]
    return mypycify(
        [*options, *paths],
        opt_level=LEVEL,
        debug_level="0",
        multi_file=True,
        group_name="iga_deps.engine",
    )


class BuildExtensions(build_ext):
    def run(self):
        # In an editable install, compiled modules would shadow the source being edited.
        if not self.editable_mode:
            super().run()

    def build_extensions(self):
        compile_files = self.compiler.compile

        def compile_in_parallel(sources, **options):
            with ThreadPoolExecutor(CORES) as pool:
                objects = pool.map(lambda source: compile_files([source], **options), sources)
                return [each for (each,) in objects]

        self.compiler.compile = compile_in_parallel
        self.parallel = CORES
        super().build_extensions()

    def build_extension(self, extension):
        # One extension is the engine. The others only import a module from it.
        if len(extension.sources) > 1:
            extension.include_dirs.append("build/iga_deps")
        if len(extension.sources) > 1 and self.compiler.compiler_type == "unix":
            tuning = [flag for flags in TUNING if LEVEL != "0" and builds(flags) for flag in flags]
            # A new warning about generated code should not stop an install.
            flags = [*extension.extra_compile_args, *tuning, "-Wno-error"]
            extension.extra_compile_args = extension.extra_link_args = flags
        super().build_extension(extension)


setup(
    packages=[*find_packages(include=["iga_deps*"]), "iga_deps.platforms"],
    package_dir={"iga_deps.platforms": "platforms"},
    ext_modules=extensions(),
    cmdclass={"build_ext": BuildExtensions},
)
