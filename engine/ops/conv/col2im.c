/* Col2Im adds each window's column of values back onto the image. */
#include <string.h>

#include "engine/ops/conv/window.h"

static bool col2im_configure(OpPlan *plan, Error *err)
{
    Window *window = OP_STATE(Window, plan);
    const Tensor *x = plan->in[0];
    Shape image;
    Shape block;
    if (!op_require_floats(plan, 0, 1, err) || !op_require_rank(x, "the input", 3, 3, err) ||
        !op_shape(plan, 1, "image_shape", &image, err) ||
        !op_shape(plan, 2, "block_shape", &block, err) ||
        !window_read(window, plan->node, block.dims, block.rank, err))
        return false;
    if (image.rank != block.rank)
        return error_set(err, ERR_INVALID, "image_shape and block_shape differ in length");

    Shape shape = shape_matrix(dim(x, 0), dim(x, 1) / window->kernel_size);
    shape_append(&shape, &image, 0, image.rank);
    Tensor plane = {.dtype = DTYPE_F32, .shape = shape_vector(1)};
    shape_append(&plane.shape, &image, 0, image.rank);
    plane.shape.dims[plane.shape.rank++] = 1;
    if (!op_describe(plan->out[0], DTYPE_F32, &shape, err) || !window_fit(window, &plane, err))
        return false;
    const Shape windows = window_output_shape(window, 1, 1);
    if (!op_describe(&plane, DTYPE_F32, &windows, err) ||
        !op_require_shape(
            x, "the input",
            (Shape){3, {dim(x, 0), shape.dims[1] * window->kernel_size, shape_count(&windows)}},
            err))
        return false;
    plan->thread_bytes = window_tap_bytes(window);
    if (!is_empty(plan->out[0]))
        plan->phases[0] = (OpPhase){shape_span(&shape, 0, 2), window->kernel_size * dim(x, 2)};
    return true;
}

static void col2im_run(const OpPlan *plan, const OpWork *work)
{
    const Window *window = OP_STATE(const Window, plan);
    const size_t windows = dim(plan->in[0], 2);
    const size_t area = shape_span(&plan->out[0]->shape, 2, plan->out[0]->shape.rank);
    for (size_t plane = work->begin; plane < work->end; plane++) {
        const float *columns = floats_of(plan->in[0]) + plane * window->kernel_size * windows;
        float *out = memset((float *)plan->out[0]->data + plane * area, 0, area * sizeof *out);
        WindowRun run;
        for (size_t first = 0; first < windows; first += run.windows) {
            run = window_run(window, first, windows, work->scratch);
            for (const Tap *tap = run.taps; tap < run.taps + run.tap_count; tap++) {
                for (size_t w = 0; w < run.windows; w++)
                    out[tap->offset + w * run.step] += columns[tap->index * windows + first + w];
            }
        }
    }
}

const OpDef col2im_ops[] = {
    {"Col2Im", 3, 3, 1, .configure = col2im_configure, .run = col2im_run, .needs_f32 = true},
    {0},
};
