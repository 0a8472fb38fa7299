//.platform XE3P_CRI
// Right: no error, and a warning at the mov (D1). assign names the pipe: F@1 or A@1.
(W) sendg.ugm (1) r20 r4:1 null:0 0x299680 {$1}
add (16) r11:f r12:f r13:f
mov (16) r20:f r11:f {@1,$1.dst}
(W) sendg.gtwy (1) null r127:1 null:0 0x0 {EOT}
