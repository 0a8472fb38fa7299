mov (16) r31:ud 0:ud  // k
top:
shr (16) r33:ud r12:ud r31:ud
and (16) (eq)f0.0 null:ud r33:ud 7:uw
(f0.0) halt (16) bottom end
add (16) r31:ud r31:ud 1:uw
store.ugm.d32.a64 (16) [r17:2] r31:1
cmp (16) (lt)f1.0 null:ud r31:ud 12:uw
bottom:
(f1.0) while (16) top
store.ugm.d32.a64 (16) [r17:2] r12:1
halt (16) end end
end:
