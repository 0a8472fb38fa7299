// Intel's compiler writes bfe, bfi1, bfi2, bfrev and dp4a only for its own built-in functions.
// The reference computes the same in plain C.
#ifdef cl_intel_subgroups
uint __builtin_IB_ubfe(uint width, uint offset, uint value);
int __builtin_IB_ibfe(int width, int offset, int value);
uint __builtin_IB_bfi(uint width, uint offset, uint field, uint base);
uint __builtin_IB_bfrev(uint value);
int __builtin_IB_dp4a_us(int sum, int a, int b, bool saturate);
#define extract __builtin_IB_ubfe
#define extract_signed __builtin_IB_ibfe
#define insert __builtin_IB_bfi
#define reverse __builtin_IB_bfrev
#define add_products(sum, a, b) __builtin_IB_dp4a_us(sum, a, b, false)
#else
uint extract(uint width, uint offset, uint value)
{
    return value >> offset & ((1u << width) - 1);
}

int extract_signed(int width, int offset, int value)
{
    return width ? as_int((uint)(value >> offset) << (32 - width)) >> (32 - width) : 0;
}

uint insert(uint width, uint offset, uint field, uint base)
{
    return bitselect(base, field << offset, ((1u << width) - 1) << offset);
}

uint reverse(uint value)
{
    uint reversed = 0;
    for (int bit = 0; bit < 32; bit++)
        reversed |= (value >> bit & 1) << (31 - bit);
    return reversed;
}

int add_products(int sum, uint a, uint b)
{
    int4 products = convert_int4(as_uchar4(a)) * convert_int4(as_char4(b));
    return sum + products.x + products.y + products.z + products.w;
}
#endif

kernel void bit_fields(global uint *a, global uint *o)
{
    int i = get_global_id(0), n = get_global_size(0);
    uint x = a[i], y = a[i + n], width = y & 31, offset = y >> 5 & 31;
    o[i] = extract(width, offset, x);
    o[i + n] = extract_signed(width, offset, x);
    o[i + 2 * n] = insert(width, offset, x, y);
    o[i + 3 * n] = reverse(x);
    o[i + 4 * n] = add_products(i, x, y);
}
