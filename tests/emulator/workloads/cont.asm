mov (16) r30:ud 0:ud  // sum
mov (16) r31:ud 0:ud  // k
shr (16) r32:ud r12:ud 29:uw
top:
add (16) r31:ud r31:ud 1:uw
cmp (16) (lt)f2.0 null:ud r31:ud r32:ud  // for the `while`, at which the channels that continue wake
shr (16) r33:ud r12:ud r31:ud
and (16) (ne)f0.0 null:ud r33:ud 1:uw
(f0.0) if (16) merge merge
and (16) (ne)f1.0 null:ud r31:ud 1:uw
(f1.0) cont (16) merge bottom
add (16) r30:ud r30:ud 100:uw
merge:
endif (16) bottom
mad (16) r30:ud r31:ud r30:ud 3:uw
bottom:
(f2.0) while (16) top
store.ugm.d32.a64 (16) [r17:2] r30:1
