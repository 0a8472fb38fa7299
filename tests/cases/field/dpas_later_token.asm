//.platform DG2
// Right: no error (T5): $1 stands for both. --strict warns, and assign gives each macro a token.
(W) dpasw.8x8 (8) r40:f r40:f r20:hf r30.0:hf
(W) dpasw.8x8 (8) r48:f r48:f r20:hf r34.0:hf {$1}
(W) mov (8) r60:f r40:f {$1.dst}
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
