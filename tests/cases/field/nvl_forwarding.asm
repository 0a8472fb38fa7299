//.platform NVL
// Right: an error at the first dpas (M1), and no {Fwd} in the output: only CRI forwards.
dpas.8x8 (16) r40:f r40:f r20:bf r30.0:bf {Atomic,Fwd}
dpas.8x8 (16) r40:f r40:f r60:bf r34.0:bf {$0}
(W) sendg.gtwy (1) null r127:1 null:0 0x0 {EOT}
