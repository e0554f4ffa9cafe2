#include "engine/ops/conv/window.h"

#include <inttypes.h>
#include <string.h>

/* With this bound, arithmetic on an axis cannot overflow. */
#define MOST_ATTRIBUTE (INT64_C(1) << 20)

bool window_attribute(const Node *node, const char *name, size_t count, int64_t least,
                      int64_t *values, Error *err)
{
    size_t given;
    const int64_t *found = node_ints(node, name, &given);
    if (given != 0 && given != count)
        return error_set(err, ERR_BAD_MODEL, "%s must have %zu values, not %zu", name, count,
                         given);
    for (size_t i = 0; i < given; i++) {
        if (found[i] < least || found[i] > MOST_ATTRIBUTE)
            return error_set(err, ERR_BAD_MODEL, "%s cannot hold %" PRId64, name, found[i]);
        values[i] = found[i];
    }
    return true;
}

bool window_read(Window *window, const Node *node, const int64_t *kernel, size_t rank, Error *err)
{
    static const char *const pad_names[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};
    if (!kernel && !node_ints(node, "kernel_shape", &rank))
        return error_set(err, ERR_BAD_MODEL, "kernel_shape is missing");
    if (rank < 1 || rank > WINDOW_AXES)
        return error_set(err, ERR_UNSUPPORTED, "a window must have 1 to 3 axes, not %zu", rank);

    int64_t sizes[WINDOW_AXES] = {0};
    int64_t strides[WINDOW_AXES] = {1, 1, 1};
    int64_t dilations[WINDOW_AXES] = {1, 1, 1};
    int64_t pads[2 * WINDOW_AXES] = {0};
    int auto_pad = PAD_EXPLICIT;
    if (!window_attribute(node, "kernel_shape", rank, 1, sizes, err) ||
        !window_attribute(node, "strides", rank, 1, strides, err) ||
        !window_attribute(node, "dilations", rank, 1, dilations, err) ||
        (*node_text(node, "auto_pad", "") &&
         !node_choice(node, "auto_pad", pad_names, &auto_pad, err)) ||
        (auto_pad == PAD_EXPLICIT && !window_attribute(node, "pads", 2 * rank, 0, pads, err)))
        return false;

    *window = (Window){.rank = (int)rank, .auto_pad = auto_pad, .kernel_size = 1};
    window->ceil_mode = node_int(node, "ceil_mode", 0) != 0;
    for (int i = 0; i < WINDOW_AXES; i++)
        window->axes[i] = (WindowAxis){1, 1, 1, .input = 1, .output = 1};
    for (int i = 0; i < window->rank; i++) {
        const int64_t size = kernel ? kernel[i] : sizes[i];
        if (size < 1 || size > MOST_ATTRIBUTE || (sizes[i] != 0 && sizes[i] != size))
            return error_set(
                err, ERR_BAD_MODEL,
                "the weights' length %" PRId64 " is out of range, or not kernel_shape's", size);
        *window_axis(window, i) =
            (WindowAxis){size, strides[i], dilations[i], pads[i], pads[rank + i], 1, 1};
        window->kernel_size *= (size_t)size;
    }
    return true;
}

void window_pad(WindowAxis *axis, int64_t total, AutoPad mode)
{
    axis->pad_begin = mode == PAD_SAME_UPPER ? total / 2 : total - total / 2;
    axis->pad_end = total - axis->pad_begin;
}

bool window_take_input(Window *window, const Tensor *x, Error *err)
{
    if (!op_require_rank(x, "the input", window->rank + 2, window->rank + 2, err))
        return false;
    for (int i = 0; i < window->rank; i++)
        window_axis(window, i)->input = x->shape.dims[1 + i];
    window->channels = dim(x, -1);
    return true;
}

static int64_t divide_ceil(int64_t n, int64_t divisor)
{
    return n <= 0 ? 0 : (n + divisor - 1) / divisor;
}

