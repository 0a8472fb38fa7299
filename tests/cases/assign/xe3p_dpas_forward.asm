//.platform XE3P_CRI
// Must hold: A -> B (RAW r40, by {Fwd} inside a macro or by a token), B -> F (RAW r47), D -> E (WAR r102, a scale
//   operand), D -> F (RAW r77). bdpas does not join a macro of dpas.
// IGA 1.0.12504 does not support this platform.
(W) dpas.8x8 (16|M0) r40:f r40:f r20:bf r30.0:bf                     // A
(W) dpas.8x8 (16|M0) r40:f r40:f r60:bf r34.0:bf                     // B
(W) dpas.8x8 (16|M0) r48:f r48:f r60:bf r30.0:bf                     // C
(W) bdpas.8x8 (16|M0) r70:f r70:f r80:e2m1 r90.0:e2m1 r100.0:ub r102.0:ub // D
(W) mov (16|M0) r102.0<1>:d 0:w                                      // E
(W) add (16|M0) r110.0<1>:f r47.0<1;1,0>:f r77.0<1;1,0>:f            // F
(W) mov (16|M0) r127.0<1>:ud r0.0<1;1,0>:ud
(W) sendg.gtwy (1|M0) null r127:1 null:0 0x0 {EOT}
