mov (16) r30:f r12.0<2;1,0>:uw  // x
mov (16) r31:f r12.1<2;1,0>:uw  // y
mul (16) acc0:f r30:f r30:f
mac (16) acc0:f r31:f 0.1:f
mac (16) r32:f r30:f r31:f
mov (16) acc0:ud r6:ud
mac (16) acc0:ud r12.0<2;1,0>:uw 3:uw
mac (16) r33:ud r12.1<2;1,0>:uw r12.0<2;1,0>:uw
xor (16) r33:ud r33:ud r32:ud
store.ugm.d32.a64 (16) [r17:2] r33:1
