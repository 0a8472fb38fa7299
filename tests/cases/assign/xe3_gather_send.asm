//.platform XE3
// Must hold: A -> D (RAW r10), B -> D (RAW r20), C -> D (RAW s0), D -> E (WAR r20), D -> F (RAW r30). The bytes of s0
//   name the payload registers, here r10 and r20, which are known values.
// IGA 1.0.12504 does not support this platform.
(W) send.ugm (16|M0) r10 r2 null:0 0x0 0x04100580                    // A
(W) add (16|M0) r20.0<1>:d r4.0<1;1,0>:d 4:w                         // B
(W) mov (1|M0) s0.0<1>:uw 0x140A:uw                                  // C
(W) send.ugm (16|M0) r30 r[s0.0] 0x0 0x04100580                      // D
(W) mov (16|M0) r20.0<1>:d 0:w                                       // E
(W) add (16|M0) r31.0<1>:d r5.0<1;1,0>:d r30.0<1;1,0>:d              // F
(W) mov (16|M0) r127.0<1>:ud r0.0<1;1,0>:ud
(W) send.gtwy (1|M0) null r127 null:0 0x0 0x02000010 {EOT}
