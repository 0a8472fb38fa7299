"""Compiles the hot modules with mypyc. Everything else is declared in pyproject.toml."""

import os
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_ext import build_ext

COMPILED = [
    "isa",
    "hardware",
    "kernel",
    "text",
    "deps",
    "assigner",
    "linter",
    "frontend",
    "reports",
]
# These gain nothing from it, or pydantic has to read their annotations.
INTERPRETED = {
    "hardware/catalog",
    "hardware/platform",
    "hardware/schema",
}

# The time is spread over many small functions, which their error paths make too large for GCC to
# inline. Clang ignores these limits. A new warning about generated code should not stop an install.
UNIX_FLAGS = ["--param=max-inline-insns-auto=80", "--param=inline-unit-growth=60", "-Wno-error"]


def extensions():
    from mypyc.build import mypycify

    paths = [
        path.as_posix()
        for package in COMPILED
        for path in sorted(Path("iga_deps", package).glob("*.py"))
        if path.stem != "__init__" and f"{package}/{path.stem}" not in INTERPRETED
    ]
    return mypycify(
        [
            "--config-file=",
            "--strict",
            "--follow-imports=silent",
            "--ignore-missing-imports",
            *paths,
        ],
        opt_level=os.environ.get("IGA_DEPS_OPT", "3"),
        debug_level="0",
        group_name="iga_deps.engine",
    )


class BuildExtensions(build_ext):
    def run(self):
        # In an editable install, compiled modules would shadow the source being edited.
        if not self.editable_mode:
            super().run()

    def build_extension(self, extension):
        if self.compiler.compiler_type == "unix":
            extension.extra_compile_args = [*extension.extra_compile_args, *UNIX_FLAGS]
        super().build_extension(extension)


setup(
    packages=[*find_packages(include=["iga_deps*"]), "iga_deps.platforms"],
    package_dir={"iga_deps.platforms": "platforms"},
    ext_modules=extensions(),
    cmdclass={"build_ext": BuildExtensions},
)
