__attribute__((intel_reqd_sub_group_size(16)))
kernel void mac(global uint *a, global uint *o)
{
    int i = get_global_id(0);
    ushort2 halves = as_ushort2(a[i]);
    float x = halves.x, y = halves.y;
    uint sum = i + halves.x * 3 + halves.y * (uint)halves.x;
    o[i] = as_uint(fma(x, y, fma(y, 0.1f, x * x))) ^ sum;
}
