/* Files that another program cuts short or writes over while they are read. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "engine/base/mapped_file.h"
#include "engine/formats/onnx/tensors.h"
#include "tests/support/generating.h"
#include "tests/support/program.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

enum {
    FILE_BYTES = 200000,
    LOADS = 150,
};

#ifdef __SANITIZE_THREAD__
/* ThreadSanitizer takes a new mapping for a write. Other threads are meant to read on through this
 * one, which the kernel makes atomically, and what they read is thrown away. */
const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void)
{
    return "race:replace_with_zeros\n";
}
#endif

/* It looks old, so that a write shows however coarse the clock is. */
static Path write_filled(const Path *folder, const char *name, char byte)
{
    static char bytes[FILE_BYTES];
    const Path path =
        scratch_write(folder->text, name, memset(bytes, byte, FILE_BYTES), FILE_BYTES);
    assert_int_equal(utimensat(AT_FDCWD, path.text, (struct timespec[2]){{0}}, 0), 0);
    return path;
}

static void a_file_that_is_cut_stays_readable(void **state)
{
    (void)state;
    Error err;
    const Path folder = scratch_folder();
    const Path path = write_filled(&folder, "cut", 'a');
    FileBytes copy;
    assert_ok(file_read(path.text, &copy, &err), err);
    MappedFile *cut = NULL, *other = NULL;
    assert_ok(mapped_file_open(&cut, path.text, &err), err);
    assert_ok(mapped_file_open(&other, write_filled(&folder, "other", 'b').text, &err), err);

    assert_int_equal(truncate(path.text, 0), 0);
    assert_int_equal(copy.data[FILE_BYTES - 1], 'a');
    assert_int_equal(cut->contents.data[FILE_BYTES - 1], 0);
    assert_int_equal(other->contents.data[FILE_BYTES - 1], 'b');
    assert_refused(mapped_files_check(cut, &err), err, ERR_UNAVAILABLE, "cut' changed");
    assert_ok(mapped_files_check(other, &err), err);
    assert_int_equal(unlink(path.text), 0);
    assert_refused(mapped_files_check(cut, &err), err, ERR_UNAVAILABLE, "could not be read");
    mapped_files_close(cut);
    mapped_files_close(other);
    file_bytes_free(&copy);
}

static void a_write_is_a_change_and_a_rename_is_none(void **state)
{
    (void)state;
    Error err;
    const Path folder = scratch_folder();
    const Path path = write_filled(&folder, "file", 'a');
    MappedFile *file = NULL;
    assert_ok(mapped_file_open(&file, path.text, &err), err);
    assert_int_equal(rename(scratch_write(folder.text, "new", "b", 1).text, path.text), 0);
    assert_ok(mapped_files_check(file, &err), err);
    assert_int_equal(file->contents.data[FILE_BYTES - 1], 'a');
    mapped_files_close(file);

    file = NULL;
    assert_ok(mapped_file_open(&file, write_filled(&folder, "file", 'a').text, &err), err);
    assert_ok(mapped_file_open(&file, write_filled(&folder, "later", 'b').text, &err), err);
    scratch_write(folder.text, "file", (char[FILE_BYTES]){0}, FILE_BYTES);
    assert_refused(mapped_files_check(file, &err), err, ERR_UNAVAILABLE, "changed");
    mapped_files_close(file);
}

/* A model of nothing but one tensor, which protobuf-c packs. */
static Path write_model_of(uint8_t *data, size_t size)
{
    Onnx__Tensor tensor = ONNX__TENSOR__INIT;
    tensor.n_dims = 1;
    tensor.dims = &(int64_t){(int64_t)size};
    tensor.has_data_type = tensor.has_raw_data = true;
    tensor.data_type = 2; /* UINT8 */
    tensor.raw_data = (ProtobufCBinaryData){size, data};
    Onnx__Graph graph = ONNX__GRAPH__INIT;
    graph.n_initializers = 1;
    graph.initializers = &(Onnx__Tensor *){&tensor};
    Onnx__Model model = ONNX__MODEL__INIT;
    model.graph = &graph;
    static uint8_t bytes[2 * FILE_BYTES];
    return scratch_write(scratch_folder().text, "m.onnx", bytes, onnx__model__pack(&model, bytes));
}

static void onnx_weights_are_read_from_the_mapped_file(void **state)
{
    (void)state;
    static uint8_t data[FILE_BYTES];
    for (size_t i = 0; i < FILE_BYTES; i++)
        data[i] = (uint8_t)(i % 251);
    const Path path = write_model_of(data, FILE_BYTES);
    Error err;
    OnnxFile file;
    assert_ok(onnx_file_open(&file, path.text, &err), err);
    Onnx__Tensor *stored = file.model->graph->initializers[0];
    Tensor tensor;
    assert_ok(onnx_read_tensor(&file, stored, false, NULL, &tensor), err);
    assert_memory_equal(tensor.data, data, FILE_BYTES);
    assert_ok(mapped_files_check(file.sources, &err), err);
    free(tensor.data);

    assert_int_equal(truncate(path.text, FILE_BYTES / 2), 0);
    assert_ok(onnx_read_tensor(&file, stored, false, NULL, &tensor), err);
    assert_refused(mapped_files_check(file.sources, &err), err, ERR_UNAVAILABLE, "m.onnx' changed");
    free(tensor.data);
    onnx_file_close(&file);
    assert_refused(onnx_file_open(&file, path.text, &err), err, ERR_BAD_MODEL, "cut short");
    onnx_file_close(&file);
}

typedef struct {
    Path path;
    Buffer bytes;
    atomic_bool is_done;
} Copier;

/* Does what cp does, again and again. */
static void *copy_over(void *context)
{
    Copier *copier = context;
    for (unsigned turn = 0; !copier->is_done; turn++) {
        const int descriptor = open(copier->path.text, O_WRONLY | O_TRUNC | O_CLOEXEC);
        usleep(100);
        const bool written = write(descriptor, copier->bytes.data, copier->bytes.size) > 0;
        close(descriptor);
        if (!written)
            break;
        usleep(turn % 20 * 100);
    }
    return NULL;
}

static void loads_outlive_a_copy_over_their_weights(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {CHECKPOINTS "/flan-t5", "model-00001-of-00002.safetensors"},
        {CHECKPOINTS "/nllb", "pytorch_model.bin"},
        {"config/pronounce", "decoder.onnx"}};
    const ModelOptions options = {.kernels = kernels_available(0), .threads = 2};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const Path folder = scratch_copy(cases[i][0]);
        Copier copier = {.path = path_join(folder.text, cases[i][1])};
        copier.bytes = read_whole_file(copier.path.text);
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, copy_over, &copier), 0);
        Error err;
        for (int load = 0; load < LOADS; load++)
            model_release(model_load(folder.text, &options, &err));
        copier.is_done = true;
        pthread_join(thread, NULL);
        buffer_free(&copier.bytes);

        Model *model = model_load(folder.text, &options, &err);
        assert_ok(model, err);
        model_release(model);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_that_is_cut_stays_readable),
        cmocka_unit_test(a_write_is_a_change_and_a_rename_is_none),
        cmocka_unit_test(onnx_weights_are_read_from_the_mapped_file),
        cmocka_unit_test(loads_outlive_a_copy_over_their_weights),
    };
    return cmocka_run_group_tests_name("changing files", tests, NULL, NULL);
}
