// Expected: the mov to r10 comes after $0.src and dummy reads, or after $0.dst (E4).
//.platform PVCXT
(W) load.ugm.d32x16t.a64 (1|M0) r40:1 [r10:1]
(W) load.ugm.d32x16t.a64 (1|M0) r41:1 [r11:1]
(W) load.ugm.d32x16t.a64 (1|M0) r42:1 [r12:1]
(W) mov (1|M0) r10.0<1>:q r2.0<0;1,0>:q
(W) send.gtwy (1|M0) null r127 null:0 0x0 0x02000010 {EOT}
