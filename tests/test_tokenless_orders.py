"""An author may order sends with `sync.allwr null`, and leave their tokens to the assigner."""

import pytest

import iga_deps

STORE = "store.ugm.d32.a64 (16) [r4:2] r8:1"
LOAD = "load.ugm.d32.a64 (16) r20:1 [r6:2]"
END = "(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}"


@pytest.mark.parametrize("call", [iga_deps.assign, iga_deps.schedule])
@pytest.mark.parametrize(("sync", "is_ordered"), [("allwr", True), ("allrd", False)])
def test_a_wait_for_all_results_orders_a_store_without_a_token(call, sync, is_ordered):
    kernel = iga_deps.parse(f"{STORE}\nsync.{sync} null\n{LOAD}\n{END}", "xe2")
    before_load = call(kernel).text.partition("load.")[0]
    assert ("$0.dst" in before_load) == is_ordered
