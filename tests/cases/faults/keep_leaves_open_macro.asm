//.platform XE2
// Right: `assign --keep` gives output that is clean at the strict level, or refuses.
//.thread_config numGRF=128, numAcc=4, numSWSB=16
dpas.8x8 (16|M0) r88:d r88:d r61:b r41.0:b {Atomic,Compacted}
shl (16|M0) r13.0<1>:q r11.0<2;1,0>:d 5:w {I@4}
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
