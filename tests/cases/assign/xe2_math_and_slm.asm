//.platform XE2
// Must hold: A -> B (RAW a0.2), B -> C (RAW r10), C -> D, E (RAW r11, M), D -> F (WAR r11, L), E -> F (WAR r11: .slm
//   and .ugm are different queues), F -> G (RAW r11), D -> G (RAW r12).
// IGA 1.0.12504 does not support this platform.
(W) shl (1|M0) a0.2<1>:ud r2.0<0;1,0>:ud 6:uw                        // A
(W) load.ugm.d32.a32 (16|M0) r10:1 ss[a0.2][r4:1+0x40]               // B
(W) math.inv (16|M0) r11.0<1>:f r10.0<1;1,0>:f                       // C
(W) mov (16|M0) r12.0<1>:df r11.0<1;1,0>:f                           // D
(W) store.slm.d32.a32 (16|M0) [r5:1] r11:1                           // E
(W) load.ugm.d32.a64 (16|M0) r11:1 [r6:2]                            // F
(W) add (16|M0) r14.0<1>:d r11.0<1;1,0>:d r12.0<1;1,0>:d             // G
(W) mov (16|M0) r127.0<1>:ud r0.0<1;1,0>:ud
(W) send.gtwy (1|M0) null r127 null:0 0x0 0x02000010 {EOT}
