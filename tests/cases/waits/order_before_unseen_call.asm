// Expected: the store is complete before the unseen callee runs, as written, and as at the end of the text (O3). The callee may signal a barrier or send
//.platform XE2
(W) store.slm.d32x16t.a32 (1|M0) [r10:1] r20:1 {$1}
(W) sync.nop null {$1.dst}
(W) calla (1|M0) r30.0 r31.0
(W) send.gtwy (1|M0) null r127 null:0 0x0 0x02000010 {EOT}
