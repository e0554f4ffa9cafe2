/* Tensors on their way into and out of a run of a step's network. */
#include <string.h>

#include "engine/models/pipeline/load/load.h"
#include "engine/models/pipeline/state.h"

bool is_whole(const Feed *feed, const Tensor *tensor)
{
    return feed->kind == FEED_FIXED || feed->kind == FEED_SETTING ||
           (feed->kind == FEED_VALUE && tensor->shape.rank == 0);
}

bool feed_can_join(const Feed *feed, const Tensor *a, const Tensor *b)
{
    if (feed->kind == FEED_FIXED || feed->kind == FEED_TOKEN)
        return true;
    return tensor_rows_match(a, b, feed->axis) &&
           (!is_whole(feed, a) ||
            (shape_equal(&a->shape, &b->shape) && memcmp(a->data, b->data, tensor_bytes(a)) == 0));
}

bool feed_accepts(const Feed *feed, const char *name, const Tensor *tensor, bool has_rows,
                  Error *err)
{
    if (check_fit(feed, (TensorSpec){name, tensor->dtype, tensor->shape}, has_rows, err))
        return true;
    err->code = ERR_INVALID;
    return false;
}

void run_lend_input(const Run *run, size_t feed, const Tensor *tensor)
{
    execution_put(run->execution, run->graph->inputs.ids[feed], (Slot){.tensor = *tensor});
}

bool run_add_input(const Run *run, size_t feed, Tensor *tensor, Error *err)
{
    tensor->data = pool_take(&run->workspace->pool, tensor_bytes(tensor), err);
    execution_put(run->execution, run->graph->inputs.ids[feed],
                  (Slot){.tensor = *tensor, .buffer = tensor->data});
    return tensor->data != NULL;
}

bool run_check_rows(const Run *run, size_t output, int axis, Error *err)
{
    const Tensor *tensor = execution_output(run->execution, output);
    return (tensor->shape.rank > axis && tensor_row_count(tensor, axis) == rows_of_run(run)) ||
           error_set(err, ERR_BAD_MODEL,
                     "output '%s' has shape %s, but axis %d must hold the %zu hypotheses",
                     output_spec(step_of_run(run), output).name, shape_text(&tensor->shape).text,
                     axis, rows_of_run(run));
}
