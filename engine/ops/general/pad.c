/* Operators that keep some of their input, and fill in around it. */
#include <math.h>
#include <string.h>

#include "engine/ops/general/arguments.h"
#include "engine/ops/general/copy.h"
#include "engine/ops/general/numbers.h"

typedef enum {
    PAD_CONSTANT,
    PAD_REFLECT,
    PAD_EDGE,
    PAD_WRAP,
} PadMode;

/* The input is cropped first, and what is kept is padded. */
typedef struct {
    int64_t skipped;
    int64_t kept;
    int64_t before;
} PadAxis;

typedef struct {
    PadMode mode;
    PadAxis axes[MAX_RANK];
    int last;    /* the innermost axis that changes; an item is one line along it */
    Bytes value; /* room for an element of any type */
} Pad;

/* The input's position for one of the output's, or -1 for the constant. */
static int64_t source_position(const PadAxis *axis, PadMode mode, int64_t position)
{
    int64_t at = position - axis->before;
    if (at >= 0 && at < axis->kept)
        return axis->skipped + at;
    if (mode == PAD_CONSTANT)
        return -1;
    if (mode == PAD_EDGE || axis->kept == 1)
        return axis->skipped + (at < 0 ? 0 : axis->kept - 1);
    const int64_t period = mode == PAD_WRAP ? axis->kept : 2 * (axis->kept - 1);
    if (at < -period || at >= period)
        at %= period;
    at += at < 0 ? period : 0;
    return axis->skipped + (at < axis->kept ? at : period - at);
}

/* Where the input has the plane of lines that the output has at `plane`, or NULL for the constant.
 * The lines of a plane lie along the axis before the last that changes. */
static const char *source_plane(const OpPlan *plan, size_t plane)
{
    const Pad *pad = OP_STATE(const Pad, plan);
    const Shape *from = &plan->in[0]->shape;
    size_t offset = 0;
    for (int axis = pad->last - 2; axis >= 0; axis--) {
        const size_t dim = (size_t)plan->out[0]->shape.dims[axis];
        const int64_t at = source_position(&pad->axes[axis], pad->mode, (int64_t)(plane % dim));
        if (at < 0)
            return NULL;
        offset += (size_t)at * shape_span(from, axis + 1, from->rank);
        plane /= dim;
    }
    return tensor_at(plan->in[0], offset);
}

/* Copies a line's slices, which have `bytes` each, and its margins unless they are constant. */
static void copy_padded(const Pad *pad, char *target, const char *source, size_t length,
                        size_t bytes)
{
    const PadAxis *axis = &pad->axes[pad->last];
    memcpy(target + axis->before * bytes, source + axis->skipped * bytes, axis->kept * bytes);
    const Interval margins[] = {{0, axis->before}, {axis->before + axis->kept, length}};
    for (size_t side = 0; side < 2 && pad->mode != PAD_CONSTANT; side++) {
        for (size_t i = margins[side].begin; i < margins[side].end; i++) {
            const char *from = source + source_position(axis, pad->mode, i) * bytes;
            if (bytes == sizeof(float))
                memcpy(target + i * bytes, from, sizeof(float));
            else
                memcpy(target + i * bytes, from, bytes);
        }
    }
}

static void pad_run(const OpPlan *plan, const OpWork *work)
{
    const Pad *pad = OP_STATE(const Pad, plan);
    const Tensor *out = plan->out[0];
    const size_t size = dtype_size(out->dtype);
    const size_t length = (size_t)out->shape.dims[pad->last];
    const size_t inner = shape_span(&out->shape, pad->last + 1, out->shape.rank);
    const size_t source_bytes = (size_t)plan->in[0]->shape.dims[pad->last] * inner * size;
    const PadAxis across = pad->last > 0 ? pad->axes[pad->last - 1] : (PadAxis){.kept = 1};
    const size_t lines = pad->last > 0 ? (size_t)out->shape.dims[pad->last - 1] : 1;
    for (size_t line = work->begin; line < work->end;) {
        const size_t first = line - line % lines;
        const size_t end = size_min(first + lines, work->end);
        const char *plane = pad->axes[pad->last].kept > 0 ? source_plane(plan, line / lines) : NULL;
        char *target = tensor_at(out, line * length * inner);
        if (pad->mode == PAD_CONSTANT)
            copy_line(target, 1, &pad->value, 0, (end - line) * length * inner, size);
        for (; line < end; line++, target += length * inner * size) {
            const int64_t at = source_position(&across, pad->mode, (int64_t)(line - first));
            if (plane && at >= 0)
                copy_padded(pad, target, plane + (size_t)at * source_bytes, length, inner * size);
        }
    }
}

static int64_t positive_part(int64_t value)
{
    return value > 0 ? value : 0;
}

/* `pads` has the amounts before each of `axes`, and then those after. Negative ones crop. */
static bool configure_pads(OpPlan *plan, const Axes *axes, const int64_t *pads, Error *err)
{
    const Tensor *x = plan->in[0];
    Pad *pad = OP_STATE(Pad, plan);
    Shape shape = x->shape;
    bool lacks_source = false;
    pad->last = -1;
    for (int axis = 0; axis < shape.rank; axis++)
        pad->axes[axis] = (PadAxis){.kept = shape.dims[axis]};
    for (size_t i = 0; i < axes->count; i++) {
        const int axis = axes->list[i];
        const int64_t before = pads[i];
        const int64_t after = pads[axes->count + i];
        if (fmax(fabs((double)before), fabs((double)after)) > 0x1p60)
            return error_set(err, ERR_INVALID, "the padding of axis %d is too large", axis);
        const int64_t kept = shape.dims[axis] - positive_part(-before) - positive_part(-after);
        pad->axes[axis] =
            (PadAxis){positive_part(-before), positive_part(kept), positive_part(before)};
        shape.dims[axis] += before + after;
        lacks_source |= kept <= 0;
        if (before != 0 || after != 0) {
            plan->crossed_axes |= axis_bit(axis);
            pad->last = axis > pad->last ? axis : pad->last;
        }
    }
    if (!op_describe(plan->out[0], x->dtype, &shape, err))
        return false;
    plan->is_view = pad->last < 0;
    if (plan->is_view || shape_count(&shape) == 0)
        return true;
    plan->phases[0] = (OpPhase){shape_span(&shape, 0, pad->last),
                                16 + shape_span(&shape, pad->last, shape.rank) / 2};
    return !lacks_source || pad->mode == PAD_CONSTANT ||
           error_set(err, ERR_INVALID, "an empty axis can be padded only with a constant");
}

