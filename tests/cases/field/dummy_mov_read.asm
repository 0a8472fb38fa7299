//.platform PVCXT
// Right: no error, and no warning with --strict (D5): the mov discards what it reads.
(W) add (1) r9.0<1>:ud r8.0<0;1,0>:ud 64:w
(W) mov (1) null<1>:ud r9.0<0;1,0>:ud
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
