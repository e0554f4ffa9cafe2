#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

#include "api/codec/decimal.h"
#include "api/codec/json_scan.h"
#include "api/codec/tensor_json.h"
#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/base/utf8.h"
#include "engine/tensor/half.h"

enum {
    QUOTED_BYTES = 40 /* of a bad element, in a message */
};

typedef struct {
    const char *end;
    Tensor *tensor;
    size_t index;  /* of the next element */
    char *strings; /* room for the next BYTES element */
    /* An integer type's largest magnitudes: of a positive value, then of a negative one. */
    uint64_t limits[2];
} Reader;

/* Each element reader gives the end of the element, or NULL when it does not suit the type. */

static const char *read_bool(const char *at, const char *end, uint8_t *out)
{
    static const char *const spellings[] = {"false", "true", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        const size_t size = strlen(spellings[i]);
        if ((size_t)(end - at) >= size && memcmp(at, spellings[i], size) == 0) {
            *out = i % 2;
            return at + size;
        }
    }
    return NULL;
}

static inline const char *read_integer(const Reader *reader, const char *at, size_t size)
{
    bool negative = false;
    uint64_t magnitude = 0;
    at = decimal_read_integer(at, reader->end, &negative, &magnitude);
    const uint64_t value = negative ? -magnitude : magnitude;
    memcpy((char *)reader->tensor->data + reader->index * size, &value, size); /* the low bytes */
    return magnitude <= reader->limits[negative] ? at : NULL;
}

static const char *read_half(const char *at, const char *end, DType dtype, uint16_t *out)
{
    double value = 0;
    at = decimal_read_double(at, end, &value);
    /* Cut to 13 bits, the last of which is set if any was lost. A float holds that exactly, and it
     * rounds as the double would. */
    const uint64_t lost = (UINT64_C(1) << 39) - 1;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = (bits | ((bits & lost) + lost)) & ~lost;
    memcpy(&value, &bits, sizeof bits);
    const float narrow = (float)value;
    *out = dtype == DTYPE_F16 ? f16_from_float(narrow) : bf16_from_float(narrow);
    const float stored = dtype == DTYPE_F16 ? f16_to_float(*out) : bf16_to_float(*out);
    return isinf(stored) && !isinf(value) ? NULL : at;
}

