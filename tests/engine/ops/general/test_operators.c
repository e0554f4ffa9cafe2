#include <math.h>

#include "engine/base/random.h"
#include "engine/formats/onnx/import.h"
#include "engine/graph/executor.h"
#include "engine/ops/general/arguments.h"
#include "engine/ops/general/numbers.h"
#include "engine/ops/registry.h"
#include "tests/support/onnx_cases.h"
#include "tests/support/testing.h"

enum {
    MOST_INPUTS = 5
};

#define LIST(dtype, Type, ...)                                                                     \
    ((Tensor){dtype, {1, {COUNT_OF(((Type[]){__VA_ARGS__}))}}, (Type[]){__VA_ARGS__}})
#define INTS(...) LIST(DTYPE_I64, int64_t, __VA_ARGS__)
#define FLOATS(...) LIST(DTYPE_F32, float, __VA_ARGS__)
#define TEXTS(...) LIST(DTYPE_BYTES, Bytes, __VA_ARGS__)

/* One node. Its inputs end at the first without a type. */
typedef struct {
    const char *op;
    Tensor inputs[MOST_INPUTS];
    Attribute attribute;
    size_t extra_outputs;
} Trial;

static Graph *build(const Trial *trial)
{
    Error err;
    ValueId inputs[MOST_INPUTS];
    ValueId outputs[4];
    Node node = {op_find(trial->op), "n", ONNX_NEWEST_OPSET, inputs, .outputs = outputs};
    node.attributes = (Attribute *)&trial->attribute;
    node.attribute_count = trial->attribute.name != NULL;
    Graph *graph = graph_create(&err);
    assert_ok(graph, err);
    for (size_t i = 0; i < MOST_INPUTS && trial->inputs[i].dtype; i++, node.input_count++) {
        inputs[i] = graph_add_value(graph, "x", &err);
        assert_ok(value_list_add(&graph->inputs, inputs[i], &err), err);
    }
    for (size_t i = 0; i <= trial->extra_outputs; i++, node.output_count++) {
        outputs[i] = graph_add_value(graph, "y", &err);
        assert_ok(value_list_add(&graph->outputs, outputs[i], &err), err);
    }
    assert_ok(graph_add_node(graph, &node, &err), err);
    graph_plan(graph);
    return graph;
}

/* Gives the last output, whose data the caller frees. */
static bool run(const Trial *trial, Team *team, Tensor *out, Error *err)
{
    Graph *graph = build(trial);
    Workspace workspace = {kernels_available(0), team, .pool.limit = 16 * MEBIBYTE};
    Execution *execution = execution_create(graph, &workspace, err);
    assert_ok(execution, *err);
    execution_start(execution, trial->inputs, NULL);
    const bool ran = execution_finish(execution, err) &&
                     tensor_clone(execution_output(execution, trial->extra_outputs), out, err);
    execution_free(execution);
    pool_trim(&workspace.pool);
    graph_free(graph);
    return ran;
}

static void gives(Trial trial, Tensor expected)
{
    Error err;
    Tensor out;
    assert_ok(run(&trial, NULL, &out, &err), err);
    assert_tensors_agree(trial.op, &out, &expected);
    free(out.data);
}

static void refuses(Trial trial, const char *message)
{
    Error err;
    Tensor out;
    assert_refused(run(&trial, NULL, &out, &err), err, ERR_INVALID, message);
}

#define TRIAL(name, ...) ((Trial){name, .inputs = {__VA_ARGS__}})

static Trial with(Trial trial, const char *name, Tensor value)
{
    trial.attribute = (Attribute){.name = name, .value = value};
    return trial;
}

static Trial in_parts(size_t parts, Trial trial)
{
    trial.extra_outputs = parts - 1;
    return trial;
}

