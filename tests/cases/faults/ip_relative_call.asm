//.platform TGLLP
// The constant is the distance from the read of ip to the call, as the compiler
// writes it for a call through a pointer.
// Right: after `assign` the call is still 64 bytes from the read of ip, or the constant follows it.
(W) add (1|M0) r6.0<1>:d -ip<0;1,0>:d r3.0<0;1,0>:d {@1}
(W) add (1|M0) r6.0<1>:d r6.0<0;1,0>:d -64:d {@1}
sync.allrd null {@1}
sync.allwr null
call (8|M0) r127.0 r6.0 {@1}
(W) send.ts (8|M0) null r126 null 0x0 0x02000010 {EOT,@1}
