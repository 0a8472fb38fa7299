"""The platform files, their names, and the pipes and queues that follow from them."""

import tarfile
from pathlib import Path

import pytest

import iga_deps
from iga_deps import IgaDepsError, Platform
from iga_deps.hardware.catalog import builtin_platforms, builtin_texts, variant_for_device
from iga_deps.hardware.messages import NO_QUEUE, decode_message
from iga_deps.hardware.pipes import TOKEN
from iga_deps.hardware.schema import read_platform
from iga_deps.isa.swsb import NO_PIPE
from naive import pipes as naive
from strategies import PLATFORMS, seeded_kernel

LETTERS = dict(enumerate("FILMS")) | {TOKEN: "$", NO_PIPE: "-"}


def target_of(text="", platform=None, **options):
    return iga_deps.parse(text + "\nnop", platform, **options).target


def write(folder, text):
    path = Path(folder, "mine.toml")
    path.write_text(text)
    return str(path)


def test_there_are_nine_oldest_first():
    assert [platform.name for platform in builtin_platforms()] == PLATFORMS


@pytest.mark.parametrize("name", PLATFORMS)
def test_built_in_files_are_valid(tmp_path, name):
    assert read_platform(write(tmp_path, builtin_texts()[name]), []) == Platform.load(name)


@pytest.mark.parametrize(
    ("name", "aliases", "dump_names"),
    [
        ("xelp", "12p1 xe tgl tgllp dg1 rkl adl-s adl-p adl-n rpl-s", "TGLLP DG1 ADL"),
        ("xehp", "12p5 xe_hp_sdv", "XeHP_SDV"),
        ("xehpg", "12p71 dg2 acm-g10 acm-g11 acm-g12 dg2-g10-a0", "DG2"),
        ("mtl", "arl mtl-u mtl-h mtl-u-a0 arl-s arl-h", "MTL ARL"),
        ("xehpc-early", "pvc-sdv pvc-xl-a0 pvc-xl-a0p", "PVC"),
        ("xehpc", "12p72 pvc pvcxt pvc-xt-a0 pvc-xt-b0 pvc-vg", "PVCXT pvc Pvc"),
        ("xe2", "2 lnl lnl-m bmg bmg-g21 bmg-g31", "XE2"),
        ("xe3", "3 ptl ptl-h ptl-u wcl nvl-s nvl-u", "XE3"),
        ("xe3p", "3pxpc xe3pxpc cri xe3p_cri nvl nvl-p nvl-p-a0", "XE3P_CRI NVL"),
    ],
)
def test_names(name, aliases, dump_names):
    given = f"{name} {aliases} {name.upper()} {aliases.upper()}".split()
    assert {Platform.load(alias).name for alias in given} == {name}
    assert {target_of(f"//.platform {each}").name for each in dump_names.split()} == {name}


def test_an_unknown_name():
    with pytest.raises(IgaDepsError, match="unknown platform `xehpx`; did you mean"):
        Platform.load("xehpx")


@pytest.mark.parametrize(
    ("name", "mode", "grf_bytes", "tokens", "flags", "a0", "s0"),
    [
        ("xelp", "Single", 32, [16], 2, 32, 0),
        ("xehp", "Three", 32, [16, 16], 2, 32, 0),
        ("xehpg", "Three", 32, [16, 16], 2, 32, 0),
        ("mtl", "ThreeDPMath", 32, [16, 16], 2, 32, 0),
        ("xehpc-early", "Four", 64, [16, 32], 4, 32, 0),
        ("xehpc", "FourReduction", 64, [16, 32], 4, 32, 0),
        ("xe2", "FourReduction", 64, [16, 32], 4, 32, 0),
        ("xe3", "Five", 64, [32, 32], 4, 32, 32),
        ("xe3p", "FiveCvtToInt", 64, [32, 32], 4, 64, 64),
    ],
)
def test_resources(name, mode, grf_bytes, tokens, flags, a0, s0):
    target = target_of(platform=name)
    assert (target.mode.name, target.grfs, target.grf_bytes) == (mode, 128, grf_bytes)
    assert (target.flags, target.address_bytes, target.scalar_bytes) == (flags, a0, s0)
    counts = [128, 256][: len(tokens)]
    assert [target_of(platform=name, grf=count).tokens for count in counts] == tokens


