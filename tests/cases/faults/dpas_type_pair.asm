//.platform PVCXT
// Right: refused, since no dpas multiplies :bf by :b and the footprints are a guess.
dpas.8x8 (16|M0) r40:f r40:f r20:bf r30.0:b
