//.platform pvc
// Right: `pvc` means one platform wherever a person writes it, and `-p pvc` gives xehpc or an error.
add (16) r10:q r2:q r4:q
mov (16) r20:d r10.0<2;1,0>:d
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