static void test_results_match_the_reference(void **state)
{
    (void)state;
    static const char *const names[] = {"opset9", "opset10", "opset11", "opset21", "opset26"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        case_check(names[i]);
}

static void test_extreme_numbers_have_defined_results(void **state)
{
    (void)state;
    gives(TRIAL("Add", INTS(INT64_MAX), INTS(1)), INTS(INT64_MIN));
    gives(TRIAL("Div", INTS(INT64_MIN, -7), INTS(-1, 2)), INTS(INT64_MIN, -3));
    gives(TRIAL("Mod", INTS(INT64_MIN, -7), INTS(-1, 2)), INTS(0, 1));
    gives(TRIAL("Pow", INTS(3, 2, -1), INTS(39, -1, -3)), INTS(4052555153018976267, 0, -1));
    gives(TRIAL("Abs", INTS(INT64_MIN, -INT64_MAX)), INTS(INT64_MIN, INT64_MAX));
    gives(TRIAL("ReduceSum", INTS(INT64_MAX - 1, 1)), INTS(INT64_MAX));
    gives(TRIAL("Range", INTS(INT64_MIN), INTS(INT64_MAX), INTS(INT64_MAX)),
          INTS(INT64_MIN, -1, INT64_MAX - 1));
    gives(TRIAL("Slice", INTS(1, 2, 3), INTS(INT64_MAX), INTS(INT64_MIN), INTS(0), INTS(INT64_MIN)),
          INTS(3));
    gives(with(TRIAL("BitShift", INTS(1, 1), INTS(64, 3)), "direction", TEXTS({"LEFT", 4})),
          INTS(0, 8));
    gives(TRIAL("CastLike", FLOATS(NAN, 1e30F, -INFINITY, -2.9F), INTS(0)),
          INTS(0, INT64_MAX, INT64_MIN, -2));
    gives(TRIAL("Max", FLOATS(NAN, 1), FLOATS(1, NAN)), FLOATS(NAN, NAN));
    gives(TRIAL("ReduceLogSumExp", FLOATS(1000, -INFINITY)), FLOATS(1000));
    gives(TRIAL("ArgMax", FLOATS(-0.0F, 0)), INTS(0));
    gives(in_parts(2, TRIAL("TopK", FLOATS(1, INFINITY, -NAN, 1), INTS(3))), INTS(2, 1, 0));
}

static void test_strings_are_moved_and_compared(void **state)
{
    (void)state;
    const Tensor words = TEXTS({"a", 1}, {"bc", 2}, {"", 0});
    const Trial trials[] = {
        TRIAL("Gather", words, INTS(-2)),
        in_parts(3, TRIAL("Split", words, INTS(1, 2, 0))),
        TRIAL("OneHot", FLOATS(1), INTS(2), TEXTS({"off", 3}, {"bc", 2})),
        TRIAL("Where", LIST(DTYPE_BOOL, uint8_t, 1, 1, 0), words, TEXTS({"bc", 2})),
        TRIAL("Pad", words, INTS(1, -1)),
    };
    const size_t counts[] = {1, 0, 2, 3, 3};
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        Error err;
        Tensor out;
        assert_ok(run(&trials[i], NULL, &out, &err), err);
        assert_int_equal(shape_count(&out.shape), counts[i]);
        if (counts[i] > 0)
            assert_memory_equal(((Bytes *)out.data)[counts[i] - 1].data, "bc", 2);
        free(out.data);
    }
    gives(TRIAL("Equal", words, TEXTS({"bc", 2})), LIST(DTYPE_BOOL, uint8_t, 0, 1, 0));
}

