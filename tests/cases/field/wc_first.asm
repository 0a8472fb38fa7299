//.platform XE2
// Right: no error, and a warning at the first mov (E7). assign puts a marked dummy mov in front, which strip removes.
(W) mov (16) r10.0<4>:ub r12.0<1;1,0>:ud {Atomic}
(W) mov (16) r10.1<4>:ub r13.0<1;1,0>:ud
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
