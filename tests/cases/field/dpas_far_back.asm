//.platform PVCXT
// Right: no error (M5): each accumulator was written 16 dpas earlier. --strict warns, and assign waits.
//.thread_config numGRF=256, numAcc=8, numSWSB=32
TOP:
dpas.8x8 (16) r128:f r128:f r20:bf r40.0:bf {Atomic}
dpas.8x8 (16) r136:f r136:f r20:bf r44.0:bf {Atomic}
dpas.8x8 (16) r144:f r144:f r20:bf r48.0:bf {Atomic}
dpas.8x8 (16) r152:f r152:f r20:bf r52.0:bf {Atomic}
dpas.8x8 (16) r160:f r160:f r20:bf r40.0:bf {Atomic}
dpas.8x8 (16) r168:f r168:f r20:bf r44.0:bf {Atomic}
dpas.8x8 (16) r176:f r176:f r20:bf r48.0:bf {Atomic}
dpas.8x8 (16) r184:f r184:f r20:bf r52.0:bf {Atomic}
dpas.8x8 (16) r192:f r192:f r20:bf r40.0:bf {Atomic}
dpas.8x8 (16) r200:f r200:f r20:bf r44.0:bf {Atomic}
dpas.8x8 (16) r208:f r208:f r20:bf r48.0:bf {Atomic}
dpas.8x8 (16) r216:f r216:f r20:bf r52.0:bf {Atomic}
dpas.8x8 (16) r224:f r224:f r20:bf r40.0:bf {Atomic}
dpas.8x8 (16) r232:f r232:f r20:bf r44.0:bf {Atomic}
dpas.8x8 (16) r240:f r240:f r20:bf r48.0:bf {Atomic}
dpas.8x8 (16) r248:f r248:f r20:bf r52.0:bf {$1}
(W&f0.0) jmpi TOP
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
