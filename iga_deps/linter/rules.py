"""One record for each rule. The pages under docs/rules are checked against these."""

from typing import Final, final

from iga_deps.errors import IgaDepsError, suggestion

ERROR: Final = "error"
WARNING: Final = "warning"
NOTE: Final = "note"

RULES: Final[dict[str, "Rule"]] = {}


@final
class Rule:
    """`severity` is the highest that the rule has: what only the strict level finds is a warning.

    `message` is the usual wording of a finding, with the placeholders of `messages/wording.py`.
    `reason` says what a wait is for when it serves this rule. `example` is a platform and a
    kernel, in which `[bad|good]` marks what differs between the mistake and its cure.
    """

    def __init__(
        self,
        name: str,
        severity: str,
        summary: str,
        message: str,
        example: str,
        reason: str = "",
        strict_only: bool = False,
        listed: bool = True,
    ) -> None:
        self.number: Final = len(RULES)  # orders the findings of one instruction
        self.name: Final = name
        self.severity: Final = severity
        self.summary: Final = summary
        self.message: Final = message
        self.example: Final = example
        self.reason: Final = reason or name
        self.strict_only: Final = strict_only
        if listed:  # the faults that only a run can find are no rules of `lint`
            RULES[name] = self

    def __repr__(self) -> str:
        return f"<Rule {self.name}>"


