/* Operators that replace categories. */
#include <string.h>

#include "engine/ops/general/numbers.h"
#include "engine/ops/ml/lookup.h"
#include "engine/tensor/element.h"

enum {
    LOOKUP_COST = 32
};

typedef struct {
    Lookup keys;
    const Tensor *values;
    const void *fallback; /* one more value */
} Translation;

/* CategoryMapper and the first LabelEncoder go either way, by the type of their input. */
typedef struct {
    Translation from_texts;
    Translation from_numbers;
} Encoder;

static const void *find_fallback(const Node *node, DType dtype)
{
    static const Bytes text = {"_Unused", 7};
    static const int64_t integer = -1; /* and so are its first bytes, in any narrower type */
    static const float single = -0.0F;
    static const double real = -0.0;
    static const char *const names[] = {"default_tensor", "default_string", "default_int64",
                                        "default_float"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        size_t count;
        const void *given = node_list(node, names[i], dtype, &count);
        if (count == 1)
            return given;
    }
    if (dtype_is_float(dtype))
        return dtype == DTYPE_F32 ? (const void *)&single : &real;
    return dtype == DTYPE_BYTES ? (const void *)&text : &integer;
}

static bool add_translation(const Node *node, const Tensor *keys, const Tensor *values,
                            Arena *arena, Encoder *encoder, Error *err)
{
    if (!keys || list_length(keys) != list_length(values))
        return error_set(err, ERR_BAD_MODEL, "it has %zu keys and %zu values", list_length(keys),
                         list_length(values));
    Translation *way = keys->dtype == DTYPE_BYTES ? &encoder->from_texts : &encoder->from_numbers;
    way->values = values;
    way->fallback = find_fallback(node, values->dtype);
    return lookup_build(keys, arena, &way->keys, err);
}

static const Tensor *number_classes(size_t count, Arena *arena, Error *err)
{
    Tensor *list = arena_alloc(arena, 1, sizeof *list, err);
    int64_t *numbers = arena_alloc(arena, count, sizeof *numbers, err);
    if (!list || !numbers)
        return NULL;
    for (size_t i = 0; i < count; i++)
        numbers[i] = (int64_t)i;
    *list = (Tensor){DTYPE_I64, shape_vector(count), numbers};
    return list;
}

static bool encoder_prepare(Node *node, const Tensor *const *constants, const Packer *packer,
                            Error *err)
{
    (void)constants;
    Arena *arena = packer->arena;
    Encoder *encoder = node_add_params(node, packer, sizeof *encoder, err);
    const Tensor *texts = NODE_LIST(node, "cats_strings", "classes_strings");
    if (!encoder)
        return false;
    if (!texts)
        return add_translation(
            node, NODE_LIST(node, "keys_tensor", "keys_strings", "keys_int64s", "keys_floats"),
            NODE_LIST(node, "values_tensor", "values_strings", "values_int64s", "values_floats"),
            arena, encoder, err);
    const Tensor *numbers = NODE_LIST(node, "cats_int64s");
    numbers = numbers ? numbers : number_classes(list_length(texts), arena, err);
    return numbers && add_translation(node, texts, numbers, arena, encoder, err) &&
           add_translation(node, numbers, texts, arena, encoder, err);
}

static const Translation *translation_of(const OpPlan *plan)
{
    const Encoder *encoder = plan->node->params;
    return plan->in[0]->dtype == DTYPE_BYTES ? &encoder->from_texts : &encoder->from_numbers;
}

static bool encoder_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    const Translation *way = translation_of(plan);
    if (!way->values)
        return error_set(err, ERR_INVALID, "it has no keys like its input, which is %s",
                         dtype_name(x->dtype));
    plan->phases[0] = (OpPhase){shape_count(&x->shape), LOOKUP_COST};
    return op_describe(plan->out[0], way->values->dtype, &x->shape, err);
}

static void encoder_run(const OpPlan *plan, const OpWork *work)
{
    const Translation *way = translation_of(plan);
    const size_t size = dtype_size(way->values->dtype);
    char *out = plan->out[0]->data;
    for (size_t i = work->begin; i < work->end; i++) {
        const int32_t place = lookup_find(&way->keys, plan->in[0], i);
        memcpy(out + i * size, place < 0 ? way->fallback : (char *)way->values->data + place * size,
               size);
    }
}

static const Tensor *categories_of(const Node *node)
{
    return NODE_LIST(node, "cats_strings", "cats_int64s");
}

static bool one_hot_prepare(Node *node, const Tensor *const *constants, const Packer *packer,
                            Error *err)
{
    (void)constants;
    if (!categories_of(node))
        return error_set(err, ERR_BAD_MODEL, "it has no categories");
    Lookup *lookup = node_add_params(node, packer, sizeof *lookup, err);
    return lookup && lookup_build(categories_of(node), packer->arena, lookup, err);
}

static bool one_hot_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    const size_t width = list_length(categories_of(plan->node));
    Shape shape = x->shape;
    if (!lookup_check(plan->node->params, x, err) || !op_require_room(shape.rank + 1U, err))
        return false;
    shape.dims[shape.rank++] = (int64_t)width;
    plan->phases[0] = (OpPhase){shape_count(&x->shape), LOOKUP_COST + width};
    return op_describe(plan->out[0], DTYPE_F32, &shape, err);
}

static void refuse_category(const Tensor *x, size_t index, Error *err)
{
    const Bytes *texts = x->data;
    if (x->dtype == DTYPE_BYTES)
        error_format(err, ERR_INVALID, "'%.*s' is not a category that the model was trained on",
                     (int)size_min(texts[index].size, 80), texts[index].data);
    else
        error_format(err, ERR_INVALID, "%.20Lg is not a category that the model was trained on",
                     tensor_element(x, index));
}

static void one_hot_run(const OpPlan *plan, const OpWork *work)
{
    const size_t width = dim(plan->out[0], -1);
    const bool allows_unknown = node_int(plan->node, "zeros", 1) != 0;
    float *out = plan->out[0]->data;
    memset(out + work->begin * width, 0, (work->end - work->begin) * width * sizeof *out);
    for (size_t i = work->begin; i < work->end; i++) {
        const int32_t place = lookup_find(plan->node->params, plan->in[0], i);
        if (place >= 0) {
            out[i * width + place] = 1;
        } else if (!allows_unknown) {
            refuse_category(plan->in[0], i, work->err);
            return;
        }
    }
}

#define ENCODER .prepare = encoder_prepare, .configure = encoder_configure, .run = encoder_run

const OpDef encoders_ops[] = {
    {ML "CategoryMapper", 1, 1, 1, ENCODER},
    {ML "LabelEncoder", 1, 1, 1, ENCODER},
    {ML "OneHotEncoder", 1, 1, 1, .prepare = one_hot_prepare, .configure = one_hot_configure,
     .run = one_hot_run},
    {0},
};
