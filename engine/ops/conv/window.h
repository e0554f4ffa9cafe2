/* The geometry of convolution and pooling, over images of [batch, ..., channels]. */
#pragma once

#include "engine/ops/general/arguments.h"

enum {
    WINDOW_AXES = 3
};

typedef struct {
    int64_t kernel;
    int64_t stride;
    int64_t dilation;
    int64_t pad_begin;
    int64_t pad_end;
    int64_t input;
    int64_t output;
} WindowAxis;

typedef enum {
    PAD_EXPLICIT,
    PAD_VALID,
    PAD_SAME_UPPER,
    PAD_SAME_LOWER,
} AutoPad;

typedef struct {
    int rank;
    WindowAxis axes[WINDOW_AXES]; /* a lesser rank has the last ones; the rest are of length 1 */
    AutoPad auto_pad;
    bool ceil_mode;
    size_t kernel_size; /* its taps */
    size_t channels;
} Window;

/* The axis that ONNX's attributes have at `index`. */
static inline WindowAxis *window_axis(Window *window, int index)
{
    return &window->axes[WINDOW_AXES - window->rank + index];
}

/* Whether its padding follows from the input's size. */
static inline bool window_pads_same(const Window *window)
{
    return window->auto_pad == PAD_SAME_UPPER || window->auto_pad == PAD_SAME_LOWER;
}

static inline int64_t window_reach(const WindowAxis *axis)
{
    return (axis->kernel - 1) * axis->dilation + 1;
}

/* Reads and checks a node's attributes. `kernel` is NULL to go by kernel_shape alone. */
bool window_read(Window *window, const Node *node, const int64_t *kernel, size_t rank, Error *err);

/* Reads an attribute of `count` integers from `least` up, or leaves `values` if there is none. */
bool window_attribute(const Node *node, const char *name, size_t count, int64_t least,
                      int64_t *values, Error *err);

/* Splits padding between an axis's ends, as ONNX's SAME modes do. */
void window_pad(WindowAxis *axis, int64_t total, AutoPad mode);

/* Takes the sizes of an image. */
bool window_take_input(Window *window, const Tensor *x, Error *err);

/* Likewise, and finds those of the output. */
bool window_fit(Window *window, const Tensor *x, Error *err);

/* The same for an image of [batch, channels, ...]. */
bool window_fit_planes(Window *window, const Tensor *x, Error *err);

Shape window_output_shape(const Window *window, size_t batch, size_t channels);

/* Room for the taps of any one window. */
size_t window_tap_bytes(const Window *window);

/* The longest run of windows from `first` that ends by `end`, counting through the whole batch.
 * Offsets count elements from the start of the batch; the caller sets the run's image. */
WindowRun window_run(const Window *window, size_t first, size_t end, Tap *taps);