@pytest.mark.parametrize("name", PLATFORMS)
def test_windows(name):
    target = target_of(platform=name)
    used = "I" if name == "xelp" else "FILMS"[: target.mode.pipes]
    for strict, windows in enumerate(target.platform.windows[:2]):
        ours = dict(zip("FILMS", windows, strict=True))
        assert [ours[pipe] for pipe in used] == [naive.windows(target, strict)[p] for p in used]


@pytest.mark.parametrize(
    ("workaround", "platforms"),
    [
        ("shared-source-grf", "xelp"),
        ("math-whole-grf", "xelp xehp xehpg mtl"),
        ("df-whole-grf", "xehpg mtl"),
        ("src1-two-grfs", "xehpc-early"),
        ("byte-write-word", "xehpc-early xehpc xe2 xe3 xe3p"),
        ("dpas-src1-full", "xehp xehpg mtl xehpc-early xehpc"),
        ("dpas-src2-full", "xehpc-early xehpc"),
        ("slm-load-two-grfs", ""),
        ("fused-eu", "xelp xehp xehpg mtl"),
        ("eot-drain", "xelp xehp xehpg"),
        ("slm-fence-wait", "xehpg mtl xehpc-early xehpc"),
        ("slm-store-fence-wait", "xehpg mtl"),
        ("null-fence-wait", "xe3p"),
        ("send-early-src", "xehpc-early xehpc"),
        ("indirect-source-drain", "xelp xehp xehpg"),
        ("fused-sends", "xelp"),
        ("leading-byte-block", "xe2 xe3"),
        ("skipped-wait", "xe2 xe3 xe3p"),
        ("dummy-dpas", "xehpg"),
        ("ray-query-wait", "xehpg mtl xehpc-early xehpc xe2 xe3 xe3p"),
    ],
)
def test_workarounds(workaround, platforms):
    def having(**options):
        return [n for n in PLATFORMS if workaround in target_of("", n, **options).workarounds]

    assert having() == platforms.split()
    assert having(with_=workaround) == PLATFORMS
    assert having(without=workaround) == []


def letter(text, platform, **options):
    kernel = iga_deps.parse(text, platform, **options)
    return LETTERS[kernel.target.strategy.classify(kernel.instructions[0])]


# One letter for each platform, oldest first. `$` is a token, and `.` is not tried.
@pytest.mark.parametrize(
    ("text", "pipes"),
    [
        ("sync.nop null", "---------"),
        ("illegal", "---------"),
        ("send.smpl (8) r2 r4 null 0x0 0x02100001", "$$$$$$$$$"),
        ("dpas.8x1 (8) r40:f null:f r20:hf r30:hf", ".$$$$$$$$"),
        ("math.inv (8) r2:f r4:f", "$$$$MMMMM"),
        ("nop", "IIIIIIIII"),
        ("jmpi 16", "IIIIIIIII"),
        ("add (4) r2:df r4:df r6:df", "ILL$LLLLL"),
        ("mov (4) r2:df r4:q", "ILL$LLLLL"),
        ("mov (4) r2:f r4:df", "ILL$LFFFI"),
        ("mov (4) r2:d r4:df", "ILL$LIIII"),
        ("mov (4) r2:q r4:q", "ILLLLIIII"),
        ("mov (4) r2:f r4:uq", "ILLLLFFFI"),
        ("mov (8) r2:f r4:f", "IFFFFFFFF"),
        ("mov (8) r2:hf r4:f", "IFFFFFFFI"),
        ("mov (8) r2:f r4:d", "IFFFFFFFI"),
        ("add (8) r2:bf r4:f r6.0:f", "IFFFFFFFF"),
        ("mov (8) r2:d r4:f", "IIIIIIIII"),
        ("cmp (8) (lt)f0.0 null:d r2:f 0:f", "IIIIIIIII"),
        ("cmp (8) (lt)f0.0 null:f r2:f 0:f", "IFFFFFFFF"),
        ("srnd (8) r2:hf r4:f r6.0:f", "....FFFFI"),
        ("mov (1) s0.0:uw 1:uw", ".......SS"),
        ("mov (1) s0.0:uw r2.0:uw", ".......II"),
    ],
)
def test_pipes(text, pipes):
    pairs = zip(PLATFORMS, pipes, strict=True)
    assert "".join("." if pipe == "." else letter(text, name) for name, pipe in pairs) == pipes


@pytest.mark.parametrize(
    ("mode", "pipe"),
    [("Five", "F"), ("FiveSWSBCntr", "F"), ("FiveReduction", "I"), (9, "I"), ("Four", "L")],
)
def test_the_mode_chooses_the_strategy(mode, pipe):
    assert letter("add (4) r2:f r4:q r6:q", "xe3", mode=mode) == pipe