static void test_bad_data_is_named(void **state)
{
    (void)state;
    const Tensor x = FLOATS(1, 2, 3);
    refuses(TRIAL("Gather", x, INTS(0, 3, 9)),
            "node 'n' (Gather): index 3 is out of range for a table of size 3");
    refuses(TRIAL("Gather", x, LIST(DTYPE_I32, int32_t, -4)), "index -4 is out of range");
    refuses(TRIAL("GatherElements", x, INTS(INT64_MAX)), "index 9223372036854775807 is out");
    refuses(TRIAL("ScatterND", x, INTS(INT64_MIN), x), "index -9223372036854775808 is out");
    refuses(TRIAL("ScatterElements", x, INTS(0), x), "the updates must be [1], not [3]");
    refuses(in_parts(2, TRIAL("Split", x, INTS(1, 1))), "the sizes add up to 2, but axis 0 has 3");
    refuses(in_parts(2, TRIAL("Split", x, INTS(4, -1))), "a part cannot have size -1");
    refuses(in_parts(2, TRIAL("Split", x, INTS(3))), "split has 1 sizes for 2 outputs");
    refuses(in_parts(4, TRIAL("Split", FLOATS(1, 2, 3, 4, 5))), "makes no 4 even parts");
    refuses(TRIAL("OneHot", x, INTS(0), FLOATS(0, 1)), "depth must be positive, not 0");
    refuses(TRIAL("OneHot", x, INTS(2), x), "values must be the pair [off, on], not [3]");
    refuses(TRIAL("Div", INTS(1), INTS(0)), "divided by zero");
    refuses(TRIAL("Add", x, FLOATS(1, 2)), "shapes [3] and [2] do not broadcast");
    refuses(TRIAL("Add", x, INTS(1)), "one type, not FP32 and INT64");
    refuses(TRIAL("Reshape", x, INTS(2, -1)), "cannot reshape [3] to [2, -1]");
    refuses(TRIAL("Expand", x, INTS(INT64_MAX, 3)), "is too large");
    refuses(TRIAL("Tile", x, INTS(1 << 30)), "past the memory limit");
    refuses(TRIAL("ConstantOfShape", INTS(-1)), "negative dimension");
    refuses(TRIAL("Range", INTS(0), INTS(1), INTS(0)), "never ends");
    refuses(TRIAL("Slice", x, INTS(0), INTS(1), INTS(0), INTS(0)), "a step cannot be 0");
    refuses(TRIAL("TopK", x, INTS(4)), "k is 4, but axis 0 has 3");
    refuses(TRIAL("ReduceSum", x, INTS(0, -1)), "axis 0 is named twice");
}

/* Checks the moments of many draws, and gives a sum that tells one run from another. */
static double check_noise(Trial trial, double mean, double variance)
{
    Error err;
    Tensor out;
    assert_ok(run(&trial, NULL, &out, &err), err);
    const float *draws = out.data;
    const size_t count = shape_count(&out.shape);
    double sum = 0;
    double squares = 0;
    double neighbours = 0;
    for (size_t i = 0; i < count; i++) {
        sum += draws[i] - mean;
        squares += (draws[i] - mean) * (draws[i] - mean);
        neighbours += (draws[i] - mean) * (draws[(i + 1) % count] - mean);
    }
    /* Each bound is more than ten standard errors. */
    assert_true(fabs(sum) / (double)count < 0.03 * sqrt(variance));
    assert_true(fabs(squares / (double)count - variance) < 0.05 * variance);
    assert_true(fabs(neighbours) / (double)count < 0.03 * variance);
    free(out.data);
    return sum;
}

static void test_noise_is_fresh_unless_it_is_seeded(void **state)
{
    (void)state;
    const Tensor like = {DTYPE_F32, {2, {400, 400}}, NULL};
    const Trial normal = TRIAL("RandomNormalLike", like);
    check_noise(with(normal, "mean", FLOATS(5)), 5, 1);
    check_noise(with(normal, "scale", FLOATS(3)), 0, 9);
    check_noise(with(TRIAL("RandomUniformLike", like), "low", FLOATS(-5)), -2, 3);
    check_noise(with((Trial){.op = "RandomUniform"}, "shape", INTS(160000)), 0.5, 1.0 / 12);

    const Trial seeded = with(normal, "seed", FLOATS(7));
    const double first_seeded = check_noise(seeded, 0, 1);
    const double first_fresh = check_noise(normal, 0, 1);
    assert_true(check_noise(seeded, 0, 1) == first_seeded);
    assert_true(check_noise(normal, 0, 1) != first_fresh);
}

