//.platform XE2
// Must hold: A -> D, E (RAW r20..r27); B -> D, E, F (RAW r30..r37); C -> E (RAW r48); D -> F (RAW r40); F -> G (WAR
//   r60); F -> H (RAW r40..r47). D and E can be one macro, with all its waits before D; F reads the result of D and
//   cannot join it.
// IGA 1.0.12504 does not support this platform.
(W) load_block2d.ugm.d16v.a64 (1|M0) r20:8 [r2:1]                    // A
(W) load_block2d.ugm.d16.a64 (1|M0) r30:8 [r3:1+(0,8)]               // B
(W) mov (16|M0) r48.0<1>:f 0.0:f                                     // C
(W) dpas.8x8 (16|M0) r40:f null:f r20:bf r30.0:bf                    // D
(W) dpas.8x8 (16|M0) r48:f r48:f r20:bf r34.0:bf                     // E
(W) dpas.8x8 (16|M0) r40:f r40:f r60:bf r30.0:bf                     // F
(W) mov (16|M0) r60.0<1>:d 0:w                                       // G
(W) store_block2d.ugm.d32.a64 (1|M0) [r4:1] r40:8                    // H
(W) mov (16|M0) r127.0<1>:ud r0.0<1;1,0>:ud
(W) send.gtwy (1|M0) null r127 null:0 0x0 0x02000010 {EOT}
