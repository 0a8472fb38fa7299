//.platform XE2
// Right: status 0, with A@1 on or before the first mov and on the send, and nothing inside the chain (A3).
(W) mov (4) fc0.0<1>:ud r30.0<1;1,0>:ud {Atomic}
(W) mov (4) fc0.4<1>:ud r30.4<1;1,0>:ud
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
