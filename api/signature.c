#include "api/signature.h"

#include <string.h>

#include "engine/runtime/generation.h"

static const TensorSpec generator_inputs[] = {
    [IN_IDS] = {"input_ids", DTYPE_I64, {2, {-1, -1}}},
    [IN_MASK] = {"attention_mask", DTYPE_I64, {2, {-1, -1}}},
    [IN_TEXT] = {"text_input", DTYPE_BYTES, {1, {-1}}},
};

static const TensorSpec generator_outputs[] = {
    [OUT_SEQUENCES] = {"sequences", DTYPE_I64, {3, {-1, -1, -1}}},
    [OUT_LENGTHS] = {"lengths", DTYPE_I64, {2, {-1, -1}}},
    [OUT_SCORES] = {"scores", DTYPE_F32, {2, {-1, -1}}},
    [OUT_TEXT] = {"text_output", DTYPE_BYTES, {2, {-1, -1}}},
};

const char *side_name(Side side)
{
    return side == SIDE_INPUT ? "input" : "output";
}

static const ValueList *graph_side(const Graph *graph, Side side)
{
    return side == SIDE_INPUT ? &graph->inputs : &graph->outputs;
}

size_t model_io_count(const Model *model, Side side)
{
    if (model->graph)
        return graph_side(model->graph, side)->count;
    return (side == SIDE_INPUT ? IN_TEXT : OUT_TEXT) + generation_info(model).has_tokenizer;
}

TensorSpec model_io_spec(const Model *model, Side side, size_t index)
{
    if (model->graph)
        return graph_spec(model->graph, graph_side(model->graph, side)->ids[index]);
    return side == SIDE_INPUT ? generator_inputs[index] : generator_outputs[index];
}

bool model_io_find(const Model *model, Side side, const char *name, size_t *index, Error *err)
{
    const size_t count = model_io_count(model, side);
    for (*index = 0; *index < count; ++*index) {
        if (strcmp(model_io_spec(model, side, *index).name, name) == 0)
            return true;
    }
    Buffer names = {0};
    for (size_t i = 0; i < count; i++)
        buffer_printf(&names, "%s'%s'", i ? ", " : "", model_io_spec(model, side, i).name);
    error_format(err, ERR_INVALID, "the model has no %s '%.200s'; it has %s", side_name(side), name,
                 count ? buffer_text(&names) : "none");
    buffer_free(&names);
    return false;
}

const char *model_io_platform(const Model *model)
{
    if (model->pipeline)
        return "pipeline";
    return model->graph ? "onnx_onnxv1" : "transformers";
}
