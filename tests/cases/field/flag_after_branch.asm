//.platform XE2
// Right: no error (A2), with goto and if too. --strict warns, and assign waits.
(W&f0.0) jmpi DONE
(W) cmp (1) (gt)f0.0 null:f r9.0<0;1,0>:f 2.0:f
DONE:
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