static Tensor random_tensor(Random *random, DType dtype, Shape shape, const int64_t *choices,
                            size_t choice_count)
{
    Error err;
    Tensor tensor = {dtype, shape, NULL};
    assert_ok(tensor_allocate(&tensor, &err), err);
    for (size_t i = 0; i < shape_count(&shape); i++) {
        const double real = random_unit(random) * 2 - 1;
        if (dtype == DTYPE_BYTES)
            ((Bytes *)tensor.data)[i] = (Bytes){"text", 4};
        else if (choices)
            numbers_write(kernels_available(0), &tensor, i, 1,
                          &choices[random_below(random, choice_count)], DTYPE_I64, 1);
        else
            numbers_write(kernels_available(0), &tensor, i, 1, &real, DTYPE_F64, 1);
    }
    return tensor;
}

static void test_large_images_are_averaged_closely(void **state)
{
    (void)state;
    Error err;
    Tensor image = {DTYPE_F32, {4, {1, 1000, 1000, 2}}, NULL};
    assert_ok(tensor_allocate(&image, &err), err);
    for (size_t i = 0; i < shape_count(&image.shape); i++)
        ((float *)image.data)[i] = 0.1F;
    gives(with(TRIAL("GlobalAveragePool", image), CHANNEL_AXIS, INTS(-1)),
          (Tensor){DTYPE_F32, {4, {1, 1, 1, 2}}, image.data});
    free(image.data);
}

/* Lines of several stretches, with many ties or few, that rise, fall or neither. */
static void test_top_k_ranks_long_lines(void **state)
{
    (void)state;
    enum {
        LENGTH = 20000
    };
    static float x[LENGTH];
    Random random = {0};
    for (size_t round = 0; round < 30; round++) {
        const size_t n = 1 + random_below(&random, round % 5 ? LENGTH : 70);
        const int64_t k = 1 + (int64_t)random_below(&random, size_min(n, 60));
        const float slope = (float)(round % 3) - 1;
        for (size_t i = 0; i < n; i++)
            x[i] = (float)random_below(&random, round % 2 ? 5 : 9999) + slope * (float)i;
        const Trial trial = {
            "TopK", {{DTYPE_F32, shape_vector(n), x}, INTS(k)}, .extra_outputs = 1};
        Error err;
        Tensor out;
        assert_ok(run(&trial, NULL, &out, &err), err);
        for (int64_t rank = 0; rank < k; rank++) {
            const size_t index = (size_t)((int64_t *)out.data)[rank];
            int64_t better = 0;
            for (size_t i = 0; i < n; i++)
                better += x[i] > x[index] || (x[i] == x[index] && i < index);
            assert_int_equal(better, rank);
        }
        free(out.data);
    }
}

static void test_threads_change_no_bit(void **state)
{
    (void)state;
    Error err;
    Random random = {1};
    const Tensor x = random_tensor(&random, DTYPE_F32, (Shape){3, {3, 251, 131}}, NULL, 0);
    const Tensor row = {DTYPE_F32, {1, {131}}, x.data};
    const Trial trials[] = {
        TRIAL("Sum", x, row, x),
        TRIAL("Sin", x),
        TRIAL("CastLike", x, INTS(0)),
        TRIAL("ReduceSum", x),
        TRIAL("ReduceMean", x, INTS(1)),
        TRIAL("ReduceLogSumExp", x, INTS(0, 2)),
        TRIAL("Transpose", x),
        TRIAL("Tile", x, INTS(1, 1, 2)),
        TRIAL("Concat", x, x),
        TRIAL("Pad", x, INTS(1, 2, 3, 0, -1, 2)),
        TRIAL("Gather", x, INTS(2, 0, 0, 1)),
        TRIAL("OneHot", x, INTS(2), FLOATS(3, 4)),
        TRIAL("CumSum", x, INTS(1)),
        TRIAL("TopK", x, INTS(7)),
        TRIAL("ArgMin", x),
        TRIAL("ReduceSum", x, INTS(2)),
        with(TRIAL("Softmax", x), "axis", INTS(0)),
        with(TRIAL("RandomNormalLike", x), "seed", FLOATS(1)),
        with(in_parts(2, TRIAL("Split", x)), "axis", INTS(2)),
    };
    Team *team = team_start(3, &err);
    assert_ok(team, err);
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        Tensor alone;
        Tensor shared;
        assert_ok(run(&trials[i], NULL, &alone, &err) && run(&trials[i], team, &shared, &err), err);
        require(memcmp(alone.data, shared.data, tensor_bytes(&alone)) == 0, "%s", trials[i].op);
        free(alone.data);
        free(shared.data);
    }
    team_stop(team);
    free(x.data);
}

