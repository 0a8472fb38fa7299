// Expected: with --fragment, the goto's JIP and UIP still name the join; a sync stands before the label, as with iga64 -Xauto-deps
//.platform XE2
(f1.0)  goto (16|M0) J J
        load.ugm.d32.a64 (16) r20:1 [r4:2]
        load.ugm.d32.a64 (16) r21:1 [r6:2]
J:
        join (16|M0) K
K:
(W)     send.gtwy (1|M0) null r127 null:0 0x0 0x02000010 {EOT}
