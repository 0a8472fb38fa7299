"""Assigns and checks the scoreboard (SWSB) annotations of Intel Xe GPU kernels."""

from importlib import import_module

__version__ = "0.3.0"

# With `typing` left out, `__main__` can switch the collector off before any large import.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from iga_deps.api.assigning import Assignment as Assignment
    from iga_deps.api.assigning import assign as assign
    from iga_deps.api.assigning import strip as strip
    from iga_deps.api.building import link as link
    from iga_deps.api.linting import fix as fix
    from iga_deps.api.linting import lint as lint
    from iga_deps.api.loading import load as load
    from iga_deps.api.loading import parse as parse
    from iga_deps.api.patching import Program as Program
    from iga_deps.api.patching import extract as extract
    from iga_deps.api.patching import list_kernels as list_kernels
    from iga_deps.api.patching import patch as patch
    from iga_deps.api.reporting import cost as cost
    from iga_deps.api.reporting import dependencies as dependencies
    from iga_deps.api.reporting import explain as explain
    from iga_deps.api.running import KernelFault as KernelFault
    from iga_deps.api.running import LocalMemory as LocalMemory
    from iga_deps.api.running import Run as Run
    from iga_deps.api.running import execute as execute
    from iga_deps.api.running import run as run
    from iga_deps.api.running import run_launch as run_launch
    from iga_deps.api.scheduling import schedule as schedule
    from iga_deps.api.usage import usage as usage
    from iga_deps.binary.fields import FieldArrays as FieldArrays
    from iga_deps.deps.depset import DepSet as DepSet
    from iga_deps.deps.dpas.macros import DpasMacroBuilder as DpasMacroBuilder
    from iga_deps.deps.instructions.footprints import DepSetBuilder as DepSetBuilder
    from iga_deps.errors import IgaDepsError as IgaDepsError
    from iga_deps.frontend.buffers import RegBuffer as RegBuffer
    from iga_deps.frontend.builder import KernelBuilder as KernelBuilder
    from iga_deps.hardware.platform import Platform as Platform
    from iga_deps.isa.instruction import Instruction as Instruction
    from iga_deps.isa.swsb import Swsb as Swsb
    from iga_deps.kernel.kernel import Kernel as Kernel
    from iga_deps.kernel.steps import Step as Step
    from iga_deps.linter.diagnostic import Diagnostic as Diagnostic

    list = list_kernels

# Each name is imported on first use, so that a command pays only for what it runs.
_MODULES = {
    "Assignment": "api.assigning",
    "assign": "api.assigning",
    "strip": "api.assigning",
    "fix": "api.linting",
    "lint": "api.linting",
    "load": "api.loading",
    "parse": "api.loading",
    "Program": "api.patching",
    "extract": "api.patching",
    "list_kernels": "api.patching",
    "patch": "api.patching",
    "cost": "api.reporting",
    "dependencies": "api.reporting",
    "explain": "api.reporting",
    "link": "api.building",
    "run": "api.running",
    "run_launch": "api.running",
    "execute": "api.running",
    "LocalMemory": "api.running",
    "KernelFault": "api.running",
    "Run": "api.running",
    "schedule": "api.scheduling",
    "usage": "api.usage",
    "FieldArrays": "binary.fields",
    "DepSet": "deps.depset",
    "DepSetBuilder": "deps.instructions.footprints",
    "DpasMacroBuilder": "deps.dpas.macros",
    "IgaDepsError": "errors",
    "RegBuffer": "frontend.buffers",
    "KernelBuilder": "frontend.builder",
    "Platform": "hardware.platform",
    "Instruction": "isa.instruction",
    "Swsb": "isa.swsb",
    "Kernel": "kernel.kernel",
    "Step": "kernel.steps",
    "Diagnostic": "linter.diagnostic",
}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        # Each command has a call of its name. In `__all__`, this one would shadow the builtin.
        if name == "list":
            return __getattr__("list_kernels")
        if name not in _MODULES:
            raise AttributeError(f"module 'iga_deps' has no attribute '{name}'")
        globals()[name] = getattr(import_module(f"iga_deps.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
