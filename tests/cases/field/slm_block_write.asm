//.platform DG2
// Right: no error: the header's dword 5 is unused (H2), and the fence's .dst shows that r20 was read (T3). --strict warns of both.
(W) send.dc0 (16) null r4 r20:8 0x0 0x020A05FE {$1}
(W) mov (1) r4.5<1>:ud 7:uw
(W) send.slm (1) r2 r0 null:0 0x0 0x0210011F {$2}
(W) mov (16) r20.0<1>:ud 0:w {$2.dst}
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
