//.platform TGLLP
// Right: no error: both are in the sampler's queue, whatever a0 holds (T3). --strict warns only of the unknown result length.
send.smpl (16) r20 r10 null 0x0 a0.0 {$1}
send.smpl (16) r10 r14 null 0x0 a0.0 {$2}
(W) send.ts (8) null r127 null 0x0 0x02000010 {EOT}
