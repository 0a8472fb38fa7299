"""An explanation as JSON. The instructions are written directly, which is several times as fast
as making a dictionary of each. No name of a register, a wait or a rule needs escaping.
"""

import json
from json.encoder import encode_basestring_ascii as quoted

from librt.strings import StringWriter

from iga_deps.kernel.kernel import Kernel
from iga_deps.linter.diagnostic import Place
from iga_deps.reports.comparison import Comparison
from iga_deps.reports.explanation import Explanation, Row, Wait
from iga_deps.reports.loops import Loop
from iga_deps.reports.statements import json_places, source_lines, statement_text
from iga_deps.reports.timing import Cost


def as_json_text(
    explanation: Explanation,
    selected: list[int] | None,
    loop: Loop | None = None,
    is_summary: bool = False,
) -> str:
    """The kernel's entry of the document. The arguments choose instructions as for `as_text`."""
    kernel, samples = explanation.kernel, explanation.samples
    hottest = explanation.hottest_loop()
    summary = _figures(kernel, explanation.cost, explanation.errors)
    summary["timed_path"] = "launch" if explanation.path.is_real else "assumed"
    summary["loops"] = [
        _loop(kernel, each) | {"trips": explanation.trips(each)} for each in explanation.loops
    ]
    summary["hottest_loop"] = None if hottest is None else explanation.loops.index(hottest)
    if loop is not None:
        summary["chosen_loop"] = explanation.loops.index(loop)
    if explanation.against is not None:
        summary["against"] = _against(kernel, explanation.against)
    if samples is not None:
        summary["samples"] = samples.totals
    places, out = json_places(kernel), StringWriter()
    out.write(json.dumps(summary).removesuffix("}") + ', "costliest": [')
    for number, wait in enumerate(explanation.costliest(loop)):
        out.write(f"{', ' if number else ''}{{{places[wait.index]}, ")
        _write_wait(out, places, wait)
    out.write('], "instructions": [')
    sources = _sources(kernel)
    indices = list(explanation.indices(loop)) if selected is None else selected
    for number, index in enumerate([] if is_summary else indices):
        out.write(", {" if number else "{")
        _write_row(out, kernel, places, explanation.row(index))
        if samples is not None:
            out.write(', "sampled_waits": ')
            _write_waits(out, places, explanation.sampled_waits(index))
        out.write(sources[index])
    out.write("]}")
    return out.getvalue()


def _figures(kernel: Kernel, cost: Cost, errors: int) -> dict[str, object]:
    return {
        "path": kernel.path,
        "name": kernel.name,
        "platform": kernel.target.name,
        "errors": errors,
        "syncs": cost.syncs,
        "cycles": cost.cycles,
        "floor": cost.floor,
        "overhead": cost.overhead,
    }


def _place(kernel: Kernel, index: int) -> dict[str, object]:
    return Place(kernel, index).as_json()


def _stretch(kernel: Kernel, first: int, last: int) -> dict[str, object]:
    entry = _place(kernel, first)
    entry["last_line"], entry["last_pc"] = kernel.line(last), kernel.offsets()[last]
    return entry


def _loop(kernel: Kernel, loop: Loop) -> dict[str, object]:
    entry = _stretch(kernel, loop.first, loop.last)
    entry["depth"] = loop.depth
    timed: dict[str, object] = {
        "skips": [_stretch(kernel, skip.start, skip.stop - 1) for skip in loop.skips],
        "cycles_per_trip": loop.cycles_per_trip,
        "floor_per_trip": loop.floor_per_trip,
        "busiest_unit": loop.busiest_unit,
        "unit_cycles": loop.unit_cycles,
        "chain": [
            {
                "producer": _place(kernel, link.producer),
                "consumer": _place(kernel, link.consumer),
                "bytes": link.bytes,
                "carried": link.carried,
                "latency": link.latency,
            }
            for link in loop.chain
        ],
        "chain_cycles": loop.chain_cycles,
        "threads": loop.threads,
        "bound": loop.bound,
        "advice": loop.advice,
    }
    entry.update(timed if loop.bound else dict.fromkeys(timed))
    return entry


def _against(kernel: Kernel, old: Comparison) -> dict[str, object]:
    entry = _figures(old.kernel, old.cost, old.errors)
    entry["loops"] = [
        {
            "old": None if pair.old is None else _loop(old.kernel, pair.old),
            "new": None if pair.new is None else _loop(kernel, pair.new),
            "work": pair.work or None,
            "work_factor": pair.factor,
            "old_cycles": pair.old_cycles or None,
            "new_cycles": pair.new_cycles or None,
            "change": pair.change,
        }
        for pair in old.loops
    ]
    return entry


def _sources(kernel: Kernel) -> list[str]:
    """The last member of each instruction's entry, and the closing brace."""
    lines = source_lines(kernel)
    member = ', "source": null}'
    members: list[str] = []
    for index in range(len(kernel)):
        if lines and index in lines:
            file, line, text = lines[index]
            source = json.dumps({"file": file or None, "line": line, "text": text or None})
            member = f', "source": {source}}}'
        members.append(member)
    return members


def _write_text(out: StringWriter, key: str, text: str) -> None:
    """A member whose value needs no escaping, and is null if it is empty."""
    out.write(key)
    if text:
        out.write('"')
        out.write(text)
    out.write('"' if text else "null")


def _write_row(out: StringWriter, kernel: Kernel, places: list[str], row: Row) -> None:
    out.write(places[row.index])
    out.write(', "text": ')
    out.write(quoted(statement_text(kernel, row.index)))
    _write_text(out, ', "pipe": ', row.pipe)
    out.write(f', "runs": {row.runs}, "stall": {row.stall}')
    out.write(f', "reads": "{row.reads}", "writes": "{row.writes}", "waits": ')
    _write_waits(out, places, row.waits)
    _write_text(out, ', "macro": ', quoted(row.macro)[1:-1] if row.macro else "")
    if row.samples is not None:
        out.write(f', "samples": {json.dumps(row.samples) if row.samples else "{}"}')
        out.write(f', "caused": {row.caused}')


def _write_waits(out: StringWriter, places: list[str], waits: list[Wait]) -> None:
    out.write("[")
    for number, wait in enumerate(waits):
        out.write(", {" if number else "{")
        _write_wait(out, places, wait)
    out.write("]")


def _write_wait(out: StringWriter, places: list[str], wait: Wait) -> None:
    """Its members, and the closing brace."""
    out.write(f'"wait": {quoted(wait.text)}, "stall": {wait.stall}, "producers": [')
    for number, producer in enumerate(wait.producers):
        out.write(", {" if number else "{")
        out.write(places[producer.index])
        _write_text(out, ', "reason": ', producer.reason)
        _write_text(out, ', "registers": ', producer.registers)
        out.write(', "consumer": {')
        out.write(places[producer.consumer])
        out.write("}}")
    _write_text(out, '], "note": ', wait.note)
    out.write(f', "samples": {wait.samples}}}' if wait.samples else "}")