READ_AFTER_WRITE: Final = Rule(
    "read-after-write",
    ERROR,
    "An instruction reads bytes that an earlier one may still be writing.",
    "this reads <registers> while <producer> may still be writing it",
    """XE2
    mul (16) r10:f r2:f r3:f
    mul (16) r11:f r4:f r5:f
    add (16) r12:f r11:f 1.0:f [{F@2}|{F@1}]""",
)
WRITE_AFTER_WRITE: Final = Rule(
    "write-after-write",
    ERROR,
    "An instruction writes bytes that an earlier one may still be writing.",
    "this overwrites <registers> while <producer> may still be writing it",
    """XE2
    (W) send.ugm (1) r20 r4 null:0 0x0 0x02108580 {$1}
    mov (16) r20:f 0.0:f[| {$1.dst}]""",
)
WRITE_AFTER_READ: Final = Rule(
    "write-after-read",
    ERROR,
    "An instruction writes bytes that an earlier one may still be reading.",
    "this overwrites <registers> while <producer> may still be reading it",
    """XE2
    store.ugm.d32.a64 (16) [r4:2] r20:1 {$1}
    mov (16) r20:f 0.0:f[| {$1.src}]""",
)
MISSING_TOKEN: Final = Rule(
    "missing-token",
    ERROR,
    "An out-of-order instruction sets no token.",
    "`<operation>` runs out of order but sets no token, so nothing can wait for it",
    """DG2
    math.sqt (8) r10:f r2:f[| {$0}]""",
)
ILLEGAL_ANNOTATION: Final = Rule(
    "illegal-annotation",
    ERROR,
    "An annotation does not fit the field of its instruction.",
    "this counts on a token that <producer> has set and may still own",
    """PVCXT
    add (16) r12:f r10:f r20:f {[F|A]@1,$1.dst}""",
    reason="previous owner of a counted token",
)
BROKEN_MACRO: Final = Rule(
    "broken-macro",
    ERROR,
    "An {Atomic} block breaks a condition that the hardware relies on.",
    "this waits directly after an {Atomic}",
    """PVCXT
    dpas.8x8 (16) r40:f r40:f r20:bf r30.0:bf [{Atomic}|{$0}]
    (f0.0) dpas.8x8 (16) r48:f r48:f r20:bf r34.0:bf {$1}""",
    reason="previous owner of a fused send's token",
)
UNWAITED_FENCE: Final = Rule(
    "unwaited-fence",
    WARNING,
    "A message can overtake a fence.",
    "this message can overtake the fence at <place>",
    """XE2
    (W) send.slm (1) r10 r0 null:0 0x0 0x0210011F {$1}[|
    sync.nop null {$1.dst}]
    (W) send.gtwy (1) null r11 null:0 0x0 0x02000004 {$2}[
    sync.nop null {$1.dst}|]""",
    reason="order after fence",
)
PENDING_AT_END: Final = Rule(
    "pending-at-end",
    WARNING,
    "The text ends without EOT while accesses are pending.",
    "the text ends without EOT, so unknown code follows, with work still pending, from <places>",
    """XE2
    (W) send.ugm (1) r20 r4 null:0 0x0 0x02108580 {$1}[|
    sync.nop null {$1.dst}]""",
)
MISSING_DRAIN: Final = Rule(
    "missing-drain",
    WARNING,
    "Something is pending where everything has to have finished.",
    "this branches to unknown code with work still pending, from <places>",
    """XE2
    (W) send.ugm (1) r20 r4 null:0 0x0 0x02108580 {$1}
    (W) mov (1) r10:ud tm0.0:ud {A@1[|,$1.dst]}
    sync.nop null {A@1}""",
    reason="drain",
    strict_only=True,
)
UNWAITED_SLM_LOAD: Final = Rule(
    "unwaited-slm-load",
    WARNING,
    "An SLM load is pending at a barrier signal or an SLM fence.",
    "<producer> may still be loading <registers> from SLM when this is sent",
    """XE2
    load.slm.d32.a32 (16) r30:1 [r20:1] {$1}[|
    sync.nop null {$1.dst}]
    (W) send.gtwy (1) null r11 null:0 0x0 0x02000004 {$2}""",
    reason="order after slm-load",
    strict_only=True,
)
UNWAITED_RAY_QUERY: Final = Rule(
    "unwaited-ray-query",
    WARNING,
    "A ray-query check is pending at a token instruction, a branch or a label.",
    "the ray query that <producer> checks may still be running here",
    """XE3P_CRI
    (W) sendg.rta (1) null r10:1 null:0 0x3 {$1}[|
    sync.nop null {$1.dst}]
    (W) sendg.ugm (16) r20 r4:2 null:0 0x9000 {$2}""",
    reason="order after ray query",
    strict_only=True,
)
EARLY_OVERWRITE: Final = Rule(
    "early-overwrite",
    WARNING,
    "A payload is overwritten after a .src that can come early.",
    "this overwrites <registers>, which <producer> may read even after its .src",
    """PVCXT
    store.ugm.d32.a64 (16) [r4:2] r20:1 {$1}
    mov (16) r20:f 0.0:f {$1.[src|dst]}""",
    strict_only=True,
)
MISPLACED_SYNC: Final = Rule(
    "misplaced-sync",
    WARNING,
    "A sync stands between a branch target and its join, endif or while.",
    "a branch names this in place of the `<mnemonic>` at <place>, where its channels wait",
    """XE2
    (f0.0) goto (16) done done
    mov (16) r10:f 0.0:f
    [done:|(W) sync.nop null {F@1}]
    [(W) sync.nop null {F@1}|done:]
    join (16) end
    end:""",
    strict_only=True,
)
MISALIGNED_ENTRY: Final = Rule(
    "misaligned-entry",
    WARNING,
    "A zebin states an entry at which no thread can start.",
    "",
    "",
)
NEEDLESS_WAIT: Final = Rule(
    "needless-wait",
    NOTE,
    "A wait protects nothing.",
    "",
    """XE2
    (W) send.ugm (1) r20 r4 null:0 0x0 0x02108580 {$1}
    mov (16) r21:f r20:f {$1.dst}
    mov (16) r22:f r20:f[ {$1.dst}|]""",
    reason="order of messages",
)
BLIND_SPOT: Final = Rule(
    "blind-spot",
    NOTE,
    "The linter cannot see what an instruction accesses, or where it leads.",
    "",
    """XE2
    mov (16) r10:f r[a0.0]<1;1,0>:f[| // iga-deps: reads r20-r23]""",
)

HAZARDS: Final = [READ_AFTER_WRITE, WRITE_AFTER_WRITE, WRITE_AFTER_READ]


def check_rule_names(names: list[str]) -> None:
    for name in names:
        if name not in RULES:
            raise IgaDepsError(f"unknown rule `{name[:40]}`; {suggestion(name, list(RULES))}")


def chosen_rules(select: list[str], ignore: list[str]) -> list[str]:
    """`all` selects every rule, and `default` those that are on unless others are selected."""
    groups = {"all": list(RULES), "default": [n for n in RULES if RULES[n].severity != NOTE]}
    chosen = [rule for name in select or ["default"] for rule in groups.get(name, [name])]
    check_rule_names(chosen + ignore)
    return [rule for rule in RULES if rule in chosen and rule not in ignore]
