//.platform PVCXT
// Right: every instruction that the `jmpi` may reach keeps its distance from it, or the kernel is refused.
(W) mul (1) r3.0:d r2.0:uw 64:w
(W) add (1) r3.0:d r3.0:d 16:w
(W) jmpi r3.0:d   // cases are 64 bytes each
load.ugm.d32.a64 (16) r20:1 [r4:2]  // case 0
load.ugm.d32.a64 (16) r21:1 [r6:2]
add (32) r22:f r20:f 1.0:f
(W) jmpi done
mov (32) r22:f 0.0:f  // case 1
done:
(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}
