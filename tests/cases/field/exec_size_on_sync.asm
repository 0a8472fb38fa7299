//.platform XE2
// Right: status 0: the size has no effect.
(W) nop (1|M0)
(W) sync.nop (1|M0) null {A@1}
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
