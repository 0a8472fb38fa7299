//.platform XE3P_CRI
//.thread_config numGRF=256
// Must hold: A -> C (RAW r6); B, C, D -> E (RAW r10, r80, r150). The three sends may share one counting token
//   ($n.inc), which takes no distance beside it; three plain tokens are right too. The destinations lie far apart
//   only because IGA takes the byte length of a sendg result for a GRF count.
// IGA 1.0.12504 does not support this platform.
(W) add (16|M0) r6.0<1>:d r2.0<1;1,0>:d 64:w                         // A
(W) sendg.ugm (16|M0) r10 r4:2 null:0 0x9000                         // B
(W) sendg.ugm (16|M0) r80 r6:2 null:0 0x9000                         // C
(W) sendg.ugm (16|M0) r150 r8:2 null:0 0x9000                        // D
(W) add3 (16|M0) r3.0<1>:d r10.0<1;0>:d r80.0<1;0>:d r150.0<1>:d    // E
(W) mov (16|M0) r127.0<1>:ud r0.0<1;1,0>:ud
(W) sendg.gtwy (1|M0) null r127:1 null:0 0x0 {EOT}
