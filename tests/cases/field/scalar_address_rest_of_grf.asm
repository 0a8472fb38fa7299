//.platform DG2
// Right: no error (H2): a transposed load uses only the first dword of r4. --strict warns, and assign waits.
(W) load.ugm.d32x8t.a32 (1) r20:1 bti[2][r4:1] {$1}
(W) mov (1) r4.5<1>:ud 7:uw
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
