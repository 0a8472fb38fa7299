"""Compiles the hot modules with mypyc. Everything else is declared in pyproject.toml."""

import ast
import json
import marshal
import os
import re
import shutil
import sys
import sysconfig
import tempfile
import tomllib
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_ext import build_ext, customize_compiler, new_compiler
from setuptools.command.build_py import build_py
from setuptools.errors import CCompilerError, PlatformError

# These gain nothing from being compiled, or pydantic has to read their annotations.
INTERPRETED = (
    "api/",
    "binary/",
    "cli/",
    "emulator/",
    "server/",
    "frontend/addresses.py",
    "frontend/blocks.py",
    "frontend/interface.py",
    "frontend/lsc.py",
    "frontend/memory.py",
    "frontend/messages.py",
    "hardware/catalog.py",
    "hardware/platform.py",
    "hardware/schema.py",
)
COMPILED_EVEN_SO = (
    "binary/code.py",
    "binary/disassembler.py",
    "binary/dropped.py",
    "binary/dummies.py",
    "binary/elf.py",
    "binary/listing.py",
    "binary/walk.py",
    "binary/ze_info.py",
    "binary/zebin.py",
)
# Frontends call these, so `help` and their editors have to see the docstrings.
DOCUMENTED = ("allocator", "buffers", "builder", "integers", "operands")
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
LEVEL = os.environ.get("IGA_DEPS_OPT", "3")

# Each folder is a C file of its own, so that all cores compile. Link-time optimisation wins back
# the inlining between them. The time is spread over many small functions, which their error paths
# make too large for GCC's usual limits. Each set is used only if the toolchain accepts it.
TUNING = (
    ["-flto=auto"],
    ["--param=max-inline-insns-auto=80", "--param=inline-unit-growth=60"],
    ["-fno-plt"],
    # These shorten the build, and leave the code as fast as it was.
    ["-fno-schedule-insns2", "-fno-tree-vectorize", "-pipe"],
    ["--param=lto-partitions=16", "--param=ggc-min-heapsize=500000"],
)
# Optimising these would add a third to the build and gain nothing: code that runs on import, code
# that only passes on a call from Python, and modules whose time goes to strings and patterns.
COLD_MODULES = "preprocessor|replacements|settings|snippets|unitrace|verdict"
# These are optimised only lightly, which shortens the build. Parsing, assigning and linting spend
# next to no time in them.
WARM_MODULES = {
    "assigner": "notes|padding|phases|safety/(chains|joins|macros|reordered|workarounds)",
    "binary": ".*",
    "deps": "dpas/macros|ordering/.*|register_names|unknowns",
    "frontend": (
        "allocator|annotations|buffers|capabilities|expansion|extents|integers|prologue|rows"
        "|rules/(dropped|lengths|messages)"
    ),
    "hardware": "upgrade",
    "isa": "encoding|opcodes",
    "kernel": "markers",
    "linter": "diagnostic|(fixes|messages)/.*|needless/notes|paths/decisions|rules|workarounds",
    "reports": ".*",
    "scheduler": ".*",
    "text": "expansion|expressions|mnemonics|output|reordering",
}
# A frontend calls these from Python for every instruction.
CALLED_OFTEN = "frontend___operands|builder"
COLD_NAMES = rf"__top_level__|CPy(?:Exec_|Init|Py_(?!{CALLED_OFTEN})|Def_(?:{COLD_MODULES})___)"
COLD = rf"(?m)^extern .*(?:{COLD_NAMES})\w*\(.*"
# The paths that call these raise an exception. Told so, the compiler moves them out of the way.
FAILURES = ("CPy_AddTraceback", "CPy_TypeErrorTraceback", "CPy_AttributeError", "PyErr_SetString")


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


def is_compiled(path):
    name = path.relative_to("iga_deps").as_posix()
    return name in COMPILED_EVEN_SO or not (path.stem == "__init__" or name.startswith(INTERPRETED))


def extensions():
    """The engine, and for each module a stub that imports it from there."""
    from mypyc.build import mypycify

    paths = sorted(filter(is_compiled, Path("iga_deps").glob("*/**/*.py")))
    options = ["--config-file=", "--strict", "--follow-imports=silent", "--ignore-missing-imports"]
    engine, *stubs = mypycify(
        [*options, *map(Path.as_posix, paths)],
        opt_level=LEVEL,
        debug_level="0",
        multi_file=True,
        group_name="iga_deps.engine",
    )
    engine.include_dirs.append("build/iga_deps")
    for module in DOCUMENTED:
        keep_docstrings(module)
    if os.name == "posix":
        tune(engine)
        merge_stubs(stubs)
    return [engine, *stubs]


def keep_docstrings(module):
    """mypyc gives each function only its signature. Append the docstring of that name."""
    tree = ast.parse(Path(f"iga_deps/frontend/{module}.py").read_text(encoding="utf-8"))
    definitions = [n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef | ast.ClassDef)]
    docstrings = {each.name: ast.get_docstring(each) or "" for each in definitions}
    path = Path(f"build/__native_iga_deps___frontend___{module}.c")
    signature = r'PyDoc_STR\(("(\w+)\(.*?--\\n\\n")'
    code = re.sub(
        signature,
        lambda found: f"{found[0]} {json.dumps(docstrings.get(found[2], ''))}",
        path.read_text(),
    )
    path.write_text(code)


def function_name(declaration):
    return re.search(r"(\w+)\(", declaration)[1]


