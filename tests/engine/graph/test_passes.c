#include <math.h>

#include "engine/base/buffer.h"
#include "engine/ops/matmul/linear.h"
#include "engine/ops/quant/int8.h"
#include "engine/ops/registry.h"
#include "tests/support/fed_cases.h"
#include "tests/support/tensors.h"
#include "tests/support/testing.h"

/* Checks a program's results, and the operators that it is left with. */
static void compiles_to(const char *name, const char *expected)
{
    fed_check(name);
    Error err;
    FedCase *fed = fed_open(name, kernels_available(0));
    assert_ok(fed_compile(fed, &err), err);
    Buffer ops = {0};
    for (size_t i = 0; i < fed->graph->node_count; i++)
        buffer_printf(&ops, "%s%s", i ? " " : "", fed->graph->nodes[i].op->name);
    assert_string_equal(buffer_text(&ops), expected);
    buffer_free(&ops);
    fed_close(fed);
}

static void transformers_are_fused(void **state)
{
    (void)state;
    compiles_to("encoder", "Dense Reshape Reshape Reshape FusedAttention Reshape Dense "
                           "LayerNormalization Dense");
    compiles_to("exported", "FusedAttention RMSNormalization Activate");
}

static void channels_are_moved_only_at_the_ends(void **state)
{
    (void)state;
    compiles_to("convolutional", "ChannelsLast Conv Conv Conv GlobalAveragePool Mul PRelu Concat "
                                 "Resize MaxPool Transpose ReduceMean ChannelsFirst Flatten Dense");
}

static void fusions_keep_every_broadcast(void **state)
{
    (void)state;
    compiles_to("stretched", "Dense Dense Dense RMSNormalization ChannelsLast Conv GlobalMaxPool "
                             "Conv ChannelsFirst Add FusedAttention");
}

static void near_misses_are_left_alone(void **state)
{
    (void)state;
    compiles_to("unfused", "Div Erf Add Mul Mul Pow ReduceMean Add Sqrt Div Transpose MatMul "
                           "Softmax MatMul Transpose Dense Relu");
}

/* But for the last product, one of whose weights is -128. */
static void quantised_models_multiply_bytes(void **state)
{
    (void)state;
    compiles_to("quantized",
                "DynamicQuantizeLinear KernelBytes KernelBytes Dense QuantizeLinear ChannelsLast "
                "KernelBytes KernelBytes Conv DequantizeLinear ChannelsFirst Centre Dense");
}

static void quantised_layers_pass_on_bytes(void **state)
{
    (void)state;
    compiles_to("requantized",
                "ChannelsLast Conv DequantizeLinear Conv CombineBytes DequantizeLinear "
                "GlobalMaxPool QuantizeLinear Conv CombineBytes ChannelsFirst Conv ChannelsFirst");
}

static void a_model_cannot_pose_as_fused(void **state)
{
    (void)state;
    Error err;
    FedCase *fed = fed_open("quantized", kernels_available(0));
    fed_node(fed, "Conv")->attributes[0].name = FUSED_OUT_ZERO;
    assert_refused(fed_compile(fed, &err), err, ERR_BAD_MODEL, "'beamd.out_zero' is reserved");
    fed_close(fed);
}

static void integer_products_are_exact(void **state)
{
    (void)state;
    compiles_to(
        "integers",
        "QuantizeLinear Tile Centre ExactMatMul Reshape Centre Centre ChannelsLast ChannelsLast "
        "ExactConv ChannelsFirst Tile KernelBytes KernelBytes Dense Cast QuantizeLinear Pad "
        "ChannelsLast KernelBytes Conv Mul QuantizeLinear ChannelsFirst");
}

static void einsums_take_two_operands_at_a_time(void **state)
{
    (void)state;
    compiles_to("einsums", "Einsum Einsum Einsum Einsum Einsum Einsum Unsqueeze Unsqueeze Concat");
}

static void small_groups_and_few_filters_are_convolved(void **state)
{
    (void)state;
    compiles_to(
        "grouped",
        "BatchNormalization ChannelsLast Conv Sin Conv BatchNormalization Conv ChannelsFirst");
}

static void wide_layers_are_convolved_in_tiles(void **state)
{
    (void)state;
    compiles_to("tiled", "Mul ChannelsLast Conv Conv GlobalMaxPool Conv ChannelsFirst");
    Error err;
    FedCase *fed = fed_open("tiled", kernels_available(0));
    assert_ok(fed_compile(fed, &err), err);
    Tensor x = {DTYPE_F32, {4, {1, 8, 8, 18}}, NULL};
    OpPlan plan = {.node = fed_node(fed, "Conv"),
                   .kernels = kernels_available(0),
                   .threads = 1,
                   .in = (const Tensor *[]){&x, NULL, NULL},
                   .out = (Tensor *[]){&(Tensor){0}}};
    assert_ok(plan.node->op->configure(&plan, &err), err);
    assert_int_equal(plan.load.multiply_adds, 4 * 4 * WINOGRAD_POINTS * 18 * 18);
    fed_close(fed);
}

static void tiles_treat_infinities_as_a_direct_convolution_does(void **state)
{
    (void)state;
    fed_check("infinities");

    Error err;
    FedCase *fed = fed_open("infinities", kernels_available(0));
    Tensor with;
    assert_ok(fed_compile(fed, &err) && fed_run(fed, &err) &&
                  tensor_clone(execution_output(fed->execution, 0), &with, &err),
              err);
    float *x = fed->inputs[0].data;
    for (size_t i = 0; i < shape_count(&fed->inputs[0].shape); i++)
        x[i] = isfinite(x[i]) ? x[i] : 0;
    assert_ok(fed_run(fed, &err), err);
    const Tensor *without = execution_output(fed->execution, 0);
    float *y = with.data;
    for (size_t i = 0; i < shape_count(&with.shape); i++)
        y[i] = isfinite(y[i]) ? y[i] : ((const float *)without->data)[i];
    assert_tensors_equal("the finite results", &with, without);
    free(with.data);
    fed_close(fed);
}

static void separable_blocks_are_joined(void **state)
{
    (void)state;
    compiles_to("separable", "Shape Concat Resize ChannelsLast SeparableConv SeparableConv "
                             "SeparableConv GlobalMaxPool Conv Conv ChannelsFirst ReduceL2");
}

static const void *packed_weights(const Graph *graph)
{
    assert_string_equal(graph->nodes[0].op->name, "Dense");
    return ((const LinearParams *)graph->nodes[0].params)->weights.data;
}

static void subgraphs_share_the_outer_weights(void **state)
{
    (void)state;
    fed_check("tied");
    Error err;
    FedCase *fed = fed_open("tied", kernels_available(0));
    const ValueId weights = fed_node(fed, "MatMul")->inputs[1];
    assert_ok(fed_compile(fed, &err), err);
    assert_null(fed->graph->values[weights].tensor.data);
    for (const Graph *body = fed->graph->subgraphs; body; body = body->next)
        assert_ptr_equal(packed_weights(body), packed_weights(fed->graph));
    assert_int_equal(fed_node(fed, "If")->capture_count, 3); /* x, fed, and bias for Div */
    fed_close(fed);
}

static void halves_are_widened(void **state)
{
    (void)state;
    fed_check("halves");
}

static void packed_constants_are_released(void **state)
{
    (void)state;
    Error err;
    FedCase *fed = fed_open("recurrent", kernels_available(0));
    const ValueId weights = fed_node(fed, "LSTM")->inputs[1];
    assert_non_null(fed->graph->values[weights].tensor.data);
    assert_ok(fed_compile(fed, &err), err);
    assert_null(fed->graph->values[weights].tensor.data);
    fed_close(fed);
}

