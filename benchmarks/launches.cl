// The kernels on which `iga-deps run` is timed beside Oclgrind. Each reads x and writes y.
#define KERNEL(name) kernel void name(global const uint *x, global uint *y)

KERNEL(saxpy)
{
    int i = get_global_id(0);
    y[i] = fma(2.5f, (float)x[i], (float)y[i]);
}

KERNEL(matmul)
{
    int i = get_global_id(0), row = i / 128 % 128, column = i % 128;
    uint sum = 0;
    for (int k = 0; k < 128; k++)
        sum += x[row * 128 + k] * x[k * 128 + column];
    y[i] = sum;
}

KERNEL(reduce)
{
    local uint sums[64];
    int i = get_local_id(0);
    sums[i] = x[get_global_id(0)];
    for (int step = 32; step; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i < step)
            sums[i] += sums[i + step];
    }
    if (i == 0)
        y[get_group_id(0)] = sums[0];
}

KERNEL(histogram)
{
    atomic_inc(y + (x[get_global_id(0)] * 2654435761u >> 24));
}

// From here on, the work-items of a thread loop for different times.

KERNEL(collatz)
{
    int i = get_global_id(0);
    uint n = x[i] % 65536 + 1, steps = 0;
    for (; n != 1; steps++)
        n = n & 1 ? 3 * n + 1 : n / 2;
    y[i] = steps;
}

KERNEL(mandelbrot)
{
    int i = get_global_id(0);
    float cx = i % 128 * 0x1p-6f - 1.5f, cy = i / 128 % 128 * 0x1p-6f - 1, u = 0, v = 0;
    uint steps = 0;
    for (; steps < 200 && fma(u, u, v * v) < 4; steps++) {
        float next = fma(u, u, fma(-v, v, cx));
        v = fma(u + u, v, cy);
        u = next;
    }
    y[i] = steps;
}

// The GPU has no integer division, so each % is some 30 instructions, and one for Oclgrind.
KERNEL(gcd)
{
    int i = get_global_id(0);
    uint a = x[i] * 2654435761u | 1, b = i * 40503u + 77;
    while (b) {
        uint rest = a % b;
        a = b;
        b = rest;
    }
    y[i] = a;
}

// Here the threads take different paths too.
KERNEL(interpreter)
{
    int i = get_global_id(0);
    uint program = x[i] * 2654435761u, value = 0;
    for (uint steps = program >> 26; steps; steps--) {
        program = program * 1664525 + 1013904223;
        switch (program >> 30) {
        case 0:
            value += x[program >> 8 & 1023];
            break;
        case 1:
            for (uint shift = 0; shift < (program >> 8 & 3); shift++)
                value ^= value << shift | 1;
            break;
        case 2:
            value *= value & 1 ? 1 : 3;
            break;
        default:
            y[i] = value;
        }
    }
    y[i] += value;
}
