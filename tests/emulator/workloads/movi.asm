and (16) r30:uw r12.0<2;1,0>:uw 15:uw
shl (16) r30:uw r30:uw 2:uw
add (16) a0.0<1>:uw r30:uw 0x300:uw  // the bytes of r12
movi (16) r31:ud r[a0.0]<1;1,0>:ud null:ud
store.ugm.d32.a64 (16) [r17:2] r31:1
