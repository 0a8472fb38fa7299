//.platform PVCXT
// Right: `lint` reports the read of r20 around the loop, or says that it could not see this branch.
add (16) r22:f r20:f 1.0:f
load.ugm.d32.a64 (16) r20:1 [r4:2] {$1,A@1}
(W&f0.0) add (1) ip:d ip:d -32:d {A@1}
sync.nop null {A@1,$1.dst}
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