/* The value of a "\uXXXX", or -1. */
static int32_t read_code_unit(const char *at, const char *end)
{
    char digits[5] = "";
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    memcpy(digits, at + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? (int32_t)strtol(digits, NULL, 16) : -1;
}

static const char *read_escape(const char *at, const char *end, char **out)
{
    static const char letters[] = "\"\\/bfnrt";
    const char *letter = end - at > 1 && at[1] ? strchr(letters, at[1]) : NULL;
    if (letter) {
        *(*out)++ = "\"\\/\b\f\n\r\t"[letter - letters];
        return at + 2;
    }
    int32_t character = read_code_unit(at, end);
    if (character >= 0xD800 && character < 0xDC00) {
        at += 6;
        const int32_t low = read_code_unit(at, end);
        if (low < 0xDC00 || low > 0xDFFF)
            return NULL;
        character = 0x10000 + ((character - 0xD800) << 10) + (low - 0xDC00);
    }
    if (!utf8proc_codepoint_valid(character))
        return NULL;
    *out += utf8proc_encode_char(character, (utf8proc_uint8_t *)*out);
    return at + 6;
}

/* Unlike cJSON, this keeps NUL characters. */
static const char *read_string(Reader *reader, const char *at, Bytes *out)
{
    if (*at++ != '"')
        return NULL;
    const char *start = reader->strings;
    while (at && at < reader->end && *at != '"') {
        if (*at == '\\')
            at = read_escape(at, reader->end, &reader->strings);
        else
            *reader->strings++ = *at++;
    }
    *out = (Bytes){start, (size_t)(reader->strings - start)};
    const bool closed = at && at < reader->end;
    return closed && utf8_valid_prefix(start, out->size) == out->size ? at + 1 : NULL;
}

__attribute__((always_inline)) static inline const char *read_element(Reader *reader,
                                                                      const char *at)
{
    void *data = reader->tensor->data;
    const size_t index = reader->index;
    switch (reader->tensor->dtype) {
    case DTYPE_F32:
        return decimal_read_float(at, reader->end, (float *)data + index);
    case DTYPE_F64:
        return decimal_read_double(at, reader->end, (double *)data + index);
    case DTYPE_F16:
    case DTYPE_BF16:
        return read_half(at, reader->end, reader->tensor->dtype, (uint16_t *)data + index);
    case DTYPE_BOOL:
        return read_bool(at, reader->end, (uint8_t *)data + index);
    case DTYPE_BYTES:
        return read_string(reader, at, (Bytes *)data + index);
    case DTYPE_U8:
    case DTYPE_I8:
        return read_integer(reader, at, 1);
    case DTYPE_U16:
    case DTYPE_I16:
        return read_integer(reader, at, 2);
    case DTYPE_U32:
    case DTYPE_I32:
        return read_integer(reader, at, 4);
    default:
        return read_integer(reader, at, 8);
    }
}

static const char *refuse_element(const Reader *reader, const char *at, Error *err)
{
    const DType dtype = reader->tensor->dtype;
    char expected[96] = "a number within its range";
    if (dtype_is_integer(dtype))
        snprintf(expected, sizeof expected, "an integer from %s%" PRIu64 " to %" PRIu64,
                 reader->limits[1] ? "-" : "", reader->limits[1], reader->limits[0]);
    else if (!dtype_is_float(dtype))
        snprintf(expected, sizeof expected, dtype == DTYPE_BOOL ? "true or false" : "a string");
    const size_t size = (size_t)(json_skip_value(at, reader->end) - at);
    error_format(err, ERR_INVALID, "element %zu is %.*s%s, but %s takes %s", reader->index,
                 (int)size_min(size, QUOTED_BYTES), at,
                 size == 0 ? "missing" : (size > QUOTED_BYTES ? "..." : ""), dtype_name(dtype),
                 expected);
    return NULL;
}

static const char *refuse_comma(const Reader *reader, Error *err)
{
    error_format(err, ERR_INVALID, "'data' has a missing or extra comma before element %zu",
                 reader->index);
    return NULL;
}

/* Explains why the list at `list`, which should have `length` elements, went wrong. */
static const char *refuse_list(const Reader *reader, const char *list, size_t length, bool nested,
                               Error *err)
{
    const ShapeText shape = shape_text(&reader->tensor->shape);
    const size_t found = *list == '[' ? json_count_elements(list, reader->end) : 0;
    if (*list != '[')
        error_format(err, ERR_INVALID, "'data' must be a list: flat, or nested as shape %s is",
                     shape.text);
    else if (found == length)
        refuse_comma(reader, err);
    else
        error_format(err, ERR_INVALID, "shape %s needs %zu elements%s, but 'data' has %s%zu",
                     shape.text, length, nested ? " in a list at this depth" : "",
                     nested ? "one of " : "", found);
    return NULL;
}

/* Reads a list of `length` elements or, before the last axis, of lists. */
static const char *read_list(Reader *reader, const char *list, int axis, size_t length, bool nested,
                             Error *err)
{
    const Shape *shape = &reader->tensor->shape;
    const char *end = reader->end;
    if (*list != '[')
        return refuse_list(reader, list, length, nested, err);
    const bool holds_lists = nested && axis + 1 < shape->rank;
    const char *at = length > 0 ? list : json_skip_space(list + 1, end);
    for (size_t i = 0; i < length; i++) {
        const char *element = json_skip_space(at + 1, end);
        if (element == end || *element == ']')
            return refuse_list(reader, list, length, nested, err);
        if (holds_lists) {
            at = read_list(reader, element, axis + 1, (size_t)shape->dims[axis + 1], true, err);
            if (!at)
                return NULL;
        } else {
            at = read_element(reader, element);
            if (!at || (*at != ',' && *at != ']' && !json_is_space(*at)))
                return refuse_element(reader, element, err);
            reader->index++;
        }
        at = json_skip_space(at, end);
        if (at == end || (*at != ',' && i + 1 < length))
            return at == end || *at == ']' ? refuse_list(reader, list, length, nested, err)
                                           : refuse_comma(reader, err);
    }
    return at < end && *at == ']' ? at + 1 : refuse_list(reader, list, length, nested, err);
}

static bool read_all(Reader *reader, const char *text, bool nested, Error *err)
{
    const Shape *shape = &reader->tensor->shape;
    const char *after = NULL;
    if (shape->rank == 0 && *text != '[') {
        after = read_element(reader, text);
        if (after != reader->end)
            after = refuse_element(reader, text, err);
    } else {
        const size_t length = nested ? (size_t)shape->dims[0] : shape_count(shape);
        after = read_list(reader, text, 0, length, nested, err);
    }
    if (after && after < reader->end)
        return error_set(err, ERR_INVALID, "text follows the end of the list");
    return after != NULL;
}

bool tensor_read_json(Bytes text, Tensor *tensor, Error *err)
{
    Reader reader = {.end = text.data + text.size, .tensor = tensor};
    size_t bytes = 0;
    if (!tensor_measure(tensor, &bytes, err))
        return false;
    const size_t count = shape_count(&tensor->shape);
    const bool nested = tensor->shape.rank > 1 && *text.data == '[' &&
                        *json_skip_space(text.data + 1, reader.end) == '[';
    /* An element takes two bytes with its comma, so a shape alone cannot claim more memory. */
    const size_t room = size_min(count, text.size / 2 + 1) * dtype_size(tensor->dtype);
    tensor->data = mem_alloc_aligned(room + (tensor->dtype == DTYPE_BYTES ? text.size : 0), err);
    if (!tensor->data)
        return false;
    reader.strings = (char *)tensor->data + room;
    if (dtype_is_integer(tensor->dtype)) {
        const uint64_t all_ones = UINT64_MAX >> (64 - 8 * dtype_size(tensor->dtype));
        const bool is_unsigned = dtype_is_unsigned(tensor->dtype);
        reader.limits[0] = is_unsigned ? all_ones : all_ones / 2;
        reader.limits[1] = is_unsigned ? 0 : all_ones / 2 + 1;
    }
    if (read_all(&reader, text.data, nested, err))
        return true;
    free(tensor->data);
    tensor->data = NULL;
    return false;
}

bool tensor_json_shape(Bytes text, Shape *out, Error *err)
{
    const char *end = text.data + text.size;
    *out = (Shape){0};
    for (const char *at = text.data; at < end && *at == '['; at = json_skip_space(at + 1, end)) {
        if (out->rank == MAX_RANK)
            return error_set(err, ERR_INVALID, "lists may nest at most %d deep", MAX_RANK);
        out->dims[out->rank++] = (int64_t)json_count_elements(at, end);
    }
    return true;
}
