"""An explanation as one self-contained HTML page. Everything from the kernel is escaped."""

from html import escape

from iga_deps.kernel.kernel import Kernel
from iga_deps.reports.explanation import Explanation, Row, Wait
from iga_deps.reports.listing import (
    footprint_text,
    stall_text,
    verdict,
    wait_text,
)
from iga_deps.reports.statements import labels_by_place, statement_text


def html_page(
    template: str, explanations: list[Explanation], selections: list[list[int] | None]
) -> str:
    sections = [
        _section(explanation, f"k{number}-", selections[number])
        for number, explanation in enumerate(explanations)
    ]
    title = escape(", ".join([explanation.kernel.name for explanation in explanations]))
    head, middle, tail = template.split("{{}}")
    return "".join([head, title, middle, *sections, tail])


def _section(explanation: Explanation, prefix: str, selected: list[int] | None) -> str:
    kernel = explanation.kernel
    heading, *notes = [escape(line) for line in verdict(explanation)]
    parts = [f"<section><h1>{heading}</h1>", *[f"<p>{note}</p>" for note in notes], "<ol>"]
    for wait in explanation.costliest():
        label = stall_text(kernel, wait)
        parts.append(
            f"<li>{_button(kernel, wait, prefix, label)} {escape(wait_text(kernel, wait))}</li>"
        )
    heads = "".join([f"<i>{name}</i>" for name in ("line", "pc", "pipe", "stall", "waits", "")])
    parts.append(f'</ol><div class="row head">{heads}</div>')
    rows = explanation.rows
    longest = max([1] + [row.stall for row in rows])
    labels = labels_by_place(kernel)
    chosen = set(selected or [])
    for row in rows:
        for name in labels.get(row.index, ()):
            parts.append(f'<div class="row"><code class="label">{escape(name)}:</code></div>')
        parts.append(_row(kernel, row, prefix, longest, row.index in chosen))
    parts.append("</section>")
    return "\n".join(parts)


def _row(kernel: Kernel, row: Row, prefix: str, longest: int, is_chosen: bool) -> str:
    width = max(100 * row.stall // longest, 2)
    bar = f'<b class="bar" style="width:{width}%"></b>{row.stall}' if row.stall else ""
    buttons = "".join([_button(kernel, wait, prefix, wait.text) for wait in row.waits])
    macro = f"<em>{escape(row.macro)}</em>" if row.macro else ""
    classes = "row consumer" if is_chosen else "row"
    return (
        f'<div class="{classes}" id="{prefix}{row.index}" title="{footprint_text(row)}">'
        f"<i>{kernel.line(row.index) or ''}</i><i>{hex(kernel.offsets()[row.index])}</i>"
        f'<i>{row.pipe}</i><i class="stall">{bar}</i><span>{buttons}</span>'
        f"<code>{escape(statement_text(kernel, row.index))}{macro}</code></div>"
    )


def _button(kernel: Kernel, wait: Wait, prefix: str, label: str) -> str:
    producers = " ".join([f"{prefix}{producer.index}" for producer in wait.producers])
    return (
        f'<button data-row="{prefix}{wait.index}" data-producers="{producers}"'
        f' data-why="{escape(wait_text(kernel, wait))}">{escape(label)}</button>'
    )