def is_warm(source):
    module = Path(source).stem.removeprefix("__native_iga_deps___").replace("___", "/")
    package, _, name = module.partition("/")
    return package in WARM_MODULES and re.fullmatch(WARM_MODULES[package], name)


def warm_functions(sources):
    code = "".join(Path(source).read_text() for source in filter(is_warm, sources))
    return set(re.findall(r"(?m)^\w.*?\b(CPyDef_\w+)\(.*\{$", code))


def tune(engine):
    """Files are written only if they change, so that a second install compiles nothing."""
    from mypyc.build import write_file

    tuning = [flag for flags in TUNING if LEVEL != "0" and builds(flags) for flag in flags]
    # A new warning about generated code should not stop an install.
    flags = engine.extra_compile_args = engine.extra_link_args = [
        *engine.extra_compile_args,
        *tuning,
        "-w",
    ]
    header = Path("build/iga_deps/__native_internal_engine.h")
    prelude = [
        f"// {version('mypy')} {' '.join(flags)}",
        '#include "__native_engine.h"',
        f'#include "{header.name}"',
    ]
    cold = re.findall(COLD, header.read_text())
    prelude += [f'__attribute__((cold, optimize("O0"))) {declaration}' for declaration in cold]
    warm = warm_functions(engine.sources) - {function_name(each) for each in cold}
    prelude += [f'__attribute__((optimize("O1"))) __typeof__({f}) {f};' for f in sorted(warm)]
    prelude += [f"__attribute__((cold)) __typeof__({name}) {name};" for name in FAILURES]
    folders, others = defaultdict(list), []
    for source in engine.sources:
        module = re.search(r"__native_iga_deps___([a-z]+)___.*", source)
        if module:
            folders[f"build/{module[1]}.c"].append(f'#include "{module[0]}"')
        else:
            others.append(source)
    for path, includes in folders.items():
        write_file(path, "\n".join([*prelude, *includes, ""]))
    # mypyc may order its output differently each time, so the Python source decides what is new.
    engine.depends = ["setup.py", *map(str, Path("iga_deps").rglob("*.py"))]
    engine.sources = [*folders, *others]


def merge_stubs(stubs):
    """One library serves all the modules of a package, since starting the compiler is slow."""
    from mypyc.build import write_file

    packages = defaultdict(list)
    for stub in stubs:
        packages[stub.name.rpartition(".")[0]].append(stub)
    for package, members in packages.items():
        lines = []
        for number, stub in enumerate(members):
            # Each stub also defines this function, which only Windows needs.
            lines += ["#undef PyInit___init__", f"#define PyInit___init__ unused_{number}"]
            lines.append(f'#include "../{stub.sources[0]}"')
            stub.sources = [f"build/{package}.c"]
            stub.extra_compile_args = [*stub.extra_compile_args, "-O0"]
        write_file(f"build/{package}.c", "\n".join([*lines, ""]))


class BuildExtensions(build_ext):
    def build_extensions(self):
        compile_files = self.compiler.compile

        def compile_in_parallel(sources, **options):
            with ThreadPoolExecutor(CORES) as pool:
                objects = pool.map(lambda source: compile_files([source], **options), sources)
                return [each for (each,) in objects]

        self.compiler.compile = compile_in_parallel
        self.parallel = CORES
        self.build_each_once()
        # A stub from an earlier build would shadow a module that is no longer compiled.
        for stale in {*Path(self.build_lib).rglob("*.so")} - {*map(Path, self.get_outputs())}:
            stale.unlink()

    def build_each_once(self):
        """Extensions with the same sources are copies of one library."""
        everything = self.extensions
        originals = {tuple(each.sources): each for each in everything}
        self.extensions = list(originals.values())
        super().build_extensions()
        self.extensions = everything
        for each in everything:
            original = originals[tuple(each.sources)]
            if each is not original:
                shutil.copy(self.get_ext_fullpath(original.name), self.get_ext_fullpath(each.name))


class BuildModules(build_py):
    def run(self):
        """The platforms are also stored parsed, since importing tomllib would slow every start."""
        super().run()
        # An editor that finds a compiled module reads no source beside it, but it reads a stub.
        for module in DOCUMENTED:
            source = f"iga_deps/frontend/{module}.py"
            self.copy_file(source, str(Path(self.build_lib, source).with_suffix(".pyi")))
        folder = Path(self.build_lib, "iga_deps/platforms")
        paths = sorted(folder.glob("*.toml"))
        tables = {path.stem: tomllib.loads(path.read_text(encoding="utf-8")) for path in paths}
        (folder / "all.marshal").write_bytes(marshal.dumps(tables, 4))


reason = reason_to_interpret()
if reason:
    print(f"iga-deps: installing interpreted, which is slower: {reason}", file=sys.stderr)
# pip also runs this file for the metadata alone. In an editable install, compiled modules would
# shadow the source being edited.
is_building = not {"bdist_wheel", "build", "build_ext", "install"}.isdisjoint(sys.argv)
setup(
    packages=[*find_packages(include=["iga_deps*"]), "iga_deps.platforms"],
    package_dir={"iga_deps.platforms": "platforms"},
    ext_modules=extensions() if is_building and not reason else [],
    cmdclass={"build_ext": BuildExtensions, "build_py": BuildModules},
    # pip hides what a build prints, but it does show the version that it has installed.
    options={"egg_info": {"tag_build": "+interpreted"}} if reason else {},
)
