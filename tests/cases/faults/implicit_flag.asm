//.platform DG2
// iga64 encodes `(eo)f0.0` on math.rsqtm and math.invm even where it is not written.
// Right: the write of f0.0 is ordered.
(W) mov (1) f0.0:uw 0:uw
math.rsqtm (8|M0) r10.mme0:f r20.nomme:f
(f0.0) mov (8) r30:d 1:d
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
