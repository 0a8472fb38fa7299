//.platform XE2
// Right: status 0: Mesa pads a kernel with this compacted nop.
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT,$0}
