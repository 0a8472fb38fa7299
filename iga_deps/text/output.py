"""Carries out edits: as text, and as a new kernel with that text. Nothing is parsed again."""

from iga_deps.isa.instruction import Instruction
from iga_deps.kernel.edits import Edits
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import landing, own
from iga_deps.kernel.source import Source, encode
from iga_deps.text.rewriter import Rewriter, inserted_comment, set_span


def edited_text(edits: Edits) -> bytes:
    source = edits.kernel.source
    return _printed(edits, edits.instructions()) if source is None else Rewriter(source).run(edits)


def edited_kernel(edits: Edits) -> Kernel:
    kernel, instructions = edits.kernel, edits.instructions()
    if kernel.source is None:
        return edits.applied(instructions, Source(_printed(edits, instructions), kernel.path))
    rewriter = Rewriter(kernel.source, instructions)
    source = Source(rewriter.run(edits), kernel.path)
    return edits.applied(instructions, source, rewriter.new_count_at)


def _printed(edits: Edits, instructions: list[Instruction]) -> bytes:
    """For a kernel that never had text. Each of the edited `instructions` learns its span."""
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
    for index, instruction in enumerate(instructions):
        out += encode(labels.get(index, ""))
        text = str(instruction)
        set_span(instruction, len(out), text)
        out += encode(
            f"{text} //\n" if index in given else f"{text} // {inserted_comment(instruction)}\n"
        )
    return bytes(out + encode(labels.get(len(instructions), "")))
