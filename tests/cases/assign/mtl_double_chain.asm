//.platform MTL
// Must hold: A -> B (RAW r4), B -> C (RAW r10), D -> E (RAW r14, L), C -> E (WAR r12), C -> F (RAW r11), F -> G (RAW
//   r16). B, C and F touch :df and are tracked by tokens; D stays in L.
// IGA 1.0.12504 does not support this platform.
(W) mul (8|M0) r4.0<1>:f r2.0<1;1,0>:f r3.0<1;1,0>:f                 // A
(W) mov (4|M0) r10.0<1>:df r4.0<1;1,0>:f                             // B
(W) mul (4|M0) r11.0<1>:df r10.0<1;1,0>:df r12.0<1;1,0>:df           // C
(W) mov (4|M0) r14.0<1>:q r15.0<1;1,0>:q                             // D
(W) mov (8|M0) r12.0<1>:ud r14.0<1;1,0>:ud                           // E
(W) mov (4|M0) r16.0<2>:f r11.0<1;1,0>:df                            // F
(W) add (8|M0) r17.0<1>:f r16.0<1;1,0>:f 1.0:f                       // G
(W) mov (8|M0) r127.0<1>:ud r0.0<1;1,0>:ud
(W) send.gtwy (8|M0) null r127 null:0 0x0 0x02000010 {EOT}
