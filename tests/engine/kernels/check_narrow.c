#include "tests/engine/kernels/checks.h"

enum {
    BLOCK = 16,
    BLOCKS = 3,
    DEPTH = BLOCK * BLOCKS,
};

static void check_panel(Check *check, int bits, bool has_zeros)
{
    const Kernels *kernels = check->kernels;
    const size_t width = kernels->panel_width;
    const size_t each = 32 / (size_t)bits;
    uint32_t *words = check_memory(DEPTH / each * width * sizeof *words);
    for (size_t i = 0; i < DEPTH / each * width; i++)
        words[i] = (uint32_t)random_next(&check->random);
    const NarrowPanel panel = {words,
                               check_floats(check, BLOCKS * width, 1),
                               has_zeros ? check_floats(check, BLOCKS * width, 4) : NULL,
                               DEPTH,
                               BLOCK,
                               bits};
    float *wide = check_floats(check, DEPTH * width, 1);
    kernels->narrow_widen(wide, &panel);
    for (size_t i = 0; i < DEPTH * width; i++) {
        const size_t k = i / width;
        const size_t block = k / BLOCK * width + i % width;
        const uint32_t word = words[k / each * width + i % width];
        const double integer = word >> k % each * (size_t)bits & ((1U << bits) - 1);
        const double zero = has_zeros ? panel.zeros[block] : (float)(1 << (bits - 1));
        check_close(check, "narrow_widen", (size_t)bits, wide[i],
                    (integer - zero) * panel.scales[block], 2e-5);
    }

    Matmul job = {.a = check_floats(check, DEPTH, 1),
                  .rows = 1,
                  .b = packed_describe(DTYPE_F32, DEPTH, width, width),
                  .out = check_floats(check, width, 1)};
    job.b.data = wide;
    float *direct = check_floats(check, width, 1);
    kernels->matmul(&job, 0, 1);
    kernels->narrow_multiply(direct, job.a, &panel);
    for (size_t i = 0; i < width; i++)
        check_close(check, "narrow_multiply", (size_t)bits, direct[i], job.out[i], 0);
    check_release();
}

void check_narrow(Check *check)
{
    for (int bits = 2; bits <= 8; bits *= 2) {
        check_panel(check, bits, false);
        check_panel(check, bits, true);
    }
}
