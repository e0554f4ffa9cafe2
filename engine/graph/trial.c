#include "engine/graph/trial.h"

#include <string.h>

#include "engine/graph/control.h"
#include "engine/ops/general/control.h"

enum {
    MOST_BYTES = 32 * MEBIBYTE,
    MOST_TURNS = 64,
    MOST_COST = 1 << 14, /* of a phase; sizes and indices take far less */
};

typedef enum {
    TRIAL_PASSED,
    TRIAL_STOPPED, /* by these inputs, or by the limits */
    TRIAL_REFUSED,
} Verdict;

/* Open dimensions are 1 for the batch, and else `size`. */
static bool put_zeros(Frame *frame, ValueId id, int64_t size, Error *err)
{
    Tensor input = frame->graph->values[id].tensor;
    input.shape = input.shape.rank == UNKNOWN_RANK ? shape_vector(1) : input.shape;
    for (int axis = 0; axis < input.shape.rank; axis++) {
        if (input.shape.dims[axis] == UNKNOWN_DIM)
            input.shape.dims[axis] = axis == 0 ? 1 : size;
    }
    size_t bytes;
    if (!tensor_measure(&input, &bytes, err) ||
        !(input.data = pool_take(&frame->workspace->pool, bytes, err)))
        return false;
    frame_put(frame, id, (Slot){.tensor = input, .buffer = input.data});
    memset(input.data, 0, bytes);
    for (size_t i = 0; input.dtype == DTYPE_BYTES && i < shape_count(&input.shape); i++)
        ((Bytes *)input.data)[i] = (Bytes){"0", 1};
    return true;
}

/* A failure in a body proves nothing, since other inputs may not lead there. */
static Verdict run(Frame *frame, Error *err)
{
    Control *control = NULL;
    bool ok = true;
    while (ok && !frame_is_done(frame))
        ok = control_step_frame(frame, &control, NULL, err);
    control_free(control);
    if (ok)
        return frame_check_outputs(frame, err) ? TRIAL_PASSED : TRIAL_REFUSED;
    const bool is_certain = !op_is_control(frame->graph->nodes[frame->next_node].op);
    return is_certain && err->code == ERR_UNSUPPORTED ? TRIAL_REFUSED : TRIAL_STOPPED;
}

static Verdict try_size(const Graph *graph, const Kernels *kernels, int64_t size, Error *err)
{
    Workspace workspace = {.kernels = kernels,
                           .pool.limit = MOST_BYTES,
                           .max_loop_turns = MOST_TURNS,
                           .most_cost = MOST_COST};
    Frame frame = {0};
    bool ok = frame_init(&frame, graph, &workspace, err);
    for (size_t i = 0; ok && i < graph->inputs.count; i++)
        ok = put_zeros(&frame, graph->inputs.ids[i], size, err);
    const Verdict verdict = ok ? run(&frame, err) : TRIAL_STOPPED;
    frame_free(&frame);
    pool_trim(&workspace.pool);
    return verdict;
}

bool graph_try(const Graph *graph, const Kernels *kernels, Error *err)
{
    static const int64_t sizes[] = {1, 64};
    Verdict verdict = TRIAL_STOPPED;
    Error found;
    for (size_t i = 0; i < COUNT_OF(sizes) && verdict == TRIAL_STOPPED; i++)
        verdict = try_size(graph, kernels, sizes[i], &found);
    if (verdict == TRIAL_REFUSED)
        *err = found;
    return verdict != TRIAL_REFUSED;
}
