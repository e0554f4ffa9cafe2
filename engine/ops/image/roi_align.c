/* RoiAlign, with channels last. */
#include <inttypes.h>
#include <math.h>

#include "engine/ops/image/resample.h"

enum {
    /* Along one axis of a bin. */
    MOST_SAMPLES = 4096,
    SPARE_SAMPLES = 32,
    SAMPLES_PER_PIXEL = 4,
};

typedef struct {
    bool takes_max;
    bool has_half_pixel;
} RoiParams;

static bool roi_prepare(Node *node, const Tensor *const *constants, const Packer *packer,
                        Error *err)
{
    (void)constants;
    static const char *const modes[] = {"avg", "max", NULL};
    static const char *const maps[] = {"half_pixel", "output_half_pixel", NULL};
    RoiParams *params = arena_alloc(packer->arena, 1, sizeof *params, err);
    int mode;
    int map;
    if (!params || !node_choice(node, "mode", modes, &mode, err) ||
        !node_choice(node, "coordinate_transformation_mode", maps, &map, err))
        return false;
    *params = (RoiParams){.takes_max = mode == 1, .has_half_pixel = map == 0 && node->opset >= 16};
    node->params = params;
    return true;
}

static bool roi_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    const Tensor *images = plan->in[2];
    if (!op_require_floats(plan, 0, 2, err) || !op_require_rank(x, "the input", 4, 4, err) ||
        !op_require_indices(images, "batch_indices", err) ||
        !op_require_rank(images, "batch_indices", 1, 1, err) ||
        !op_require_shape(plan->in[1], "rois", shape_matrix(dim(images, 0), 4), err))
        return false;
    for (size_t i = 0; i < dim(images, 0); i++) {
        if ((uint64_t)index_at(images, i) >= dim(x, 0) || is_empty(x))
            return error_set(err, ERR_INVALID, "the input has no image %" PRId64,
                             index_at(images, i));
    }
    const Shape shape = {4,
                         {images->shape.dims[0], node_int(plan->node, "output_height", 1),
                          node_int(plan->node, "output_width", 1), x->shape.dims[3]}};
    if (!op_describe(plan->out[0], DTYPE_F32, &shape, err))
        return false;
    plan->phases[0] = (OpPhase){shape_span(&shape, 0, 3), 256 + 4 * dim(x, 3)};
    return true;
}

/* One bin of a region, along one axis. */
typedef struct {
    float start;
    float size;
    float samples;
    size_t pixels;
} Bin;

/* Axis 1 is the height, and 2 the width. */
static Bin bin_along(const OpPlan *plan, size_t region, int axis, size_t index)
{
    const RoiParams *params = plan->node->params;
    const float *corners = floats_of(plan->in[1]) + 4 * region + 2 - axis;
    const float scale = node_float(plan->node, "spatial_scale", 1);
    const float shift = params->has_half_pixel ? 0.5F : 0;
    const float start = corners[0] * scale - shift;
    const float length = corners[2] * scale - shift - start;
    const float size =
        (params->has_half_pixel ? length : fmaxf(length, 1)) / (float)dim(plan->out[0], axis);
    const int64_t ratio = node_int(plan->node, "sampling_ratio", 0);
    return (Bin){start + (float)index * size, size,
                 ratio > 0 ? (float)ratio : fmaxf(ceilf(size), 0), dim(plan->in[0], axis)};
}

/* Keeps a region's work in proportion to the input and the output. */
static bool check_samples(const Bin *bin, size_t bins, Error *err)
{
    const size_t most =
        size_min(SPARE_SAMPLES + SAMPLES_PER_PIXEL * bin->pixels / bins, MOST_SAMPLES);
    return bin->samples <= (float)most ||
           error_set(err, ERR_INVALID,
                     "a region needs over %zu samples across a bin; it is far larger than the "
                     "image, or sampling_ratio is too high",
                     most);
}

/* The two pixels around a sample. Their weights are 0 if it lies well outside the image. */
static void sources_along(const Bin *bin, int sample, Source out[2])
{
    const float at = bin->start + ((float)sample + 0.5F) * bin->size / bin->samples;
    const float near = at >= -1 && at <= (float)bin->pixels;
    const double inside = fmin(fmax(at, 0), (double)bin->pixels - 1);
    const float fraction = (float)(inside - floor(inside));
    out[0] = (Source){(size_t)inside, near * (1 - fraction)};
    out[1] = (Source){(size_t)ceil(inside), near * fraction};
}

static void pool_bin(const OpPlan *plan, float *image, const Bin *down, const Bin *across,
                     float *out)
{
    const bool takes_max = ((const RoiParams *)plan->node->params)->takes_max;
    const size_t channels = dim(plan->in[0], 3);
    const int count = (int)down->samples * (int)across->samples;
    for (size_t c = 0; c < channels; c++)
        out[c] = takes_max && count > 0 ? -INFINITY : 0;
    for (int sample = 0; sample < count; sample++) {
        Source rows[2];
        Source columns[2];
        sources_along(down, sample / (int)across->samples, rows);
        sources_along(across, sample % (int)across->samples, columns);
        float *starts[4];
        float weights[4];
        for (size_t i = 0; i < 4; i++) {
            starts[i] =
                image + (rows[i / 2].index * across->pixels + columns[i % 2].index) * channels;
            weights[i] = rows[i / 2].weight * columns[i % 2].weight;
            for (size_t c = 0; c < channels && takes_max; c++)
                out[c] = fmaxf(out[c], weights[i] * starts[i][c]);
        }
        if (!takes_max)
            plan->kernels->mix_rows(out, weights,
                                    &(ScatteredRows){starts, 0, 4, channels, DTYPE_F32, 0});
    }
    if (!takes_max && count > 0)
        plan->kernels->affine_uniform(out, out, channels, 1 / (float)count, 0);
}

static void roi_run(const OpPlan *plan, const OpWork *work)
{
    const Tensor *x = plan->in[0];
    const Tensor *out = plan->out[0];
    for (size_t item = work->begin; item < work->end; item++) {
        const size_t region = item / dim(out, 2) / dim(out, 1);
        const Bin down = bin_along(plan, region, 1, item / dim(out, 2) % dim(out, 1));
        const Bin across = bin_along(plan, region, 2, item % dim(out, 2));
        if (!check_samples(&down, dim(out, 1), work->err) ||
            !check_samples(&across, dim(out, 2), work->err))
            return;
        pool_bin(plan,
                 (float *)x->data + index_at(plan->in[2], region) * shape_span(&x->shape, 1, 4),
                 &down, &across, (float *)out->data + item * dim(out, 3));
    }
}

const OpDef roi_align_ops[] = {
    {"RoiAlign", 3, 3, 1, .prepare = roi_prepare, .configure = roi_configure, .run = roi_run,
     .needs_f32 = true, .channels_last = 1},
    {0},
};
