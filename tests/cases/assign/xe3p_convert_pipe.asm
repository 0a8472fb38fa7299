//.platform XE3P_CRI
//.thread_config numGRF=256
// Must hold: A -> D (RAW r10), B -> E (RAW r11), C -> F (RAW r12), F -> G (RAW r22, M), G -> H (RAW r200). The
//   converting moves A and C run in I, the plain move B in F.
// IGA 1.0.12504 does not support this platform.
(W) mov (16|M0) r10.0<1>:f r2.0<1;1,0>:d                             // A
(W) mov (16|M0) r11.0<1>:f r3.0<1;1,0>:f                             // B
(W) mov (16|M0) r12.0<1>:hf r4.0<1;1,0>:f                            // C
(W) mul (16|M0) r20.0<1>:f r10.0<1;1,0>:f 2.0:f                      // D
(W) mul (16|M0) r21.0<1>:f r11.0<1;1,0>:f 2.0:f                      // E
(W) math.tanh (16|M0) r22.0<1>:hf r12.0<1;1,0>:hf                    // F
(W) mov (16|M0) r200.0<1>:d r22.0<1;1,0>:d                           // G
(W) sendgx.ugm (16|M0) null r210:2 r200:1 0x9004                     // H
(W) mov (16|M0) r127.0<1>:ud r0.0<1;1,0>:ud
(W) sendg.gtwy (1|M0) null r127:1 null:0 0x0 {EOT}
