//.platform XE2
// Right: the ray message is complete before the fence, and the sync is not needless (O3). --fresh may drop it.
send.rta (16) r30 r10 r12:1 0x0 0x02100100 {$1}
(W) sync.allwr null
(W) send.ugm (1) r31 r0 null:0 0x0 0x0210271F {$2}
(W) sync.nop null {$2.dst}
load.ugm.d32.a64 (16) r20:1 [r4:2] {$3}
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
