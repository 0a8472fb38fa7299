//.platform XE2
// Right: no error, and a warning at the second mov (F2). After assign, a wait serves each mov. The same for an M0 half and an M16 half.
load.ugm.d32.a64 (16) r20:1 [r4:2] {$1}
(f0.0) mov (16) r21:ud r20:ud {$1.dst}
mov (16) r22:ud r20:ud
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
