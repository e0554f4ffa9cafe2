#include <math.h>

#include "tests/engine/kernels/checks.h"

static void check_copy(Check *check, size_t width, size_t lines)
{
    const size_t rows = 2;
    const size_t pitch = width + 1;
    PlaneCopy copy = {check_floats(check, rows * width, 1), rows, width, .pitch = pitch};
    for (size_t i = 0; i < lines; i++)
        copy.targets[i] = check_floats(check, rows * pitch, 0);
    check->kernels->plane_copy(&copy);
    for (size_t i = 0; i < lines * rows * pitch; i++) {
        const size_t row = i / lines / pitch;
        const size_t column = i % (lines * pitch);
        check_close(check, "plane_copy", width, copy.targets[i % lines][i / lines],
                    column < width ? copy.source[row * width + column] : 0, 0);
    }
}

static void check_blend(Check *check, size_t width, size_t rows)
{
    const size_t offsets[] = {0, 2, width + 3};
    const size_t step = width + 2;
    float *image = check_floats(check, rows * step + width + 1, 1);
    image[width / 2] = NAN;
    PlaneBlend blend = {image, step, offsets, COUNT_OF(offsets), rows, width, .bias = 0.5F};
    float *largest = check_floats(check, rows * width, 1);
    float *filtered = check_floats(check, rows * width, 1);
    check->kernels->plane_blend(largest, &blend);
    blend.weights = check_floats(check, blend.taps, 1);
    check->kernels->plane_blend(filtered, &blend);

    for (size_t i = 0; i < rows * width; i++) {
        double most = -INFINITY;
        double sum = blend.bias;
        for (size_t tap = 0; tap < COUNT_OF(offsets); tap++) {
            const double x = image[i / width * step + i % width + offsets[tap]];
            most = x > most || isnan(x) ? x : most;
            sum += x * blend.weights[tap];
        }
        check_close(check, "plane_blend's largest", width, largest[i], most, 0);
        check_close(check, "plane_blend's filter", width, filtered[i], sum, 1e-6);
    }
}

void check_planes(Check *check)
{
    for (size_t width = 1; width <= LONGEST_ROW; width++) {
        check_copy(check, width, 1);
        check_copy(check, width, 2);
        check_blend(check, width, 1 + width % 7);
        check_release();
    }
}