@pytest.mark.parametrize(
    ("text", "others"),
    [
        ("mul (8) r2:d r4:d r6:ud", "-LLLLL---"),
        ("mad (8) r2:d r3:w r4:d r6:d", "-LLLLL---"),
        ("mul (8) r2:d r4:d r6.0:w", "---------"),
        ("mov (8) r2:ub r4:bf8", "-FFFFFFF-"),
        ("mov (1) s0.0:uw r2.0:uw", ".......SS"),
    ],
)
def test_disputed_pipes(text, others):
    def other(name):
        kernel = iga_deps.parse(text, name)
        target, (instruction,) = kernel.target, kernel.instructions
        return LETTERS[
            target.disputes.other_pipe(instruction, target.strategy.classify(instruction))
        ]

    pairs = zip(PLATFORMS, others, strict=True)
    assert "".join("." if each == "." else other(name) for name, each in pairs) == others


@pytest.mark.parametrize("name", PLATFORMS)
def test_pipes_agree_with_the_naive_table(name):
    for seed in range(5):
        kernel = iga_deps.parse(seeded_kernel(seed, name))
        target = kernel.target
        for each in kernel.instructions:
            pipe = naive.pipe_of(each, target)
            assert LETTERS[target.strategy.classify(each)] == {"token": "$", None: "-"}.get(
                pipe, pipe
            )
            trusted = naive.bare_pipe(each, target, strict=True) or "-"
            assert LETTERS[target.trusted_bare_pipe(each)] == trusted, each


def queue(text):
    kernel = iga_deps.parse(text, "xe3p" if text.startswith("sendg") else "xe2")
    return decode_message(kernel.instructions[0], kernel.target).queue


def send(function, descriptor):
    return f"send.{function} (8) null r4 null:0 0x0 {descriptor}"


QUEUES = [
    [send("ugm", 0x580), "store.ugm.d32.a32 (8) [r4:1] r6:1", "sendg.ugm (8) null r4:1 null:0 0x4"],
    [send("slm", 0x500), "load.slm.d32.a32 (8) r6:1 [r4:1]", "sendg.slm (8) null r4:1 null:0 0x4"],
    [send("tgm", 0x580)],
    [send("dc0", 0xFD), send("dc0", 0x400FE)],
    [send("dc0", 0xFE)],
    [send("dc1", 0x01), send("dc1", 0xFD)],
    [send("dc1", 0xFE), send("dc1", 0x400FE)],
    [send("dc2", 0x00), send("dc2", 0x80080)],
    [send("dc2", 0x80)],
]


def test_queues():
    found = [{queue(text) for text in texts} for texts in QUEUES]
    assert [len(each) for each in found] == [1] * len(QUEUES)
    assert len(set().union(*found) - {NO_QUEUE}) == len(QUEUES)


@pytest.mark.parametrize("function", ["dc0", "dc1", "dc2"])
def test_a_descriptor_in_a_register_is_in_no_queue(function):
    assert queue(send(function, "a0.0")) == NO_QUEUE


def test_a_users_own_platform(tmp_path):
    text = builtin_texts()["xe2"].replace('name = "xe2"', 'name = "mine"')
    path = write(tmp_path, text.replace('"FourReduction"', '"Four"'))
    assert target_of(platform=path).name == "mine"
    assert letter("mov (4) r2:q r4:q", Path(path)) == "L"
    assert target_of("//.platform XE2", path).name == "mine"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format = 3", "format = ", "not valid TOML"),
        ("format = 3", "format = 4", "`format`"),
        ("format = 3", "format = true", "`format`"),
        ('name = "xe2"', "", "`name`: .*required"),
        ("grf_bytes", "grf_byts", "unknown key `registers.grf_byts`; did you mean `grf_bytes`"),
        ("grf_bytes = 64", "grf_bytes = 48", "`registers.grf_bytes`"),
        ("\ntokens = 16", '\ntokens = "16"', "`registers.tokens`"),
        ("\ntokens = 16", "\ntokens = 33", "`registers.tokens`.*1 to 32"),
        ("has_fp64 = true", "has_fp64 = 1", "`has_fp64`"),
        ("FourReduction", "FourRedution", "did you mean `FourReduction`"),
        ("byte-write-word", "byte-write", "unknown name `byte-write`"),
        ('"add3"', '"add4"', "unknown name `add4`"),
        ("default_grfs = 128", "default_grfs = 64", "must be one of"),
        ("error = [10, 10,", "error = [10,", "`windows.error"),
        ("error = [10, 10,", "error = [12, 10,", "at least"),
        ("error = [10, 10,", "error = [0, 10,", "`windows`"),
        ("alu = 10", "alu = -1", "`latency`"),
        ('"20.0.0"', '"twenty"', "ip_versions"),
    ],
)
def test_a_bad_platform_file(tmp_path, old, new, cause):
    path = write(tmp_path, builtin_texts()["xe2"].replace(old, new))
    with pytest.raises(IgaDepsError, match=cause) as caught:
        target_of(platform=path)
    assert caught.value.path == path


