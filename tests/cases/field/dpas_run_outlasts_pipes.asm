//.platform DG2
// Right: no error (D6): four dpas lie between the mov and its reader. With three it is an error. --strict warns.
(W) mov (16) r72.0<1>:f 0.0:f
(W) dpasw.8x8 (8) r40:f r40:f r20:hf r30.0:hf {Atomic}
(W) dpasw.8x8 (8) r48:f r48:f r20:hf r34.0:hf {$0}
(W) dpasw.8x8 (8) r56:f r56:f r20:hf r30.0:hf {Atomic}
(W) dpasw.8x8 (8) r64:f r64:f r20:hf r34.0:hf {$1}
(W) dpasw.8x8 (8) r72:f r72:f r20:hf r30.0:hf {$2}
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
