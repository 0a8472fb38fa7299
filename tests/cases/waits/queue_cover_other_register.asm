// Expected: the second mov waits for the first store, whose registers the later store does not read (T3).
//.platform XE2
(W) store.ugm.d32x16t.a64 (1|M0) [r10:1] r20:1
(W) store.ugm.d32x16t.a64 (1|M0) [r11:1] r21:1
(W) mov (16|M0) r21.0<1>:d 0:d
(W) mov (16|M0) r20.0<1>:d 0:d
(W) send.gtwy (1|M0) null r127 null:0 0x0 0x02000010 {EOT}