def test_a_missing_platform_file(tmp_path):
    with pytest.raises(IgaDepsError, match=r"absent\.toml: cannot read it"):
        Platform.load(str(tmp_path / "absent.toml"))


@pytest.mark.parametrize(
    ("option", "line", "name"),
    [
        ("xehpg", "DG2", "xehpg"),
        ("12p71", "MTL", "mtl"),
        ("12p72", "PVC", "xehpc-early"),
        ("pvc", "pvc", "xehpc"),
        ("pvc", "PVCXT", "xehpc"),
    ],
)
def test_an_option_that_fits_the_file(option, line, name):
    assert target_of(f"//.platform {line}", option).name == name


@pytest.mark.parametrize(
    ("option", "line"),
    [("xehpc", "DG2"), ("xehpg", "MTL"), ("xehpc", "PVC"), ("xehpc-early", "pvc"), ("xe2", "XE3")],
)
def test_an_option_that_contradicts_the_file(option, line):
    with pytest.raises(IgaDepsError, match=f"says {option}, but //.platform says {line}"):
        target_of(f"//.platform {line}", option)


def test_the_platform_is_never_guessed():
    with pytest.raises(IgaDepsError, match="the platform is not known"):
        target_of()


@pytest.mark.parametrize(("line", "name"), [("", "xehpg"), ("//.platform MTL\n", "mtl")])
def test_the_extension_names_a_platform_last(tmp_path, line, name):
    path = tmp_path / "kernel.asm12p71"
    path.write_text(line + "nop")
    assert iga_deps.load(path)[0].platform.name == name


def test_counts_come_from_the_file_unless_given():
    header = "//.platform PVCXT\n//.thread_config numGRF=256, numAcc=8, numSWSB=24"
    targets = [target_of(header), target_of(header, grf=128, tokens=8)]
    assert [(each.grfs, each.tokens) for each in targets] == [(256, 24), (128, 8)]


@pytest.mark.parametrize(
    ("platform", "options", "cause"),
    [
        ("xelp", {"grf": 256}, "no mode with 256 GRFs"),
        ("xehpg", {"tokens": 32}, "1 to 16 tokens"),
        ("xehpc", {"tokens": 0}, "1 to 32 tokens"),
        ("xehpc", {"mode": "Six"}, "unknown mode"),
        ("xehpc", {"without": "fused-eus"}, "did you mean `fused-eu`"),
        ("xehpc", {"with_": "fused-eu", "without": "fused-eu"}, "both on and off"),
    ],
)
def test_bad_settings(platform, options, cause):
    with pytest.raises(IgaDepsError, match=cause):
        target_of(platform=platform, **options)


def test_pvc_on_the_command_line_is_never_the_early_part():
    with pytest.raises(IgaDepsError, match=r"says xehpc, but //.platform says PVC \(xehpc-early\)"):
        target_of("//.platform PVC", "pvc")


@pytest.mark.parametrize(
    ("option", "line", "forwards"),
    [
        (None, "XE3P_CRI", True),
        ("xe3p", "XE3P_CRI", True),
        ("3pxpc", "", True),
        (None, "NVL", False),
        ("xe3p", "NVL", False),
        ("3pxpc", "NVL", False),
        ("nvl", "", False),
        ("nvl-p", "xe3p", False),
        ("nvl-p-a0", "XE3P_CRI", False),
    ],
)
def test_nova_lake_never_forwards(option, line, forwards):
    target = target_of(f"//.platform {line}", option)
    assert (target.name, target.forwarding) == ("xe3p", forwards)