/* Whether a constant number is folded when it is expanded to this many. */
static bool folds_expansion(int64_t count)
{
    Error err;
    FedCase *fed = fed_open("convolutional", kernels_available(0));
    Node *node = fed_node(fed, "Pad");
    node->op = op_find("Expand");
    node->inputs[0] = fed_node(fed, "Clip")->inputs[2];
    Tensor *shape = &fed->graph->values[node->inputs[1]].tensor;
    fed_reshape(shape, DTYPE_I64, shape_vector(1));
    *(int64_t *)shape->data = count;
    fed->graph->outputs.ids[0] = node->outputs[0];
    fed->graph->outputs.count = 1;
    assert_ok(fed_compile(fed, &err), err);
    const bool folded = fed->graph->node_count == 0;
    fed_close(fed);
    return folded;
}

static void folding_is_bounded(void **state)
{
    (void)state;
    assert_true(folds_expansion(1000));
    assert_false(folds_expansion(100 * MEBIBYTE));
}

/* Runs a batch of many copies of the inputs on three threads, and compares each with one alone. */
static void check_company(const char *name, const Kernels *kernels, size_t copies)
{
    Error err;
    FedCase *fed = fed_open(name, kernels);
    Tensor alone;
    assert_ok(fed_compile(fed, &err) && fed_run(fed, &err) &&
                  tensor_clone(execution_output(fed->execution, 0), &alone, &err),
              err);
    for (Tensor *input = fed->inputs; input < fed->inputs + fed->graph->inputs.count; input++) {
        Shape shape = input->shape;
        shape.dims[0] *= (int64_t)copies;
        fed_reshape(input, input->dtype, shape);
    }
    Team *team = fed->workspace.team = team_start(3, &err);
    assert_ok(team && fed_run(fed, &err), err);
    const Tensor *all = execution_output(fed->execution, 0);
    const size_t bytes = tensor_bytes(&alone);
    assert_int_equal(tensor_bytes(all), copies * bytes);
    for (size_t i = 0; i < copies; i++)
        assert_memory_equal((char *)all->data + i * bytes, alone.data, bytes);
    free(alone.data);
    fed_close(fed);
    team_stop(team);
}

static void threads_and_other_rows_change_no_bit(void **state)
{
    (void)state;
    static const char *const names[] = {"encoder", "exported", "convolutional", "recurrent",
                                        "einsums", "grouped",  "requantized",   "tiled"};
    for (size_t set = 0; kernels_available(set); set++) {
        for (size_t i = 0; i < COUNT_OF(names); i++)
            check_company(names[i], kernels_available(set), 251);
        for (size_t copies = 2; copies <= 3; copies++)
            check_company("separable", kernels_available(set), copies);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transformers_are_fused),
        cmocka_unit_test(channels_are_moved_only_at_the_ends),
        cmocka_unit_test(fusions_keep_every_broadcast),
        cmocka_unit_test(near_misses_are_left_alone),
        cmocka_unit_test(quantised_models_multiply_bytes),
        cmocka_unit_test(quantised_layers_pass_on_bytes),
        cmocka_unit_test(a_model_cannot_pose_as_fused),
        cmocka_unit_test(integer_products_are_exact),
        cmocka_unit_test(einsums_take_two_operands_at_a_time),
        cmocka_unit_test(small_groups_and_few_filters_are_convolved),
        cmocka_unit_test(wide_layers_are_convolved_in_tiles),
        cmocka_unit_test(tiles_treat_infinities_as_a_direct_convolution_does),
        cmocka_unit_test(separable_blocks_are_joined),
        cmocka_unit_test(subgraphs_share_the_outer_weights),
        cmocka_unit_test(halves_are_widened),
        cmocka_unit_test(packed_constants_are_released),
        cmocka_unit_test(folding_is_bounded),
        cmocka_unit_test(threads_and_other_rows_change_no_bit),
    };
    return cmocka_run_group_tests_name("passes", tests, NULL, NULL);
}
