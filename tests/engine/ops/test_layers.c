#include <math.h>

#include "engine/base/random.h"
#include "tests/support/fed_cases.h"
#include "tests/support/onnx_cases.h"
#include "tests/support/testing.h"

static const char *const files[] = {"layers9",    "layers11",  "layers21",   "layers23",
                                    "opset6",     "uncommon7", "uncommon10", "uncommon17",
                                    "uncommon21", "uncommon26"};

static void results_match_the_reference(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(files); i++)
        fed_check(files[i]);
    fed_check("opset8");
}

/* FP32 would be ten thousand times further off. */
static void layers_in_doubles_keep_their_precision(void **state)
{
    (void)state;
    Error err;
    FedCase *fed = fed_open("uncommon21", kernels_available(0));
    assert_ok(fed_compile(fed, &err) && fed_run(fed, &err), err);
    const size_t half = fed->graph->outputs.count / 2;
    size_t checked = 0;
    for (size_t i = 0; i < half; i++) {
        const Tensor *got = execution_output(fed->execution, i);
        const double *expected = execution_output(fed->execution, half + i)->data;
        const char *name = graph_spec(fed->graph, fed->graph->outputs.ids[i]).name;
        if (got->dtype != DTYPE_F64 || strstr(name, "MaxPool"))
            continue;
        for (size_t k = 0; k < shape_count(&got->shape); k++)
            require(fabs(((double *)got->data)[k] - expected[k]) < 1e-11, "%s is off", name);
        checked++;
    }
    assert_true(checked >= 6);
    fed_close(fed);
}

static void large_layers_give_the_same_bits_on_several_threads(void **state)
{
    (void)state;
    fed_check("divided");
    Error err;
    FedCase *alone = fed_open("divided", kernels_available(0));
    FedCase *shared = fed_open("divided", kernels_available(0));
    Team *team = shared->workspace.team = team_start(3, &err);
    assert_ok(team && fed_compile(alone, &err) && fed_run(alone, &err) &&
                  fed_compile(shared, &err) && fed_run(shared, &err),
              err);
    for (size_t i = 0; i < alone->graph->outputs.count; i++) {
        const Tensor *expected = execution_output(alone->execution, i);
        assert_memory_equal(execution_output(shared->execution, i)->data, expected->data,
                            tensor_bytes(expected));
    }
    fed_close(alone);
    fed_close(shared);
    team_stop(team);
}

/* Leaves the graph just this node's outputs, so that no other node runs. */
static void keep_only(FedCase *fed, const Node *node)
{
    memcpy(fed->graph->outputs.ids, node->outputs, node->output_count * sizeof(ValueId));
    fed->graph->outputs.count = node->output_count;
}

static Tensor *input_of(const FedCase *fed, const Node *node, size_t index)
{
    return &fed->graph->values[node->inputs[index]].tensor;
}

typedef struct {
    const char *op;
    size_t input;
    DType dtype;
    Shape shape;
    const char *message;
} Refusal;

static void wrong_inputs_are_named(void **state)
{
    (void)state;
    static const Refusal refusals[] = {
        {"Conv", 0, DTYPE_F32, {3, {1, 99, 9}}, "channels, not 99"},
        {"Conv", 0, DTYPE_F32, {2, {1, 1}}, "must have rank 3"},
        {"Conv", 0, DTYPE_I64, {3, {1, 1, 9}}, "must be FP32, not INT64"},
        {"Gemm", 0, DTYPE_F32, {3, {1, 1, 1}}, "must have rank 2"},
        {"Einsum", 0, DTYPE_F32, {1, {2}}, "input 1 is [2], which does not fit"},
        {"BatchNormalization", 3, DTYPE_F32, {1, {77}}, "the mean must be"},
        {"LSTM", 0, DTYPE_F32, {3, {1, 1, 77}}, "its last dimension must be"},
        {"Resize", 3, DTYPE_I64, {1, {2}}, "sizes must be [4], not [2]"},
        {"QuantizeLinear", 1, DTYPE_F32, {1, {77}}, "the scale is [77]"},
        {"MatMulInteger", 0, DTYPE_F32, {1, {2}}, "a quantised input cannot be FP32"},
    };
    for (const Refusal *refusal = refusals; refusal < refusals + COUNT_OF(refusals); refusal++) {
        Error err;
        FedCase *fed = fed_open("layers21", kernels_available(0));
        const Node *node = fed_node(fed, refusal->op);
        keep_only(fed, node);
        fed_reshape(input_of(fed, node, refusal->input), refusal->dtype, refusal->shape);
        assert_ok(fed_compile(fed, &err), err);
        assert_false(fed_run(fed, &err));
        assert_contains(err.message, refusal->message);
        fed_close(fed);
    }
}

