// Expected: the mov to r20 waits for $0.src. Behind the goto, channels 16-31 may all be off, so the second store may be dropped and its token proves nothing
//.platform XE2
        cmp (32|M0) (lt)f0.0 null<1>:d r4.0<1;1,0>:d 0:w
        store.ugm.d32.a64 (16|M16) [r10:2] r20:1 {$0}
(~f0.0) goto (32|M0) DONE DONE {I@1}
        store.ugm.d32.a64 (16|M16) [r14:2] r22:1 {$1}
(W)     mov (16|M0) r22.0<1>:d 0:d {$1.src}
(W)     mov (16|M0) r20.0<1>:d 0:d {$0.src}
DONE:
        join (32|M0) END
END:
(W)     send.gtwy (1|M0) null r127 null:0 0x0 0x02000010 {EOT}
