"""Each job through each interface, as something that can be timed."""

import gc
import re
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import iga_deps
import replay
from iga_deps import IgaDepsError, Kernel
from iga_deps.binary import library
from iga_deps.reports import edge_formats
from iga_deps.reports.listing import as_text
from iga_deps.reports.listing_json import as_json_text
from iga_deps.reports.page import html_page
from samples import Sample
from stopwatch import Time, time_commands

Timer = Callable[[], Time]
_ASSIGNING = ("assign", "reassign", "keep")
_COMMANDS = {
    "assign": ["assign"],
    "reassign": ["assign"],
    "keep": ["assign", "--keep"],
    "lint": ["lint"],
    "strict": ["lint", "--strict"],
    "errors": ["lint"],
    "fix": ["lint", "--fix"],
    "explain": ["explain"],
    "json": ["explain", "--format=json"],
    "html": ["explain", "--format=html"],
    "against": ["explain", "--against"],
    "deps": ["deps"],
    "usage": ["usage"],
}


def timer(job: str, via: str, samples: list[Sample], folder: Path) -> Timer:
    """Raises `IgaDepsError` for a job that the interface or the machine does not offer."""
    if (job == "fields" and via != "binary") or (job == "fix" and via == "binary"):
        raise IgaDepsError(f"there is no {job} through {via}")
    if via == "command":
        return partial(_time_command, job, samples, folder)
    if via == "binary":
        return _binary_timer(job, samples, folder)
    prepare = _from_text if via == "python" else _from_builder
    return partial(time_calls, [prepare(job, sample) for sample in samples])


def peer_timer(job: str, samples: list[Sample], folder: Path) -> Timer | None:
    """`iga64 -a -Xauto-deps` on the stripped text or, beside the field arrays, `iga64 -d`."""
    commands = []
    for number, sample in enumerate(samples):
        if sample.peer is None:
            return None
        path = folder / f"peer{number}"
        if job == "fields":
            path.write_bytes(library.assemble(sample.annotated, sample.target))
        else:
            path.write_bytes(sample.stripped)
        options = ["-d"] if job == "fields" else ["-a", "-Xauto-deps"]
        commands.append([*sample.peer, *options, str(path), "-o", str(folder / "peer.out")])
    return partial(time_commands, commands)


def bare_start() -> Time:
    return time_commands([[sys.executable, "-c", "pass"]])


def _input(job: str, sample: Sample) -> bytes:
    if job == "assign":
        return sample.given
    if job == "errors":
        return sample.stripped
    if job != "fix":
        return sample.annotated
    # One mistake: a wait for a result, from the middle on, is weakened to one for the sources.
    text = sample.annotated
    wait = re.compile(rb"(?<=\{\$\d)\.dst\}").search(text, len(text) // 2)
    return text if wait is None else text[: wait.start()] + b".src}" + text[wait.end() :]


def _do(job: str, sample: Sample, kernel: Kernel, result: str) -> object:
    """`result` is the form in which an assignment is wanted."""
    if job in _ASSIGNING:
        assigned = iga_deps.assign(kernel, keep=job == "keep", macros=sample.macros)
        if result == "steps":
            return [(step.before, step.field) for step in assigned.steps]
        return getattr(assigned, result)
    if job == "fix":
        return iga_deps.fix(kernel)
    if job in ("explain", "against"):
        return as_text(iga_deps.explain(kernel, against=kernel if job == "against" else None), None)
    if job == "json":
        return as_json_text(iga_deps.explain(kernel), None)
    if job == "html":
        return html_page("{{}}{{}}", [iga_deps.explain(kernel)], [None])
    if job == "deps":
        return edge_formats.as_text(iga_deps.dependencies(kernel))
    if job == "usage":
        return str(iga_deps.usage(kernel))
    return iga_deps.lint(kernel, strict=job == "strict")


def _from_text(job: str, sample: Sample) -> Callable[[], object]:
    text = _input(job, sample)
    return lambda: _do(job, sample, sample.parse(text), "data")


def _from_builder(job: str, sample: Sample) -> Callable[[], object]:
    text = sample.stripped if job == "assign" else _input(job, sample)  # a frontend writes no waits
    script = replay.calls(sample.parse(text), annotations=True)
    return lambda: _do(job, sample, replay.rebuild(script, sample.target), "steps")


def time_calls(calls: list[Callable[[], object]]) -> Time:
    gc.collect()
    gc.freeze()  # the driver's own objects are not the job's to trace
    start = time.process_time()
    for call in calls:
        call()
    seconds = time.process_time() - start
    gc.unfreeze()
    return Time(seconds)


def _time_command(job: str, samples: list[Sample], folder: Path) -> Time:
    """One process for all kernels, where the command takes several."""
    inputs = folder / "inputs"
    inputs.mkdir(exist_ok=True)
    paths = [inputs / f"{number}.asm" for number in range(len(samples))]
    for path, sample in zip(paths, samples, strict=True):
        path.write_bytes(_input(job, sample))
    name, *options = _COMMANDS[job]
    command = [sys.executable, "-P", "-m", "iga_deps", name]
    command += [*(f"--without={each}" for each in samples[0].without), *options]
    if name in ("explain", "deps", "usage"):
        files = 2 if job == "against" else 1
        return time_commands([[*command, *[str(path)] * files] for path in paths])
    if job in _ASSIGNING:
        outputs = folder / "outputs"
        shutil.rmtree(outputs, ignore_errors=True)  # those of the run before
        command += ["--macros", samples[0].macros, "--out-dir", str(outputs)]
    return time_commands([[*command, "-j", "1", str(inputs)]], (0, 1))


def _binary_timer(job: str, samples: list[Sample], folder: Path) -> Timer:
    """Assigning writes machine code, and the rest read it. libiga64's own time is left out."""
    calls: list[Callable[[], object]] = []
    theirs: list[Callable[[], object]] = []
    for number, sample in enumerate(samples):
        platform = sample.target.platform
        if job in _ASSIGNING:
            calls.append(partial(_assemble, job, sample, _input(job, sample)))
            theirs.append(partial(library.assemble, sample.output, sample.target))
            continue
        code = library.assemble(_input(job, sample), sample.target)
        if job == "fields":
            calls.append(partial(_decode, sample, code))
        else:
            (folder / f"{number}.krn").write_bytes(code)
            calls.append(partial(_load, job, sample, folder / f"{number}.krn"))
            theirs.append(partial(library.disassemble, code, platform))
    return lambda: Time(max(time_calls(calls).seconds - time_calls(theirs).seconds, 1e-6))


def _assemble(job: str, sample: Sample, text: bytes) -> object:
    return _do(job, sample, sample.parse(text), "binary")


def _decode(sample: Sample, code: bytes) -> object:
    return iga_deps.FieldArrays(code, sample.target.platform).decode()


def _load(job: str, sample: Sample, path: Path) -> object:
    target = sample.target
    (kernel,) = iga_deps.load(path, platform=target.platform, grf=target.grfs)
    return _do(job, sample, kernel, "data")
