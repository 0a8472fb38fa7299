// Expected: with --move the offset moves, and the second store still waits for the first (O3).
//.platform PVCXT
(W) mov (1) r127.0:ud 0:ud
(W) load.ugm.d32x16t.a32 (1) r1:1 bti[255][r127:1] {I@1,$0}
(W) mov (1) r127.0:ud 0:ud {$0.src}
cross_thread_prolog:
store.ugm.d32.a64 (16) [r4:2] r8:1 {$0}
sync.nop null {$0.dst}
store.ugm.d32.a64 (16) [r6:2] r9:1 {$1}
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
