//.platform PVCXT
// Right: a second `assign --keep` changes nothing.
//.thread_config numGRF=256, numAcc=8, numSWSB=32
(W) load.ugm.d32x64t.a64 (1|M0) r45:4 [r2:1]
dpas.8x8 (16|M0) r82:d r82:d r53:b r37.0:b
dpas.8x8 (16|M0) r66:d r66:d r53:b r41.0:b
(W) add (1|M0) r6.0<1>:q r65.1<0;1,0>:q r5.0<0;1,0>:q {Compacted}
(W) shl (1|M0) r2.0<1>:q r1.10<0;1,0>:ud 1:w {Compacted}
