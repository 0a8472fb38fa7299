__attribute__((intel_reqd_sub_group_size(16)))
kernel void cont(global uint *a, global uint *o)
{
    int i = get_global_id(0);
    uint x = a[i], sum = 0, k = 0;
    do {
        k++;
        if (x >> k & 1) {
            if (k & 1)
                continue;
            sum += 100;
        }
        sum = 3 * sum + k;
    } while (k < x >> 29);
    o[i] = sum;
}
