//.platform PVCXT
// Right: the `add` still reaches the EOT send after `assign`, or the kernel is refused.
(W) add (1) ip:ud ip:ud 64:ud
load.ugm.d32.a64 (16) r20:1 [r4:2]
load.ugm.d32.a64 (16) r21:1 [r6:2]
add (32) r22:f r20:f 1.0:f
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