static bool read_mode(const Node *node, PadMode *mode, Error *err)
{
    static const char *const names[] = {"constant", "reflect", "edge", "wrap", NULL};
    int choice;
    const bool is_known = node_choice(node, "mode", names, &choice, err);
    *mode = choice;
    return is_known;
}

static bool pad_check(const Node *node, Error *err)
{
    return read_mode(node, &(PadMode){0}, err);
}

static bool pad_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    const Tensor *value = op_input(plan, 2);
    const float old_value = node_float(plan->node, "value", 0);
    Pad *pad = OP_STATE(Pad, plan);
    Integers pads;
    Axes axes;
    pad->value = (Bytes){0};
    if (x->dtype != DTYPE_BYTES)
        numbers_convert(plan->kernels, &pad->value, x->dtype, &old_value, DTYPE_F32, 1);
    if (value && shape_count(&value->shape) > 0 &&
        !op_scalar(plan, 2, "constant_value", x->dtype, &pad->value, err))
        return false;
    if (!read_mode(plan->node, &pad->mode, err) || !op_integers(plan, 1, "pads", &pads, err) ||
        !op_axes(plan, 3, "axes", &axes, err))
        return false;
    if (pads.count != 2 * axes.count)
        return error_set(err, ERR_INVALID, "pads must have %zu values, not %zu", 2 * axes.count,
                         pads.count);
    return configure_pads(plan, &axes, pads.values, err);
}

static bool center_configure(OpPlan *plan, Error *err)
{
    const Shape *from = &plan->in[0]->shape;
    Shape wanted;
    Axes axes;
    if (!op_shape(plan, 1, "shape", &wanted, err) ||
        !op_describe(&(Tensor){0}, DTYPE_U8, &wanted, err) || !op_axes(plan, 2, "axes", &axes, err))
        return false;
    if ((size_t)wanted.rank != axes.count)
        return error_set(err, ERR_INVALID, "shape must have %zu values, not %d", axes.count,
                         wanted.rank);
    int64_t pads[2 * MAX_RANK] = {0};
    for (size_t i = 0; i < axes.count; i++) {
        const int64_t growth = wanted.dims[i] - from->dims[axes.list[i]];
        pads[i] = growth / 2;
        pads[axes.count + i] = growth - growth / 2;
    }
    *OP_STATE(Pad, plan) = (Pad){.mode = PAD_CONSTANT};
    return configure_pads(plan, &axes, pads, err);
}

typedef struct {
    int64_t diagonal;
    bool is_upper;
} Triangle;

static bool trilu_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    Triangle *triangle = OP_STATE(Triangle, plan);
    *triangle = (Triangle){.is_upper = node_int(plan->node, "upper", 1)};
    if (!op_require_rank(x, "the input", 2, MAX_RANK, err) ||
        !op_scalar(plan, 1, "k", DTYPE_I64, &triangle->diagonal, err))
        return false;
    triangle->diagonal = (int64_t)fmax(fmin((double)triangle->diagonal, 0x1p60), -0x1p60);
    const size_t columns = (size_t)x->shape.dims[x->shape.rank - 1];
    if (columns > 0)
        plan->phases[0] = (OpPhase){shape_count(&x->shape) / columns, 8 + columns / 2};
    plan->in_place = true;
    plan->crossed_axes = axis_bit(x->shape.rank - 2) | axis_bit(x->shape.rank - 1);
    return op_describe(plan->out[0], x->dtype, &x->shape, err);
}

static void trilu_run(const OpPlan *plan, const OpWork *work)
{
    const Triangle *triangle = OP_STATE(const Triangle, plan);
    const Tensor *x = plan->in[0];
    const size_t rows = (size_t)x->shape.dims[x->shape.rank - 2];
    const size_t columns = (size_t)x->shape.dims[x->shape.rank - 1];
    const size_t size = dtype_size(x->dtype);
    for (size_t row = work->begin; row < work->end; row++) {
        const int64_t edge = (int64_t)(row % rows) + triangle->diagonal + !triangle->is_upper;
        const size_t cut = size_min((size_t)positive_part(edge), columns);
        const Interval sides[] = {{0, cut}, {cut, columns}};
        const Interval kept = sides[triangle->is_upper];
        const Interval cleared = sides[!triangle->is_upper];
        char *target = tensor_at(plan->out[0], row * columns);
        memmove(target + kept.begin * size, tensor_at(x, row * columns + kept.begin),
                (kept.end - kept.begin) * size);
        memset(target + cleared.begin * size, 0, (cleared.end - cleared.begin) * size);
    }
}

const OpDef pad_ops[] = {
    {"CenterCropPad", 2, 2, 1, .configure = center_configure, .run = pad_run},
    {"Pad", 1, 4, 1, .check = pad_check, .configure = pad_configure, .run = pad_run},
    {"Trilu", 1, 2, 1, .configure = trilu_configure, .run = trilu_run},
    {0},
};
