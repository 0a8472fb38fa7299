__attribute__((intel_reqd_sub_group_size(16)))
kernel void movi(global uint *a, global uint *o)
{
    int i = get_global_id(0);
    o[i] = a[(i & ~15) + (a[i] & 15)];
}
