//.platform PVCXT
// iga64 ignores the type of a branch register and counts its subregister in dwords.
// Right: the `ret` waits for the `mov`.
(W) call (1) r10.2 sub
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
sub:
(W) mov (2) r10.2:ud r12.0<1;1,0>:ud
(W) ret (1) r10.2:uq
