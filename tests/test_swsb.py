"""Annotations as text and as bits."""

import csv
import gzip
import pickle
import subprocess
import sys
from itertools import product

import pytest

from iga_deps import IgaDepsError, Platform, Swsb

MODES = "Single Three ThreeDPMath Four FourReduction Five FiveReduction".split()
MODES += ["FiveCvtToInt", "FiveSWSBCntr", "FiveCvtToIntNoFwd"]
CLASSES = ["send", "math", "dpas", "other"]


def decoded(value, mode, kind):
    try:
        return str(Swsb.decode(value, mode, kind)) or "-"
    except IgaDepsError:
        return "invalid"


def encoded(text, mode, kind):
    try:
        return Swsb.parse(text).encode(mode, kind)
    except IgaDepsError:
        return None


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("A@2,$5", "A@2,$5"),
        (" {$3.dst, @1} ", "@1,$3.dst"),
        ("$31.src", "$31.src"),
        ("$0.inc", "$0.inc"),
        ("NoAccSBSet", "NoAccSBSet"),
        ("F@0,$1", "$1"),
        ("{}", ""),
    ],
)
def test_parse_and_print(text, printed):
    assert str(Swsb.parse(text)) == printed
    assert bool(Swsb.parse(text)) == bool(printed)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("F@8", "1 to 7"),
        ("F@", "1 to 7"),
        ("F@-1", "1 to 7"),
        ("X@1", "names no pipe"),
        ("F@1,I@1", "one distance"),
        ("$1,$2.dst", "one token"),
        ("$1,NoAccSBSet", "one token"),
        ("$32", "highest"),
        ("$1.out", "no annotation"),
        ("$1.", "no annotation"),
        ("$\N{SUPERSCRIPT TWO}", "no annotation"),
        ("Atomic", "no annotation"),
    ],
)
def test_text_that_is_no_annotation(text, cause):
    with pytest.raises(IgaDepsError, match=cause):
        Swsb.parse(text)


def test_annotations_are_values():
    swsb = Swsb.parse("A@2,$5")
    same = [Swsb.decode(0x145, "xehpc", "send"), pickle.loads(pickle.dumps(swsb))]
    assert {swsb, *same} == {swsb}
    assert swsb != Swsb.parse("A@2,$5.dst")


@pytest.mark.parametrize(
    ("where", "kind", "text", "value"),
    [
        ("xelp", "other", "@7", 0x07),
        ("xelp", "send", "@1,$2", 0x92),
        ("xelp", "other", "@1,$2.dst", 0x92),
        ("xehp", "other", "L@3", 0x53),
        ("xehp", "math", "$15.src", 0x3F),
        ("xehpg", "send", "A@2,$5", 0xA5),
        ("xehpg", "other", "@2,$5.dst", 0xA5),
        ("mtl", "math", "@2,$5", 0xA5),
        ("xehpc", "send", "A@2,$5", 0x145),
        ("xehpc", "other", "L@3", 0x23),
        ("xehpc", "math", "M@1", 0x29),
        ("xehpc", "math", "A@1,$31.dst", 0x33F),
        ("xehpc", "other", "NoAccSBSet", 0xF0),
        ("xe2", "dpas", "@1,$3", 0x123),
        ("xe2", "dpas", "@1,$4.src", 0x224),
        ("xe2", "dpas", "@1,$5.dst", 0x325),
        ("xe2", "send", "F@1,$7", 0x227),
        ("xe2", "send", "I@1,$8", 0x328),
        ("xe3", "other", "S@2", 0x32),
        ("xe3p", "send", "$9.inc", 0x49),
        ("FourReduction", "other", "$1", 0xC1),
        ("threedpmath", "other", "$1", 0x41),
        (6, "other", "$1", 0xC1),
        (Platform.load("xehp"), "other", "I@1", 0x19),
    ],
)
def test_fields(where, kind, text, value):
    assert Swsb.parse(text).encode(where, kind) == value
    assert str(Swsb.decode(value, where, kind)) == text


@pytest.mark.parametrize(
    ("platform", "kind", "text"),
    [
        ("xelp", "other", "A@1"),
        ("xehpg", "other", "M@1"),
        ("xehpg", "other", "$16"),
        ("xehpg", "other", "F@1,$1.dst"),
        ("xehpg", "other", "@1,$1.src"),
        ("xehpg", "send", "F@1,$1"),
        ("xehpg", "other", "NoAccSBSet"),
        ("xehpc", "send", "F@1"),
        ("xehpc", "send", "$1.dst"),
        ("xehpc", "send", "L@1,$1"),
        ("xehpc", "dpas", "A@1,$1"),
        ("xe2", "other", "S@1"),
        ("xe3", "send", "$1.inc"),
        ("xe3p", "other", "$1.inc"),
        ("xe3p", "send", "A@1,$1.inc"),
    ],
)
def test_what_a_field_cannot_hold(platform, kind, text):
    with pytest.raises(IgaDepsError, match=r"cannot hold|does not fit"):
        Swsb.parse(text).encode(platform, kind)


@pytest.mark.parametrize(
    ("value", "where", "kind", "cause"),
    [
        (0x40, "xehpc", "other", "reserved"),
        (0x10, "xelp", "other", "reserved"),
        (0x100, "xehpg", "other", "8 bits"),
        (-1, "xehpc", "other", "10 bits"),
        (0, "xehpc", "sned", "did you mean `send`"),
        (0, "xe9", "send", "unknown platform"),
        (0, 4, "send", "unknown mode"),
    ],
)
def test_what_does_not_decode(value, where, kind, cause):
    with pytest.raises(IgaDepsError, match=cause):
        Swsb.decode(value, where, kind)


@pytest.fixture(scope="module")
def vectors(shared):
    with gzip.open(shared / "vectors" / "swsb-fields.tsv.gz", "rt") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def test_the_vectors_cover_every_mode(vectors):
    assert {(row["mode"], row["class"]) for row in vectors} == set(product(MODES, CLASSES))


def test_every_value_decodes_as_in_iga(vectors):
    wrong = [
        row
        for row in vectors
        if decoded(int(row["raw"], 16), row["mode"], row["class"]) != row["annotation"]
    ]
    assert wrong == []


def test_every_annotation_encodes_as_in_iga(vectors):
    wrong = [
        row
        for row in vectors
        if encoded(row["annotation"], row["mode"], row["class"])
        != (None if row["canonical"] == "-" else int(row["canonical"], 16))
    ]
    assert wrong == []


@pytest.mark.parametrize("mode", MODES)
def test_nothing_else_encodes(vectors, mode):
    distances = ["", *(f"{pipe}@{n}" for pipe in ["", *"AFILMS"] for n in (1, 7))]
    uses = ["", ".src", ".dst", ".inc"]
    tokens = ["", "NoAccSBSet", *(f"${n}{use}" for n in (0, 15, 16, 31) for use in uses)]
    texts = [",".join(filter(None, pair)) or "-" for pair in product(distances, tokens)]
    legal = {
        (row["class"], row["annotation"])
        for row in vectors
        if row["mode"] == mode and row["status"] == "ok"
    }
    tried = set(product(CLASSES, texts))
    assert {(k, text) for k, text in tried if encoded(text, mode, k) is not None} == tried & legal


def test_an_annotation_finds_platforms_where_nothing_else_is_imported():
    program = "from iga_deps.isa.swsb import Swsb; print(Swsb.parse('$3.dst').encode('xe2'))"
    done = subprocess.run([sys.executable, "-P", "-c", program], capture_output=True, text=True)
    assert done.stdout == f"{Swsb.parse('$3.dst').encode('xe2')}\n"