static void a_small_image_takes_few_samples(void **state)
{
    (void)state;
    Error err;
    FedCase *fed = fed_open("layers21", kernels_available(0));
    const Node *node = fed_node(fed, "RoiAlign");
    keep_only(fed, node);
    memcpy(input_of(fed, node, 1)->data, (float[]){0, 0, 1000, 1000}, 4 * sizeof(float));
    for (size_t i = 0; i < node->attribute_count; i++) {
        if (strcmp(node->attributes[i].name, "sampling_ratio") == 0)
            *(int64_t *)node->attributes[i].value.data = 0;
    }
    assert_ok(fed_compile(fed, &err), err);
    assert_refused(fed_run(fed, &err), err, ERR_INVALID, "samples across a bin");
    fed_close(fed);
}

static void a_first_output_may_be_omitted(void **state)
{
    (void)state;
    static const char *const ops[] = {"LayerNormalization", "DynamicQuantizeLinear", "GRU"};
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        Error err;
        FedCase *fed = fed_open("layers21", kernels_available(0));
        Node *node = fed_node(fed, ops[i]);
        ValueList *outputs = &fed->graph->outputs;
        size_t at = 0;
        while (outputs->ids[at] != node->outputs[1])
            at++;
        outputs->ids[1] = outputs->ids[outputs->count / 2 + at];
        outputs->ids[0] = node->outputs[1];
        outputs->count = 2;
        node->outputs[0] = NO_VALUE;
        assert_ok(fed_compile(fed, &err) && fed_run(fed, &err), err);
        assert_tensors_agree(ops[i], execution_output(fed->execution, 0),
                             execution_output(fed->execution, 1));
        fed_close(fed);
    }
}

static int64_t odd_number(Random *random)
{
    static const int64_t numbers[] = {0, 0, 1, 1, 2, 3, 5, -1, -2, 1 << 20, INT64_MAX, INT64_MIN};
    return numbers[random_below(random, COUNT_OF(numbers))];
}

static void spoil_tensor(Random *random, Tensor *tensor)
{
    Shape shape = tensor->shape;
    DType dtype = tensor->dtype;
    const size_t how = random_below(random, 6);
    if (how == 0 && tensor_bytes(tensor) >= sizeof(int64_t)) {
        const int64_t number = odd_number(random);
        const size_t at = random_below(random, tensor_bytes(tensor) / sizeof number);
        memcpy((int64_t *)tensor->data + at, &number, sizeof number);
    } else if (how == 1) {
        dtype = (DType)(DTYPE_U8 + random_below(random, DTYPE_F64 - DTYPE_BOOL));
    } else if (how == 2 && shape.rank > 0) {
        shape.rank--;
    } else if (how == 3 || shape.rank == 0) {
        shape.dims[shape.rank++] = 1;
    } else {
        shape.dims[random_below(random, shape.rank)] = (int64_t)random_below(random, 5);
    }
    fed_reshape(tensor, dtype, shape);
}

static void spoil(Random *random, const FedCase *fed, Node *node)
{
    const size_t index = random_below(random, node->input_count + node->attribute_count);
    if (index >= node->input_count) {
        Tensor *value = &node->attributes[index - node->input_count].value;
        const size_t count = value->dtype == DTYPE_I64 ? shape_count(&value->shape) : 0;
        if (count > 0)
            ((int64_t *)value->data)[random_below(random, count)] = odd_number(random);
    } else if (index >= node->op->min_inputs && random_below(random, 4) == 0) {
        node->inputs[index] = NO_VALUE;
    } else if (node->inputs[index] != NO_VALUE && input_of(fed, node, index)->data) {
        spoil_tensor(random, input_of(fed, node, index));
    }
}

static bool try_spoiled(Random *random, const char *file, bool is_network)
{
    FedCase *fed = fed_open(file, kernels_available(0));
    Graph *graph = fed->graph;
    Node *node = &graph->nodes[random_below(random, graph->node_count)];
    if (!is_network)
        keep_only(fed, node);
    for (size_t left = 1 + random_below(random, 2); left > 0; left--)
        spoil(random, fed, node);
    Error err;
    const bool ran = fed_compile(fed, &err) && fed_run(fed, &err);
    fed_close(fed);
    return ran;
}

static void no_model_or_input_crashes(void **state)
{
    (void)state;
    static const char *const networks[] = {"encoder",   "exported",    "convolutional",
                                           "quantized", "requantized", "tiled"};
    const size_t rounds = 400;
    Random random = {1};
    size_t successes = 0;
    for (size_t i = 0; i < rounds; i++) {
        successes += try_spoiled(&random, i % 2 ? "layers21" : "uncommon21", false);
        successes += try_spoiled(&random, files[i % COUNT_OF(files)], false);
        successes += try_spoiled(&random, networks[i % COUNT_OF(networks)], true);
    }
    assert_in_range(successes, rounds / 2, 2 * rounds);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_match_the_reference),
        cmocka_unit_test(layers_in_doubles_keep_their_precision),
        cmocka_unit_test(large_layers_give_the_same_bits_on_several_threads),
        cmocka_unit_test(wrong_inputs_are_named),
        cmocka_unit_test(a_small_image_takes_few_samples),
        cmocka_unit_test(a_first_output_may_be_omitted),
        cmocka_unit_test(no_model_or_input_crashes),
    };
    return cmocka_run_group_tests_name("layers", tests, NULL, NULL);
}
