"""Draws speed, syncs and overhead beside both peers. A group of bars is one row."""

import matplotlib
from matplotlib.figure import Figure

from measure import Row

_SIDES = {"": ("iga-deps", "#0068b5"), "compiler_": ("Intel's compiler", "#8a8f98")}
_SIDES["iga_"] = ("iga64 -Xauto-deps", "#e0a030")
_PANELS = {
    "speed": "Speed, as a multiple of iga64's (more is better)",
    "syncs": "Syncs in 100 instructions",
    "overhead": "Modelled cycles over the floor, %",
}


def _value(row: Row, who: str, figure: str) -> float | None:
    if figure == "speed":  # the compiler's pass cannot be timed apart from the rest of it
        return {"": row.get("speedup"), "iga_": "speedup" in row or None}.get(who)
    value: float | None = row.get(who + figure)
    return 100 * value / row["instructions"] if value and figure == "syncs" else value


def draw(rows: list[Row], path: str) -> None:
    rows = [row for row in rows if row["status"] == "PASSED"]
    figure = Figure(figsize=(12, 3.4), layout="constrained")
    for axes, (name, title) in zip(figure.subplots(1, 3), _PANELS.items(), strict=True):
        for shift, (who, (label, colour)) in enumerate(_SIDES.items()):
            bars = {n + 0.28 * (shift - 1): _value(row, who, name) for n, row in enumerate(rows)}
            shown = {place: float(value) for place, value in bars.items() if value is not None}
            drawn = axes.bar([*shown], [*shown.values()], 0.28, label=label, color=colour)
            axes.bar_label(drawn, fmt="%.1f", fontsize=6)
        axes.set_xticks(range(len(rows)), [row["platform"] for row in rows])
        axes.set_title(title, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "iga-deps"}):
        figure.savefig(path, metadata={"Date": None} if path.endswith(".svg") else None)
