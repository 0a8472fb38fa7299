//.platform XE3P_CRI
//.thread_config numGRF=256
// Must hold: A -> C (RAW on bytes 8..15 of s0), B -> C (RAW r4), D -> E (RAW r13: 32 channels fill two GRFs), C -> F
//   (RAW r140), C -> H (WAR s0). The fence G is followed at once by a wait for its .dst.
// IGA 1.0.12504 does not support this platform.
(W) mov (1|M0) s0.1<1>:uq 0x10000:uq                                 // A
(W) add (16|M0) r4.0<1>:d r2.0<1;1,0>:d 64:w                         // B
(W) sendg.ugm (16|M0) r140 r4:1 null:0 s0.8 0x1000                   // C
(W) sendg.ugm (32|M0) r12 r6:4 null:0 0x9000                         // D
(W) add (16|M0) r14.0<1>:d r13.0<1;1,0>:d 1:w                        // E
(W) sendg.slm (16|M0) null r5:1 r140:1 0x1004                        // F
(W) sendg.slm (1|M0) null r0:1 null:0 0x1F                           // G
(W) mov (1|M0) s0.1<1>:uq 0x20000:uq                                 // H
(W) mov (16|M0) r127.0<1>:ud r0.0<1;1,0>:ud
(W) sendg.gtwy (1|M0) null r127:1 null:0 0x0 {EOT}
