//.platform DG2
// Expected: the store is complete before the fence (E2).
store.slm.d32.a32 (8) [r4:1] r20:1
(W) send.slm (1) r31 r0 null:0 0x0 0x0210011F
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
