//.platform XE3P_CRI
// Right: refused, as by iga64.
(W) mov (16|M0) r21.0<1>:f r2.0<1;1,0>:d
(W) add (16|M0) r10.0<2>:d r4.0<2;1,0>:d r20.0<1;1,0>:d
