"""`run`, `run_launch` and `execute`, which execute a kernel on the CPU."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypedDict, Unpack

import numpy as np

from iga_deps.api.loading import is_machine_code, read_file, with_extension
from iga_deps.api.options import TargetOptions, argument_layer
from iga_deps.api.run_reports import KernelFault as KernelFault
from iga_deps.api.run_reports import Run as Run
from iga_deps.binary.elf import MAGIC, Elf
from iga_deps.binary.image import Code
from iga_deps.binary.loader import Copy, Loaded, MachineCode, placed_at
from iga_deps.binary.zebin import Zebin
from iga_deps.emulator.bare import Setup
from iga_deps.emulator.launch.arguments import Arguments, grid_of
from iga_deps.emulator.launch.arguments import LocalMemory as LocalMemory
from iga_deps.emulator.launch.dispatch import Dispatch
from iga_deps.emulator.launch.files import Launch as Launch
from iga_deps.emulator.launch.files import load_numpy as load_numpy
from iga_deps.emulator.launch.files import read_launch as read_launch
from iga_deps.emulator.launch.interface import IMAGE, Interface
from iga_deps.emulator.machine import DEFAULT_MAX_STEPS as DEFAULT_MAX_STEPS
from iga_deps.emulator.machine import Job, Machine, Options
from iga_deps.emulator.registers import Array
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.settings import FUNCTION_HOLDER, Request
from iga_deps.isa.opcodes import Form
from iga_deps.kernel.kernel import Kernel

Source = str | os.PathLike[str] | bytes | bytearray
_DEFAULT_LOCAL_BYTES = 64 << 10


class RunOptions(TypedDict, total=False):
    seed: int  # of the junk that registers and local memory start with
    max_steps: int  # the instructions that one thread may execute
    trace: int | None  # the number of the thread whose `path` is wanted
    progress: Callable[[int, int, int], None] | None  # threads ended, of all; instructions


def run(
    program: Source,
    global_size: Any,
    local_size: Any,
    *arguments: Any,
    kernel: str | None = None,
    member: str | None = None,
    platform: str | None = None,
    code: Kernel | None = None,
    check: bool = True,
    **options: Unpack[RunOptions],
) -> Run:
    """Launch a kernel of a zebin, given as a path or as bytes. Arrays change in place.

    `code` runs in place of the kernel's own. With `check`, a race or a fault raises `KernelFault`.
    """
    launch = Launch(global_size, local_size, list(arguments), kernel)
    return _checked(launched(*_opened(program, platform), launch, member, options, code), check)


def run_launch(
    program: Source,
    launch: str | os.PathLike[str],
    *,
    kernel: str | None = None,
    member: str | None = None,
    platform: str | None = None,
    code: Kernel | None = None,
    check: bool = True,
    **options: Unpack[RunOptions],
) -> Run:
    """Like `run` for a launch file, whose expected results are checked too."""
    read = read_launch(os.fspath(launch))
    read = read._replace(kernel=kernel or read.kernel)
    return _checked(launched(*_opened(program, platform), read, member, options, code), check)


def execute(
    kernel: Kernel,
    registers: Mapping[str, Any] | None = None,
    memory: Mapping[int, Array] | None = None,
    *,
    surfaces: Mapping[int, Array] | None = None,
    threads: int = 1,
    mask: int | None = None,
    local_bytes: int = _DEFAULT_LOCAL_BYTES,
    check: bool = True,
    **options: Unpack[RunOptions],
) -> Run:
    """Run any kernel from its first instruction, as one work-group.

    `registers` go by name, `memory` by address, and `surfaces` by index or handle. The arrays of
    the last two change in place, and `Run.read` gives registers. The execution `mask` is by
    default that of all the channels which an instruction without `(W)` has.
    """
    setup = Setup(kernel, threads, mask, local_bytes)
    for name, value in (registers or {}).items():
        setup.set_registers(name, value)
    setup.map_memory(memory or {}, surfaces or {})
    machine = _ran(setup.job(), options)
    setup.arrays.write_back()
    return _checked(Run(machine, (), []), check)


def launched(
    data: bytes,
    path: str,
    request: Request,
    launch: Launch,
    member: str | None,
    options: RunOptions,
    code: Kernel | None = None,
) -> Run:
    """What the calls and the command share. The arrays of `launch` change in place."""
    loaded = _chosen(data, path, request, launch.kernel, member, code)
    kernel, image = loaded.kernel, loaded.program()

    def decode(name: str) -> tuple[Kernel, Code]:
        other = _chosen(image, path, request, name, None)
        return other.kernel, other.code

    with placed_at(path):
        zebin = _zebin(image)
        assert zebin.info_section is not None
        interface = Interface(zebin.info_section.data, loaded.code.name)
        _refuse_images(kernel, interface)
        grid = grid_of(launch.global_size, launch.local_size, interface)
        arguments = Arguments(launch.arguments, interface)
        job = Dispatch(kernel, interface, grid, arguments).job(zebin, loaded.code, decode)
    machine = _ran(job, options)
    arguments.arrays.write_back()
    ignored = [f"the launch's key `{key}` means nothing" for key in launch.ignored]
    result = Run(machine, grid.groups[: grid.dimensions], ignored + arguments.warnings)
    result.launch = launch._replace(
        kernel=loaded.code.name, local_size=grid.local_size[: grid.dimensions]
    )
    if result.is_complete:
        result.mismatches = launch.mismatches()
    return result


def copied(launch: Launch) -> Launch:
    """The same launch with arrays of its own, so that a run leaves this one as it is."""
    copies = [each.copy() if isinstance(each, np.ndarray) else each for each in launch.arguments]
    return launch._replace(arguments=copies)


def _opened(program: Source, platform: str | None) -> tuple[bytes, str, Request]:
    request = Request([argument_layer(TargetOptions(platform=platform))], [])
    if isinstance(program, bytes | bytearray):
        return bytes(program), "<program>", request
    if not isinstance(program, str | os.PathLike):
        raise IgaDepsError(
            "a launch needs a zebin, as its path or its bytes; `execute` runs a Kernel"
        )
    return read_file(os.fspath(program)), os.fspath(program), request


def _chosen(
    data: bytes,
    path: str,
    request: Request,
    name: str | None,
    member: str | None,
    code: Kernel | None = None,
) -> Loaded:
    if not is_machine_code(data, path):
        raise IgaDepsError(
            "this is text, and a launch needs a zebin, whose `.ze_info` describes the arguments;"
            " name the zebin, and give the text with --code",
            path,
        )
    file = MachineCode(data, path, with_extension(path, request), name, member)
    copies = file.distinct_copies()
    if name is None:
        copies = [each for each in copies if each.name not in (FUNCTION_HOLDER, ".text")]
    if not copies:
        raise IgaDepsError("it holds only functions, and a launch needs a kernel", path)
    if len(copies) > 1:
        choice = file.how_to_choose(copies)
        raise IgaDepsError(
            f"a launch runs one kernel, and this has {len(copies):,}: {choice}", path
        )
    return file.decoded(copies[0], True) if code is None else _replaced(file, copies[0], code)


def _replaced(file: MachineCode, copy: Copy, kernel: Kernel) -> Loaded:
    """The kernel's own code is not decoded, so this works without libiga64."""
    if not len(kernel):
        raise IgaDepsError("this has no instructions to run", kernel.path)
    platforms = [each.name for each in file.platforms(copy.member, copy.name)]
    if kernel.target.name not in platforms:
        theirs = " or ".join(platforms) or "an unknown GPU"
        message = f"this is for {kernel.target.name}, and {file.path} is for {theirs}"
        raise IgaDepsError(message, kernel.path)
    program = partial(file.program, copy.member)
    return Loaded(kernel, file.codes(copy.member)[copy.number], copy, program)


