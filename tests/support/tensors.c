#include "tests/support/tensors.h"

#include <stdio.h>

#include "engine/tensor/print.h"
#include "tests/support/testing.h"

static void show(const Tensor *got, const Tensor *expected)
{
    Buffer text = {0};
    tensor_print_named("got", got, (PrintOptions){0}, &text);
    tensor_print_named("expected", expected, (PrintOptions){0}, &text);
    fputs(buffer_text(&text), stderr);
    buffer_free(&text);
}

static Shape place_of(const Shape *shape, size_t index)
{
    Shape place = *shape;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        place.dims[axis] = (int64_t)index % shape->dims[axis];
        index /= (size_t)shape->dims[axis];
    }
    return place;
}

void assert_tensors_match(const char *what, const Tensor *got, const Tensor *expected,
                          ElementsMatch *match)
{
    if (got->dtype != expected->dtype || !shape_equal(&got->shape, &expected->shape)) {
        show(got, expected);
        require(false, "%s has another type or shape", what);
    }
    for (size_t i = 0; i < shape_count(&got->shape); i++) {
        if (match(got, expected, i))
            continue;
        show(got, expected);
        const Shape place = place_of(&got->shape, i);
        require(false, "%s differs at %s", what, shape_text(&place).text);
    }
}

static Bytes bytes_at(const Tensor *tensor, size_t index)
{
    const size_t size = dtype_size(tensor->dtype);
    return tensor->dtype == DTYPE_BYTES ? ((const Bytes *)tensor->data)[index]
                                        : (Bytes){(const char *)tensor->data + index * size, size};
}

static bool are_identical(const Tensor *got, const Tensor *expected, size_t index)
{
    const Bytes a = bytes_at(got, index);
    const Bytes b = bytes_at(expected, index);
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

void assert_tensors_equal(const char *what, const Tensor *got, const Tensor *expected)
{
    assert_tensors_match(what, got, expected, are_identical);
}
