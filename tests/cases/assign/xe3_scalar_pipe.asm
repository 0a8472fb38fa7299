//.platform XE3
// Must hold: A -> D (RAW s0.0, S), B -> E (RAW r10), C -> E (WAW s0.4, S to I), D -> F (WAR s0.0, I to S). Only A, C
//   and F, which move an immediate, count in S.
// IGA 1.0.12504 does not support this platform.
(W) mov (1|M0) s0.0<1>:uw 0x140A:uw                                  // A
(W) add (16|M0) r10.0<1>:d r2.0<1;1,0>:d 4:w                         // B
(W) mov (1|M0) s0.4<1>:uw 0x1615:uw                                  // C
(W) mov (1|M0) r30.0<1>:uw s0.0<0;1,0>:uw                            // D
(W) mov (1|M0) s0.4<1>:uw r10.0<0;1,0>:uw                            // E
(W) mov (1|M0) s0.0<1>:uw 0:uw                                       // F
(W) mov (16|M0) r127.0<1>:ud r0.0<1;1,0>:ud
(W) send.gtwy (1|M0) null r127 null:0 0x0 0x02000010 {EOT}
