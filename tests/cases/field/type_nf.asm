//.platform TGLLP
// Right: status 0, as text and as a binary: :nf counts as :f.
mad (8) acc0.0<1>:nf r9.0<0;0>:f r10.0<8;1>:f r9.1<0>:f
(W) send.ts (8) null r127 null 0x0 0x02000010 {EOT}
