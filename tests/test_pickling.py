"""What the API hands out of `isa`, `hardware` and `deps` can be pickled and copied."""

import copy
import pickle
import subprocess
import sys

import numpy
import pytest

import iga_deps
from iga_deps import DepSetBuilder, DpasMacroBuilder, Swsb
from iga_deps.deps.depset import EMPTY
from iga_deps.isa.instruction import NO_MASK, NO_OPTIONS, UNGUARDED, Notes
from iga_deps.isa.opcodes import MOV
from iga_deps.isa.operands import BANKS, NULL
from iga_deps.isa.swsb import NO_SWSB
from iga_deps.isa.types import UD, UNTYPED

TEXT = """
(W&~f1.0.any) cmp (16|M16) (lt)f1.0 (sat)r10.1<2>:f -r[a0.0,32]<1,0>:f 0.5:f {Compacted,F@2}
L1:
math.invm (8) (eo)f0.0 r20.mme0:df r10.nomme:df r11.nomme:df // iga-deps: keep ignore[missing-drain]
load.ugm.d32.a32 (16) r30:1 ss[a0.2][r4:1+0x40] {$3}
mov (16) r[a0.0]<1>:ud 7:uw // iga-deps: writes r20-r23
add (1) r2.0:ud r2.0:ud 0x0:ud // R_SYM_ADDR_32: table
dpas.8x8 (16) r40:f r40:f r20:bf r30.0:bf
dpas.8x8 (16) r48:f r48:f r20:bf r34.0:bf
sync.allrd ($1,$2)
(W) jmpi L1
"""


@pytest.fixture(params=["pickle", "copy", "deepcopy"])
def clone(request):
    return getattr(copy, request.param, lambda value: pickle.loads(pickle.dumps(value)))


def attributes(value):
    names = [name for name in dir(value) if not name.startswith("_")]
    return {n: repr(getattr(value, n)) for n in names if not callable(getattr(value, n))}


def test_instructions_keep_their_text_notes_and_footprints(clone):
    kernel = iga_deps.parse(TEXT, "xe2")
    builder = clone(DepSetBuilder(kernel.target))
    for original in kernel.instructions:
        twin = clone(original)
        assert twin == original
        assert attributes(twin) == attributes(original)
        assert builder.reads(twin) == clone(builder.reads(original))
        assert builder.writes(twin) == clone(builder.writes(original))
        assert [str(clone(each)) for each in twin.sources] == list(map(str, original.sources))


def test_every_attribute_of_notes_is_kept(clone):
    for name in attributes(Notes()):
        kind = type(getattr(Notes(), name))
        changed = {bool: True, str: "x", dict: {0: [range(4)]}}.get(kind, [range(1)])
        assert getattr(clone(Notes(**{name: changed})), name) == changed


def test_what_is_compared_by_identity_stays_itself(clone):
    shared = [UD, UNTYPED, MOV, BANKS["r"], NULL, NO_MASK, UNGUARDED, NO_OPTIONS, NO_SWSB, EMPTY]
    shared += [Swsb.parse("F@2,$3.dst"), iga_deps.parse("nop", "xe2").target.mode]
    assert [each for each in shared if clone(each) is not each] == []


@pytest.mark.parametrize("platform", ["xehpc", "nvl-p"])
def test_targets(clone, platform):
    settings = {"grf": 256, "tokens": 8, "with_": "fused-eu", "without": "byte-write-word"}
    target = iga_deps.parse("nop", platform, **settings).target
    twin = clone(target)
    assert (repr(twin), twin.workarounds) == (repr(target), target.workarounds)
    assert (twin.platform, twin.forwarding) == (target.platform, False)


def test_macros(clone):
    (macro,) = DpasMacroBuilder(iga_deps.parse(TEXT, "xe2")).build()
    assert attributes(clone(macro)) == attributes(macro)


def test_an_annotation_that_cannot_be_written(clone):
    assert str(clone(Swsb.decode(0x0F, "Single"))) == "@15"


def test_numpy_integers_decode():
    assert str(Swsb.decode(numpy.uint16(0x145), numpy.int64(6), "send")) == "A@2,$5"


def test_platform_names_work_whatever_was_imported():
    code = "from iga_deps.isa.swsb import Swsb; assert Swsb.parse('$5').encode('xehpc') == 0xC5"
    subprocess.run([sys.executable, "-P", "-c", code], check=True)
