//.platform PVCXT
// iga64 drops the `t` here and encodes a result of two GRFs.
// Right: the `mov` waits for the load, or the load is refused.
load.ugm.d8u32t.a32 (32) r10 bti[0][r20]
mov (16) r30:d r11:d
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