def _zebin(image: bytes) -> Zebin:
    zebin = Zebin(Elf(image)) if image.startswith(MAGIC) else None
    if zebin is None or zebin.info_section is None:
        raise IgaDepsError("a launch needs a zebin, whose `.ze_info` describes the arguments")
    return zebin


def _refuse_images(kernel: Kernel, interface: Interface) -> None:
    """No launch can give such an argument, so the refusal does not wait for the instruction."""
    images = [each for each in interface.parameters if each.kind is IMAGE]
    if not images:
        return
    message = f"samplers and images are not emulated, and {images[0]} is one"
    for index, instruction in enumerate(kernel.instructions):
        operation = instruction.operation
        if operation.form is Form.SEND and operation.function in ("smpl", "tgm"):
            raise kernel.error(index, f"cannot run this: {message}")
    raise IgaDepsError(message)


def _ran(job: Job, options: RunOptions) -> Machine:
    settings, threads = Options(**options), job.groups * job.group_size
    if settings.trace is not None and not 0 <= settings.trace < threads:
        raise IgaDepsError(f"there is no thread {settings.trace}; the last is {threads - 1}")
    machine = Machine(job, settings)
    machine.run()
    return machine


def _checked(result: Run, check: bool) -> Run:
    if check and result.failed:
        raise KernelFault(result)
    return result
