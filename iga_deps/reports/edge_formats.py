"""Writes dependencies as text, as JSON and for Graphviz.

There are several edges to each instruction, and making an object for each would take most of the
time. So every format writes them straight from the columns of `Edges`.
"""

import json
from typing import Final

from librt.strings import StringWriter

from iga_deps.deps.ordering.edges import ORDER
from iga_deps.errors import counted, printable
from iga_deps.names import short_name
from iga_deps.reports.dependencies import KINDS, Dependencies
from iga_deps.reports.statements import json_places, statement_text

_DOT_STYLES: Final = ["", ', color="#c0392b"', ', color="#2471a3"', ', color="#808080"']
_NUMBERS: Final = [str(number) for number in range(256)]


def _number(value: int) -> str:
    """Most latencies are small, and a table is faster than `str`."""
    return _NUMBERS[value] if value < len(_NUMBERS) else str(value)


def as_text(found: Dependencies) -> str:
    """Each instruction, and below it what it depends on."""
    kernel, columns = found.kernel, found.columns
    places = [kernel.place(index) for index in range(len(kernel))]
    out = StringWriter()
    name = printable(short_name(kernel.name))
    out.write(f"{name} ({kernel.target.name}): {counted(len(found), 'edge')}")
    edge = 0
    for index, instruction in enumerate(kernel.instructions):
        if not instruction.only_waits():
            out.write(f"\n{places[index]}: {statement_text(kernel, index).lstrip()}")
        while edge < len(columns.kinds) and columns.consumers[edge] == index:
            out.write("\n    after ")
            out.write(places[columns.producers[edge]])
            out.write(": ")
            out.write(KINDS[columns.kinds[edge]])
            if columns.kinds[edge] != ORDER:
                out.write(" on ")
                out.write(found.bytes_of(edge))
            out.write(", carried, latency " if columns.carried[edge] else ", latency ")
            out.write(_number(found.latencies[edge]))
            edge += 1
    return out.getvalue()


def as_json_text(found: Dependencies) -> str:
    """The kernel's entry of the document. Names of registers need no escaping."""
    kernel, columns = found.kernel, found.columns
    places = json_places(kernel)
    heading = {"path": kernel.path, "name": kernel.name, "platform": kernel.target.name}
    out = StringWriter()
    out.write(json.dumps(heading).removesuffix("}") + ', "edges": [')
    for edge in range(len(columns.kinds)):
        out.write(', {"producer": {' if edge else '{"producer": {')
        out.write(places[columns.producers[edge]])
        out.write('}, "consumer": {')
        out.write(places[columns.consumers[edge]])
        out.write('}, "kind": "')
        out.write(KINDS[columns.kinds[edge]])
        if columns.kinds[edge] == ORDER:
            out.write('", "bytes": null')
        else:
            out.write('", "bytes": "')
            out.write(found.bytes_of(edge))
            out.write('"')
        out.write(', "carried": true' if columns.carried[edge] else ', "carried": false')
        out.write(', "latency": ')
        out.write(_number(found.latencies[edge]))
        out.write("}")
    out.write("]}")
    return out.getvalue()


def as_dot(found: Dependencies) -> str:
    """A cluster for each block. Carried edges are dashed, and do not affect the layout."""
    kernel, columns = found.kernel, found.columns
    nodes = [f"n{index}" for index in range(len(kernel))]
    out = StringWriter()
    out.write(
        f"digraph {_quoted(short_name(kernel.name))} {{\n  node [shape=box, fontname=monospace];\n"
    )
    for block in found.blocks:
        out.write(f"  subgraph cluster_{block.start} {{\n")
        for index in block:
            if not kernel.instructions[index].only_waits():
                words = statement_text(kernel, index).partition("//")[0].split()
                label = _quoted(f"{kernel.place(index)}: {' '.join(words)}")
                out.write(f"    {nodes[index]} [label={label}];\n")
        out.write("  }\n")
    for edge in range(len(columns.kinds)):
        producer, consumer = nodes[columns.producers[edge]], nodes[columns.consumers[edge]]
        out.write(f'  {producer} -> {consumer} [label="{found.bytes_of(edge) or "order"}"')
        out.write(_DOT_STYLES[columns.kinds[edge]])
        out.write(", style=dashed, constraint=false];\n" if columns.carried[edge] else "];\n")
    out.write("}")
    return out.getvalue()


def _quoted(text: str) -> str:
    """`&` is escaped because Graphviz reads HTML entities in plain strings too."""
    escaped = printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return f'"{escaped}"'
