#include "engine/formats/weights/pytorch.h"
#include "engine/formats/weights/weight_folder.h"

#include "engine/base/memory.h"
#include "tests/support/testing.h"

#define FIXTURES "tests/fixtures/pytorch"

static const char *const names[] = {
    "weight", "bias",    "bool",     "uint8",   "int8",       "int16",     "int32",
    "int64",  "float16", "bfloat16", "float32", "float64",    "shared",    "tied",
    "sliced", "scalar",  "expanded", "empty",   "transposed", "parameter",
};

static Error err;

/* The address of an element, counted in row-major order. */
static const char *element_at(const StoredTensor *stored, size_t index)
{
    const Tensor *tensor = &stored->tensor;
    size_t offset = 0;
    for (int axis = tensor->shape.rank - 1; axis >= 0; axis--) {
        offset += index % (size_t)tensor->shape.dims[axis] * stored->strides[axis];
        index /= (size_t)tensor->shape.dims[axis];
    }
    return (const char *)tensor->data + offset * dtype_size(tensor->dtype);
}

static void reads_every_layout(void **state)
{
    (void)state;
    static const char *const layouts[] = {"zip", "protocol4", "legacy", "paired", "shards"};
    WeightFiles expected, weights;
    assert_ok(weight_files_open(FIXTURES "/expected", "", &expected, &err), err);
    for (size_t layout = 0; layout < COUNT_OF(layouts); layout++) {
        assert_ok(weight_files_open(path_join(FIXTURES, layouts[layout]).text, "", &weights, &err),
                  err);
        assert_int_equal(weights.tensor_count, COUNT_OF(names));
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            const StoredTensor *ours = weight_files_find(&weights, names[i]);
            const StoredTensor *theirs = weight_files_find(&expected, names[i]);
            require(ours && theirs, "%s lacks %s", layouts[layout], names[i]);
            assert_int_equal(ours->tensor.dtype, theirs->tensor.dtype);
            assert_true(shape_equal(&ours->tensor.shape, &theirs->tensor.shape));
            for (size_t at = 0; at < shape_count(&ours->tensor.shape); at++)
                assert_memory_equal(element_at(ours, at), element_at(theirs, at),
                                    dtype_size(ours->tensor.dtype));
        }
        weight_files_close(&weights);
    }
    weight_files_close(&expected);
}

static void refuses_all_but_tensors(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"call.bin", "__builtin__.print"},
        {"module.bin", "torch.nn.modules.activation.ReLU"},
        {"training.bin", "'epoch': it is not a tensor"},
        {"list.bin", "state dict"},
        {"complex.bin", "torch.ComplexFloatStorage"},
        {"negated.bin", "negated"},
        {"compressed.bin", "compressed"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        FileBytes file;
        WeightFiles weights = {0};
        assert_ok(file_read(path_join(FIXTURES "/refused", cases[i][0]).text, &file, &err), err);
        assert_refused(pytorch_read(&file, &weights, &err), err, ERR_UNSUPPORTED, cases[i][1]);
        weight_files_close(&weights);
        file_bytes_free(&file);
    }
}

/* Gives whether the file was accepted. If it was, its tensors must lie inside it. */
static bool read_safely(const char *data, size_t size)
{
    WeightFiles weights = {0};
    const bool ok = pytorch_read(&(FileBytes){data, size}, &weights, &err);
    for (size_t i = 0; i < weights.tensor_count; i++) {
        const StoredTensor *stored = &weights.tensors[i];
        const size_t count = shape_count(&stored->tensor.shape);
        if (count > 0)
            assert_in_range(element_at(stored, count - 1) - data, 0,
                            size - dtype_size(stored->tensor.dtype));
    }
    weight_files_close(&weights);
    return ok;
}

static void withstands_damage(void **state)
{
    (void)state;
    static const char *const paths[] = {FIXTURES "/zip/pytorch_model.bin",
                                        FIXTURES "/legacy/pytorch_model.bin"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        FileBytes file;
        assert_ok(file_read(paths[i], &file, &err), err);
        char *copy = mem_copy(file.data, file.size, &err);
        assert_ok(copy, err);
        assert_true(read_safely(copy, file.size));
        for (size_t at = 0; at < file.size; at += 3) {
            assert_false(read_safely(copy, at));
            copy[at] ^= 0x55;
            read_safely(copy, file.size);
            copy[at] ^= 0x55;
        }
        free(copy);
        file_bytes_free(&file);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_every_layout),
        cmocka_unit_test(refuses_all_but_tensors),
        cmocka_unit_test(withstands_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
