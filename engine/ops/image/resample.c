#include "engine/ops/image/resample.h"

#include <math.h>

bool resampling_read(Resampling *how, const Node *node, Error *err)
{
    static const char *const modes[] = {"nearest", "linear", "cubic", NULL};
    static const char *const maps[] = {
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
        "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
    static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                            "ceil", NULL};
    int mode;
    int map;
    int rounding;
    if (!node_choice(node, "mode", modes, &mode, err) ||
        !node_choice(node, "coordinate_transformation_mode", maps, &map, err) ||
        !node_choice(node, "nearest_mode", roundings, &rounding, err))
        return false;
    *how = (Resampling){.mode = mode,
                        .map = map,
                        .rounding = rounding,
                        .antialias = node_int(node, "antialias", 0) != 0,
                        .excludes_outside = node_int(node, "exclude_outside", 0) != 0,
                        .cubic = node_float(node, "cubic_coeff_a", -0.75F)};
    return true;
}

/* In FP32, as ONNX Runtime has it: where a position is a tie, rounding decides the nearest. */
static float locate(const Resampling *how, const ResampledAxis *axis, float x)
{
    const float input = (float)axis->input;
    const float output = (float)axis->output;
    const float centred = (x + 0.5F) / axis->scale - 0.5F;
    switch (how->map) {
    case COORDINATES_HALF_PIXEL:
        return centred;
    case COORDINATES_HALF_PIXEL_SYMMETRIC:
        return input / 2 * (1 - output / (axis->scale * input)) + centred;
    case COORDINATES_PYTORCH_HALF_PIXEL:
        return output > 1 ? centred : 0;
    case COORDINATES_ALIGN_CORNERS:
        return output > 1 ? x * (input - 1) / (output - 1) : 0;
    case COORDINATES_ASYMMETRIC:
        return x / axis->scale;
    case COORDINATES_TF_HALF_PIXEL:
        return (x + 0.5F) / axis->scale;
    default:
        if (output <= 1)
            return (axis->crop_begin + axis->crop_end) / 2 * (input - 1);
        return axis->crop_begin * (input - 1) +
               x * (axis->crop_end - axis->crop_begin) * (input - 1) / (output - 1);
    }
}

static double nearest(Rounding rounding, double x, float scale)
{
    switch (rounding) {
    case ROUND_HALF_DOWN:
        return ceil(x - 0.5);
    case ROUND_HALF_UP:
        return floor(x + 0.5);
    case ROUND_DOWN:
        return floor(x);
    case ROUND_UP:
        return ceil(x);
    default:
        return scale < 1 ? ceil(x) : floor(x);
    }
}

/* Antialiasing widens the filter by the factor that the axis shrinks by. */
static double narrowing(const Resampling *how, const ResampledAxis *axis)
{
    return how->antialias && axis->scale < 1 ? axis->scale : 1;
}

size_t resample_width(const Resampling *how, const ResampledAxis *axis)
{
    if (how->mode == RESAMPLE_NEAREST)
        return 1;
    return 2 * (size_t)ceil((how->mode == RESAMPLE_CUBIC ? 2 : 1) / narrowing(how, axis));
}

double resample_weight(const Resampling *how, double distance)
{
    const double a = how->cubic;
    if (how->mode == RESAMPLE_LINEAR)
        return fmax(1 - distance, 0);
    if (distance <= 1)
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

void resample_sources(const Resampling *how, const ResampledAxis *axis, size_t position,
                      Source *sources)
{
    const double x = locate(how, axis, (float)position);
    const double last = (double)axis->input - 1;
    if (how->map == COORDINATES_CROP && !(x >= 0 && x <= last)) {
        sources[0].index = OUTSIDE;
        return;
    }
    if (how->mode == RESAMPLE_NEAREST) {
        sources[0] =
            (Source){(size_t)fmin(fmax(nearest(how->rounding, x, axis->scale), 0), last), 1};
        return;
    }
    const size_t width = resample_width(how, axis);
    double total = 0;
    for (size_t i = 0; i < width; i++) {
        const double at = floor(x) + 1 - (double)width / 2 + (double)i;
        const double inside = fmin(fmax(at, 0), last);
        const double weight = how->excludes_outside && at != inside
                                  ? 0
                                  : resample_weight(how, fabs(at - x) * narrowing(how, axis));
        sources[i] = (Source){(size_t)inside, (float)weight};
        total += weight;
    }
    for (size_t i = 0; i < width; i++)
        sources[i].weight = (float)(sources[i].weight / total);
}
