// Follows the compiler's prologue, and stands round the body of each hand-written workload.
// The body finds i in r6, a[i] in r12, and the address of o[i] in r17 and r18.
(W) or (1) cr0.0<1>:ud cr0.0<0;1,0>:ud 0x4C0:ud
(W) mul (1) r5.0<1>:d r0.1<0;1,0>:d r2.6<0;1,0>:uw
add3 (16) r6.0<1>:d r5.0<0;0>:d r1.0<1;0>:uw r2.0<0>:d
mov (16) r20.0<2>:ud r6.0<1;1,0>:ud
shl (16) r7.0<1>:q r20.0<2;1,0>:d 2:w
add (16) r9.0<1>:q r7.0<1;1,0>:q r2.3<0;1,0>:q
add (16) r17.0<1>:q r7.0<1;1,0>:q r3.0<0;1,0>:q
load.ugm.d32.a64 (16) r12:1 [r9:2]
// BODY
(W) mov (16) r127.0<1>:ud r0.0<1;1,0>:ud
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
