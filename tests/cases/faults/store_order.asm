//.platform XE2
// Right: the first store is complete before the second issues, after `assign` too (rule O3), and the wait is not needless.
store.ugm.d32.a64.uc.uc (16) [r2:2] r10:1 {$1}
sync.nop null {$1.dst} // data must land before the flag
store.ugm.d32.a64.uc.uc (16) [r4:2] r11:1 {$2}
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
