__attribute__((intel_reqd_sub_group_size(16)))
kernel void halt(global uint *a, global uint *o)
{
    int i = get_global_id(0);
    uint x = a[i], k = 0;
    do {
        if ((x >> k & 7) == 0)
            return;
        k++;
        o[i] = k;
    } while (k < 12);
    o[i] = x;
}