/* It often has the shape of `like`, which may be NULL. */
static Tensor odd_tensor(Random *random, DType dtype, const Tensor *like)
{
    static const int64_t values[] = {0, 0, 0, 1, 1, 1, 2, 2, -1, -1, -2, INT64_MAX, INT64_MIN};
    static const int64_t dims[] = {0, 1, 1, 1, 2, 2, 2, 3, 4};
    static const int ranks[] = {0, 1, 1, 1, 1, 2, 2, 3, 4};
    Shape shape = {.rank = ranks[random_below(random, COUNT_OF(ranks))]};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = dims[random_below(random, COUNT_OF(dims))];
    if (like && random_below(random, 3) == 0)
        shape = like->shape;
    return random_tensor(random, dtype, shape, values, COUNT_OF(values));
}

static void try_odd_inputs(Random *random, const OpDef *op, size_t *successes)
{
    static const char *const names[] = {"axis", "blocksize", "batch_dims", "axes", "perm", "k"};
    const DType first = (DType)(DTYPE_BOOL + random_below(random, DTYPE_COUNT - 1));
    const DType dtypes[] = {first, DTYPE_I64, DTYPE_I64, DTYPE_BOOL};
    const size_t most = size_min(op->max_inputs, MOST_INPUTS);
    const size_t count = op->min_inputs + random_below(random, most - op->min_inputs + 1);
    Trial trial = {op->name, .extra_outputs = random_below(random, size_min(op->max_outputs, 4))};
    for (size_t i = 0; i < count; i++)
        trial.inputs[i] = odd_tensor(random, dtypes[i ? random_below(random, 4) : 0],
                                     i ? &trial.inputs[i - 1] : NULL);
    trial = with(trial, names[random_below(random, COUNT_OF(names))],
                 odd_tensor(random, DTYPE_I64, NULL));
    Error err;
    Tensor out = {0};
    *successes += run(&trial, NULL, &out, &err);
    free(out.data);
    free(trial.attribute.value.data);
    for (size_t i = 0; i < count; i++)
        free(trial.inputs[i].data);
}

static void test_no_input_crashes_an_operator(void **state)
{
    (void)state;
    extern const OpDef binary_ops[], fill_ops[], gather_ops[], layout_ops[], arg_max_ops[],
        pad_ops[], concat_split_ops[], reduce_ops[], scatter_ops[], shape_ops[], cumulative_ops[],
        determinant_ops[], non_zero_ops[], unique_ops[], unary_ops[];
    const OpDef *const groups[] = {binary_ops,   fill_ops,   gather_ops,       layout_ops,
                                   arg_max_ops,  pad_ops,    concat_split_ops, reduce_ops,
                                   scatter_ops,  shape_ops,  cumulative_ops,   determinant_ops,
                                   non_zero_ops, unique_ops, unary_ops};
    Random random = {1};
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        size_t successes = 0;
        for (const OpDef *op = groups[i]; op->name; op++) {
            for (size_t round = 0; round < 1000; round++)
                try_odd_inputs(&random, op, &successes);
        }
        require(successes > 0, "nothing beside %s ever ran", groups[i]->name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_results_match_the_reference),
        cmocka_unit_test(test_extreme_numbers_have_defined_results),
        cmocka_unit_test(test_strings_are_moved_and_compared),
        cmocka_unit_test(test_bad_data_is_named),
        cmocka_unit_test(test_noise_is_fresh_unless_it_is_seeded),
        cmocka_unit_test(test_large_images_are_averaged_closely),
        cmocka_unit_test(test_top_k_ranks_long_lines),
        cmocka_unit_test(test_threads_change_no_bit),
        cmocka_unit_test(test_no_input_crashes_an_operator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