bool window_fit(Window *window, const Tensor *x, Error *err)
{
    if (!window_take_input(window, x, err))
        return false;
    for (int i = 0; i < window->rank; i++) {
        WindowAxis *axis = window_axis(window, i);
        if (window_pads_same(window)) {
            axis->output = divide_ceil(axis->input, axis->stride);
            const int64_t total = (axis->output - 1) * axis->stride + window_reach(axis);
            window_pad(axis, total > axis->input ? total - axis->input : 0, window->auto_pad);
            continue;
        }
        const int64_t padded = axis->input + axis->pad_begin + axis->pad_end;
        const int64_t room =
            padded - window_reach(axis) + (window->ceil_mode ? axis->stride - 1 : 0);
        if (room < 0)
            return error_set(err, ERR_INVALID,
                             "axis %d of the input has length %" PRId64
                             " with its padding, less than the window's %" PRId64,
                             2 + i, padded, window_reach(axis));
        axis->output = room / axis->stride + 1;
        /* No window starts in the padding that rounding up would add. */
        if (window->ceil_mode && (axis->output - 1) * axis->stride >= axis->input + axis->pad_begin)
            axis->output--;
    }
    return true;
}

bool window_fit_planes(Window *window, const Tensor *x, Error *err)
{
    if (!op_require_rank(x, "the input", window->rank + 2, window->rank + 2, err))
        return false;
    Tensor pixels = {.shape = shape_vector(dim(x, 0))};
    shape_append(&pixels.shape, &x->shape, 2, x->shape.rank);
    shape_append(&pixels.shape, &x->shape, 1, 2);
    return window_fit(window, &pixels, err);
}

Shape window_output_shape(const Window *window, size_t batch, size_t channels)
{
    Shape shape = {window->rank + 2, {(int64_t)batch}};
    for (int i = 0; i < window->rank; i++)
        shape.dims[1 + i] = window->axes[WINDOW_AXES - window->rank + i].output;
    shape.dims[window->rank + 1] = (int64_t)channels;
    return shape;
}

size_t window_tap_bytes(const Window *window)
{
    size_t taps = 1;
    for (int i = 0; i < WINDOW_AXES; i++)
        taps *= size_min((size_t)window->axes[i].kernel, (size_t)window->axes[i].input);
    return round_up(taps * sizeof(Tap), CACHE_LINE);
}

/* One window along one axis: its taps [first, end) fall inside, from the pixel `start`. */
typedef struct {
    int64_t start;
    int64_t first;
    int64_t end;
} Overlap;

static Overlap overlap_at(const WindowAxis *axis, int64_t position)
{
    const int64_t start = position * axis->stride - axis->pad_begin;
    const bool ends_inside = start + window_reach(axis) <= axis->input;
    return (Overlap){start, divide_ceil(-start, axis->dilation),
                     ends_inside ? axis->kernel : divide_ceil(axis->input - start, axis->dilation)};
}

WindowRun window_run(const Window *window, size_t first, size_t end, Tap *taps)
{
    const WindowAxis *axes = window->axes;
    Overlap overlaps[WINDOW_AXES];
    size_t image = first;
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        overlaps[i] = overlap_at(&axes[i], (int64_t)(image % (size_t)axes[i].output));
        image /= (size_t)axes[i].output;
    }

    const WindowAxis *line = &axes[2];
    WindowRun run = {.channels = window->channels,
                     .taps = taps,
                     .windows = 1,
                     .step = (size_t)line->stride * window->channels};
    if (overlaps[2].first == 0 && overlaps[2].end == line->kernel) {
        const int64_t room = line->input - overlaps[2].start - window_reach(line);
        run.windows = size_min((size_t)(room / line->stride) + 1, end - first);
    }

    for (int64_t z = overlaps[0].first; z < overlaps[0].end; z++) {
        const int64_t plane =
            (int64_t)image * axes[0].input + overlaps[0].start + z * axes[0].dilation;
        for (int64_t y = overlaps[1].first; y < overlaps[1].end; y++) {
            const int64_t row = plane * axes[1].input + overlaps[1].start + y * axes[1].dilation;
            for (int64_t x = overlaps[2].first; x < overlaps[2].end; x++) {
                const int64_t pixel = row * line->input + overlaps[2].start + x * line->dilation;
                taps[run.tap_count++] = (Tap){(size_t)pixel * window->channels,
                                              (z * axes[1].kernel + y) * line->kernel + x};
            }
        }
    }
    return run;
}
