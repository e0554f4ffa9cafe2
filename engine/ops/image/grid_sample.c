/* GridSample, with channels last, and AffineGrid, which makes grids for it. Coordinates run from -1
 * to 1, and are listed from the last axis to the first. */
#include <math.h>
#include <string.h>

#include "engine/ops/image/resample.h"

enum {
    MOST_AXES = 3,
    MOST_WIDTH = 4, /* pixels read along an axis */
    MOST_PIXELS = MOST_WIDTH * MOST_WIDTH * MOST_WIDTH,
};

typedef enum {
    BEYOND_ZEROS,
    BEYOND_BORDER,
    BEYOND_REFLECTION,
} Beyond;

typedef struct {
    Resampling how;
    Beyond beyond;
    bool aligns_corners;
} GridParams;

static bool sample_prepare(Node *node, const Tensor *const *constants, const Packer *packer,
                           Error *err)
{
    (void)constants;
    static const char *const names[] = {"linear", "bilinear", "cubic", "bicubic", "nearest", NULL};
    static const ResampleMode modes[] = {RESAMPLE_LINEAR, RESAMPLE_LINEAR, RESAMPLE_CUBIC,
                                         RESAMPLE_CUBIC, RESAMPLE_NEAREST};
    static const char *const beyonds[] = {"zeros", "border", "reflection", NULL};
    GridParams *params = arena_alloc(packer->arena, 1, sizeof *params, err);
    int mode;
    int beyond;
    if (!params || !node_choice(node, "mode", names, &mode, err) ||
        !node_choice(node, "padding_mode", beyonds, &beyond, err))
        return false;
    *params = (GridParams){
        {.mode = modes[mode], .cubic = -0.75F}, beyond, node_int(node, "align_corners", 0) != 0};
    node->params = params;
    return true;
}

static bool sample_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    const Tensor *grid = plan->in[1];
    const int rank = x->shape.rank;
    if (!op_require_floats(plan, 0, 2, err) ||
        !op_require_rank(x, "the input", 3, 2 + MOST_AXES, err) ||
        !op_require_rank(grid, "the grid", rank, rank, err))
        return false;
    Shape shape = grid->shape;
    shape.dims[0] = x->shape.dims[0];
    shape.dims[rank - 1] = rank - 2;
    if (!op_require_shape(grid, "the grid", shape, err))
        return false;
    shape.dims[rank - 1] = x->shape.dims[rank - 1];
    if (!op_describe(plan->out[0], DTYPE_F32, &shape, err))
        return false;
    if (is_empty(plan->out[0]))
        return true;
    plan->phases[0] = (OpPhase){shape_span(&shape, 0, rank - 1), 128 + dim(x, -1)};
    return !is_empty(x) || error_set(err, ERR_INVALID, "an empty image cannot be sampled");
}

/* Brings a position into the image, as the padding mode says; it is left outside for zeros. */
static double bring_inside(const GridParams *params, double at, double length)
{
    if (params->beyond == BEYOND_ZEROS)
        return at;
    if (params->beyond == BEYOND_REFLECTION) {
        const double edge = params->aligns_corners ? 0 : -0.5;
        const double span = length - 1 - 2 * edge;
        at = edge + span - fabs(fmod(fabs(at - edge), 2 * span) - span);
    }
    return fmin(fmax(at, 0), length - 1);
}

/* Finds the pixels to read along one axis, and gives their count. */
static size_t sources_along(const GridParams *params, float coordinate, size_t pixels, Source *out)
{
    const float length = (float)pixels;
    double x = params->aligns_corners ? (coordinate + 1) / 2 * (length - 1)
                                      : ((coordinate + 1) * length - 1) / 2;
    const ResampleMode mode = params->how.mode;
    if (mode != RESAMPLE_CUBIC)
        x = bring_inside(params, x, length);
    const int width = mode == RESAMPLE_NEAREST ? 1 : mode == RESAMPLE_LINEAR ? 2 : MOST_WIDTH;
    size_t count = 0;
    for (int i = 0; i < width; i++) {
        const double at = width == 1 ? rint(x) : floor(x) + 1 - width / 2.0 + i;
        const double inside = bring_inside(params, at, length);
        if (inside >= 0 && inside < (double)pixels)
            out[count++] =
                (Source){(size_t)inside,
                         width == 1 ? 1 : (float)resample_weight(&params->how, fabs(at - x))};
    }
    return count;
}

