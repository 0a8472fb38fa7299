"""A notation for a kernel together with the waits that the assigner should give it.

After `=>` stands what an instruction gets: whatever is inserted before it, and its annotation.
`support.assign` also holds each result against the linter, the naive checker and a second run.
"""

import re

from support import assign, parse

EOT = "(W) send.gtwy (1|M0) null r127 null:0 0x0 0x02000010 {EOT}"
DPAS = "dpas.8x8 (16) r40:f r40:f r20:bf r30.0:bf"
URB = "send.urb (8) null r10 r11 0x40 0x02080007"
SHORTHANDS = {
    r"LOAD (\w+) (\w+)": r"send.ugm (1|M0) \1 \2 null:0 0x0 0x02108580",
    r"STORE (\w+) (\w+)": r"send.ugm (1|M0) null \1 \2:1 0x0 0x02008584",
    r"DPAS (\w+) (\w+)": r"dpas.8x8 (16) \1:f \1:f \2:bf r30.0:bf",
    r"^ *EOT": EOT,
    r"=>.*": "",
}


def kernel_of(text):
    """The thread ends after the text."""
    for pattern, replacement in SHORTHANDS.items():
        text = re.sub(pattern, replacement, text, flags=re.M)
    return parse(f"{text}\n{EOT}", None)


def spelled(step):
    inserted = []
    for each in step.before:
        waits = [str(each.sources[0]) if each.listed_tokens() else "", str(each.swsb)]
        inserted.append(f"{each.operation.text} {','.join(filter(None, waits))}".strip())
    return "; ".join([*inserted, str(step.swsb)]).strip("; ")


def expect(text, **options):
    kernel, lines = kernel_of(text), text.lstrip("\n").splitlines()
    steps = assign(kernel, **options).steps[:-1]
    wanted = [lines[kernel.line(step.index) - 1].partition("=>")[2].strip() for step in steps]
    assert [spelled(step) for step in steps] == wanted


def expect_kept(text):
    expect(text, keep=True)