@pytest.mark.parametrize(
    ("product", "version", "forwards"),
    [(1380, (35, 11, 0), True), (1360, None, False), (None, (35, 10, 4), False)],
)
def test_nova_lake_by_its_numbers(product, version, forwards):
    assert variant_for_device(Platform.load("xe3p"), product, version).macros.forwarding == forwards


@pytest.mark.parametrize(
    ("option", "line", "drains"),
    [
        ("mtl", "MTL", False),
        ("mtl-u", "", False),
        ("mtl-u-a0", "", True),
        ("mtl-u-a0", "MTL", True),
        (None, "MTL_A0", True),
        ("mtl", "MTL_A0", True),
        ("12p71", "MTL_A0", True),
    ],
)
def test_the_first_stepping_of_mtl_drains_after_an_indirect_source(option, line, drains):
    target = target_of(f"//.platform {line}", option)
    assert (target.name, target.indirect_source_drain) == ("mtl", drains)


@pytest.mark.parametrize(("version", "drains"), [((12, 70, 0), True), ((12, 70, 4), False)])
def test_the_first_stepping_of_mtl_by_its_ip_version(version, drains):
    platform = variant_for_device(Platform.load("mtl"), 1272, version)
    assert target_of(platform=platform).indirect_source_drain == drains


def test_the_mode_without_forwarding():
    assert not target_of(platform="cri", mode="FiveCvtToIntNoFwd").forwarding


def released(name, version=1):
    with tarfile.open(Path(__file__).with_name(f"platforms-format-{version}.tar.gz")) as archive:
        return archive.extractfile(f"{name}.toml").read().decode()


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", PLATFORMS)
def test_a_released_file_gets_the_new_settings_of_its_hardware(tmp_path, name, version):
    old, new = Platform.load(write(tmp_path, released(name, version))), Platform.load(name)
    assert set(old.workarounds) == set(new.workarounds)
    assert set(old.opcodes) >= set(new.opcodes)
    lists = {key: getattr(new, key) for key in ("workarounds", "opcodes", "aliases", "dump_names")}
    assert old._replace(**lists) == new


def test_a_released_file_does_not_make_nova_lake_forward(tmp_path):
    path = write(tmp_path, released("xe3p"))
    assert not target_of("//.platform NVL", path).forwarding
    assert target_of("//.platform XE3P_CRI", path).forwarding


def test_a_format_1_file_for_other_hardware_waits_for_more(tmp_path):
    text = released("xehpc").replace('encoding = "12p72"', 'encoding = "future"')
    target = target_of(platform=write(tmp_path, text.replace(', "slm-fence-wait"', "")))
    assert target.skipped_wait and target.indirect_source_drain and target.ray_query_wait
    assert target.fused_sends and target.leading_byte_block and target.dpas_window == 33
    assert target.slm_store_fence_wait and not target.token_flag_write_is_ordered
    assert not (target.dummy_dpas or target.null_mov_discards or target.slm_fence_wait)


@pytest.mark.parametrize("old", ["workarounds = [", "[windows]", 'encoding = "2"', "opcodes = ["])
def test_a_damaged_format_1_file(tmp_path, old):
    new = {"[windows]": "[other]", 'encoding = "2"': "encoding = [2]"}.get(old, old + "[1],")
    with pytest.raises(IgaDepsError, match=r"`\w+"):
        Platform.load(write(tmp_path, released("xe2").replace(old, new)))


@pytest.mark.parametrize(
    ("text", "platforms"),
    [
        ("mac (8) r2:f r4:f r6:f", PLATFORMS[:8]),
        ("macl (8) r2:d r4:d r6:d", PLATFORMS[4:8]),
        ("brd (8) 16", PLATFORMS[:7]),
        ("load.ugm.d32.a32 (8) r2:1 [r4:1]", PLATFORMS[2:7]),
        ("mullh (8) r2:d r4:d r6:d", ["xe3p"]),
    ],
)
def test_opcodes(text, platforms):
    for name in PLATFORMS:
        if name in platforms:
            assert target_of(text, name).name == name
        else:
            with pytest.raises(IgaDepsError, match=f"{name} has no `"):
                target_of(text, name)


@pytest.mark.parametrize(("name", "grfs"), [("Intel_Symbol_Table_Void_Program", 128), ("k", 32)])
def test_the_count_of_the_function_holder_does_not_bind(name, grfs):
    header = f"//.kernel {name}\n//.platform XE3\n//.thread_config numGRF=32, numSWSB=32"
    assert (target_of(header).grfs, target_of(header, grf=64).grfs) == (grfs, 64)