static void sample_run(const OpPlan *plan, const OpWork *work)
{
    const Tensor *x = plan->in[0];
    const int axes = x->shape.rank - 2;
    const size_t channels = dim(x, -1);
    const size_t points = plan->phases[0].items / dim(x, 0);
    for (size_t point = work->begin; point < work->end; point++) {
        float *starts[MOST_PIXELS];
        float weights[MOST_PIXELS];
        starts[0] = (float *)x->data + point / points * shape_span(&x->shape, 1, x->shape.rank);
        weights[0] = 1;
        size_t count = 1;
        for (int axis = 1; axis <= axes; axis++) {
            Source along[MOST_WIDTH];
            const float coordinate = floats_of(plan->in[1])[(point + 1) * axes - axis];
            const size_t width = sources_along(plan->node->params, coordinate, dim(x, axis), along);
            const size_t stride = shape_span(&x->shape, axis + 1, x->shape.rank);
            for (size_t i = count * width; i-- > 0;) {
                starts[i] = starts[i / width] + along[i % width].index * stride;
                weights[i] = weights[i / width] * along[i % width].weight;
            }
            count *= width;
        }
        float *out = (float *)plan->out[0]->data + point * channels;
        memset(out, 0, channels * sizeof *out);
        plan->kernels->mix_rows(out, weights,
                                &(ScatteredRows){starts, 0, count, channels, DTYPE_F32, 0});
    }
}

static bool affine_configure(OpPlan *plan, Error *err)
{
    Shape image;
    if (!op_require_floats(plan, 0, 1, err) || !op_shape(plan, 1, "size", &image, err))
        return false;
    if (image.rank != 4 && image.rank != 5)
        return error_set(err, ERR_INVALID, "size must have 4 or 5 values, not %d", image.rank);
    const int axes = image.rank - 2;
    Shape shape = {1, {image.dims[0]}};
    shape_append(&shape, &image, 2, image.rank);
    shape.dims[shape.rank++] = axes;
    if (!op_require_shape(plan->in[0], "theta", (Shape){3, {image.dims[0], axes, axes + 1}}, err) ||
        !op_describe(plan->out[0], DTYPE_F32, &shape, err))
        return false;
    plan->phases[0] = (OpPhase){shape_span(&shape, 0, shape.rank - 1), 64};
    return true;
}

static void affine_run(const OpPlan *plan, const OpWork *work)
{
    const Tensor *out = plan->out[0];
    const size_t axes = dim(out, -1);
    const double aligned = node_int(plan->node, "align_corners", 0) != 0;
    for (size_t point = work->begin; point < work->end; point++) {
        double from[MOST_AXES + 1];
        size_t image = point;
        for (size_t i = 0; i < axes; i++) {
            const size_t length = dim(out, -2 - (int)i);
            from[i] =
                (2 * (double)(image % length) + 1 - aligned) / fmax((double)length - aligned, 1) -
                1;
            image /= length;
        }
        from[axes] = 1;
        const float *theta = (const float *)plan->in[0]->data + image * axes * (axes + 1);
        for (size_t row = 0; row < axes; row++) {
            double sum = 0;
            for (size_t i = 0; i <= axes; i++)
                sum += *theta++ * from[i];
            ((float *)out->data)[point * axes + row] = (float)sum;
        }
    }
}

const OpDef grid_sample_ops[] = {
    {"AffineGrid", 2, 2, 1, .configure = affine_configure, .run = affine_run, .needs_f32 = true},
    {"GridSample", 2, 2, 1, .prepare = sample_prepare, .configure = sample_configure,
     .run = sample_run, .needs_f32 = true, .channels_last = 1},
    {0},
};
