//.platform XE2
// Right: `assign --keep` gives output that is clean at the strict level, or refuses.
//.thread_config numGRF=256, numAcc=8, numSWSB=32
dpas.8x8 (16|M0) r152:f r152:f r54:hf r13.0:hf {Atomic,Compacted}
dpas.8x8 (16|M0) r120:f r120:f r54:hf r19.0:hf {Atomic,Compacted}
dpas.8x8 (16|M0) r88:f r88:f r54:hf r25.0:hf {Atomic,Compacted}
dpas.8x8 (16|M0) r176:f r176:f r62:hf r7.0:hf {Atomic,Compacted}
dpas.8x8 (16|M0) r144:f r144:f r62:hf r13.0:hf {Atomic,Compacted}
dpas.8x8 (16|M0) r76:f r76:f r152:hf r25.0:hf {Compacted,$4}
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
