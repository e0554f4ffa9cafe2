/* The printer, and the .npy reader that feeds it, against numpy's own text. */
#include <stdio.h>

#include "engine/base/json.h"
#include "engine/tensor/npy.h"
#include "engine/tensor/print.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define FOLDER "tests/fixtures/tensors"

static Buffer printed(const char *name, PrintOptions options)
{
    char path[256];
    snprintf(path, sizeof path, FOLDER "/%s.npy", name);
    Tensor tensor;
    Error err;
    assert_ok(npy_read(path, &tensor, &err), err);
    Buffer text = {0};
    tensor_print(&tensor, options, &text);
    free(tensor.data);
    return text;
}

static void prints_as_numpy_does(void **state)
{
    (void)state;
    Error err;
    cJSON *expected = json_read_file(FOLDER "/expected.json", &err);
    assert_ok(expected, err);
    assert_true(cJSON_GetArraySize(json_get(expected, "printed")) > 20);
    const cJSON *item;
    cJSON_ArrayForEach (item, json_get(expected, "printed")) {
        Buffer text = printed(item->string, (PrintOptions){0});
        assert_string_equal(buffer_text(&text), item->valuestring);
        buffer_free(&text);
    }
    cJSON_Delete(expected);
}

static void shows_indices_or_everything(void **state)
{
    (void)state;
    Buffer text = printed("elided-row", (PrintOptions){.indices = true});
    assert_string_equal(buffer_text(&text), "[0] =    0\n[1] =    1\n[2] =    2\n...\n"
                                            "[998] =  998\n[999] =  999\n[1000] = 1000");
    buffer_free(&text);
    text = printed("fortran", (PrintOptions){.indices = true});
    assert_contains(buffer_text(&text), "\n[1, 0, 2] = 14\n");
    buffer_free(&text);
    text = printed("elided-row", (PrintOptions){.full = true});
    assert_contains(buffer_text(&text), " 500 ");
    assert_null(strstr(buffer_text(&text), "..."));
    buffer_free(&text);
}

static void refuses_a_file_cut_anywhere(void **state)
{
    (void)state;
    FileBytes file;
    Error err;
    assert_ok(file_read(FOLDER "/halves.npy", &file, &err), err);
    const Path folder = scratch_folder();
    for (size_t size = 0; size < file.size; size++) {
        const Path path = scratch_write(folder.text, "cut.npy", file.data, size);
        Tensor tensor;
        assert_refused(npy_read(path.text, &tensor, &err), err, ERR_INVALID, "cut.npy");
    }
    file_bytes_free(&file);
}

static void refuses_pickled_objects(void **state)
{
    (void)state;
    static const char data[] = "\x93NUMPY\x01\x00\x10\x00{'descr': '|O', }";
    const Path path = scratch_write(scratch_folder().text, "object.npy", data, sizeof data);
    Tensor tensor;
    Error err;
    assert_refused(npy_read(path.text, &tensor, &err), err, ERR_UNSUPPORTED, "'|O'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(prints_as_numpy_does),
        cmocka_unit_test(shows_indices_or_everything),
        cmocka_unit_test(refuses_a_file_cut_anywhere),
        cmocka_unit_test(refuses_pickled_objects),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
