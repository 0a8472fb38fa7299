//.platform PVCXT
// Right: accepted, as by iga64. So are `brc r20.0 null`, `jmpi 16+16` and `sync.allwr -1`.
(W) mov (1) r10.0:d L1
(W) jmpi r10.0
L1:
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
