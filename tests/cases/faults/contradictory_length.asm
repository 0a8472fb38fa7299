//.platform PVCXT
// The lengths that are written are shorter than the messages need; `iga64 -Wall` says so.
// Right: refused, or the longer length counts.
load.ugm.d32x4.a64 (16) r10:1 [r2:2]
mov (16) r30:f r12:f
store.ugm.d32x4.a64 (16) [r4:1] r20:1
mov (16) r22:f 0.0:f
mov (16) r5:f 0.0:f
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
