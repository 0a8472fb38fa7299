"""Carries out edits: as text, and as a new kernel with that text. Nothing is parsed again."""

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.kernel.edits import Edits
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import landing, own
from iga_deps.kernel.source import Source, encode
from iga_deps.text.notes import written_notes
from iga_deps.text.rewriter import Rewriter, inserted_comment, with_printed_span


def edited_text(edits: Edits) -> bytes:
    return b"".join(edited_parts(edits))


def edited_parts(edits: Edits) -> list[bytes]:
    """The text in parts. Writing those one by one saves a copy of it all."""
    if edits.kernel.source is None:
        return [_printed(edits)[0]]
    return _rewritten(edits, edits.kernel.source, False).parts


def edited_kernel(edits: Edits) -> Kernel:
    kernel = edits.kernel
    if kernel.source is None:
        text, spans = _printed(edits)
        return edits.applied(edits.instructions(spans), Source(text, kernel.path))
    rewriter = _rewritten(edits, kernel.source, True)
    source = Source(rewriter.text(), kernel.path)
    return edits.applied(edits.instructions(rewriter.spans), source, rewriter.new_count_at)


def _rewritten(edits: Edits, source: Source, records_spans: bool) -> Rewriter:
    instructions, count_at = edits.kernel.instructions, edits.kernel.count_at
    if edits.reorders:
        from iga_deps.text.reordering import Reordered  # few runs need it

        reordered = Reordered(edits, source)
        source, instructions = reordered.source, reordered.instructions
        count_at = reordered.count_at
    rewriter = Rewriter(source, edits.kernel, records_spans)
    rewriter.run(edits, instructions, count_at)
    return rewriter


def _printed(edits: Edits) -> tuple[bytes, vec[i64]]:
    """The text of a kernel that never had one, and the spans of its instructions."""
    kernel, places = edits.kernel, edits.layout.places
    target = kernel.target
    platform = target.platform
    out = bytearray(
        encode(
            f"//.kernel {kernel.name}\n"
            f"//.platform {platform.dump_names[0] if platform.dump_names else platform.name}\n"
            f"//.thread_config numGRF={target.grfs}, numSWSB={target.tokens}\n"
        )
    )
    labels: dict[int, str] = {}
    for name, place in kernel.labels.items():
        new: int = places[landing(place)]
        labels[new] = f"{labels.get(new, '')}{name}:\n"
    given = {int(places[own(step.index)]) for step in edits.steps}
    instructions = edits.instructions()
    spans = vec[i64]()
    for index, instruction in enumerate(instructions):
        out += encode(labels.get(index, ""))
        text = str(instruction)
        spans = with_printed_span(spans, instruction, len(out), text)
        is_given = index in given
        comment = written_notes(instruction, target) if is_given else inserted_comment(instruction)
        out += encode(f"{text} // {comment}\n" if comment else f"{text} //\n")
    return bytes(out + encode(labels.get(len(instructions), ""))), spans
