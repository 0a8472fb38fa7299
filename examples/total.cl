__attribute__((intel_reqd_sub_group_size(16)))
kernel void total(global const float *in, global float *out, int rows) {
    float sum = 0;
    for (int row = 0; row < rows; row++)
        sum += in[row * get_global_size(0) + get_global_id(0)];
    out[get_global_id(0)] = sum;
}
