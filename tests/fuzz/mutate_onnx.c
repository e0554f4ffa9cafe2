/* Changes one field of a model, found through the schema's descriptors. */
#include <math.h>
#include <string.h>

#include "engine/base/buffer.h"
#include "engine/formats/onnx/model_file.h"
#include "engine/ops/onnx_types.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/mutate.h"

enum {
    LARGEST_TENSOR = 2048 /* bytes that a change of shape may bring */
};

/* One value of a field. */
typedef struct {
    ProtobufCMessage *message;
    const ProtobufCFieldDescriptor *field;
    void *value;
    size_t seen;
} Choice;

static Random generator;
static Arena arena;
static Buffer spares[127][64]; /* by field */

static uint64_t below(uint64_t bound)
{
    return random_below(&generator, bound);
}

static void *allocate(void *context, size_t bytes)
{
    (void)context;
    Error err;
    void *memory = arena_alloc(&arena, 1, bytes, &err);
    promise(memory, "the mutator has memory");
    return memory;
}

static void keep(void *context, void *memory)
{
    (void)context, (void)memory;
}

static ProtobufCMessage *unpack(const ProtobufCMessageDescriptor *type, ProtobufCBinaryData bytes)
{
    return protobuf_c_message_unpack(type, &(ProtobufCAllocator){allocate, keep, NULL}, bytes.len,
                                     bytes.data);
}

static ProtobufCBinaryData pack(const ProtobufCMessage *message)
{
    uint8_t *data = allocate(NULL, protobuf_c_message_get_packed_size(message));
    return (ProtobufCBinaryData){protobuf_c_message_pack(message, data), data};
}

static size_t value_size(const ProtobufCFieldDescriptor *field)
{
    const ProtobufCType type = field->type;
    if (type == PROTOBUF_C_TYPE_BYTES)
        return sizeof(ProtobufCBinaryData);
    return type == PROTOBUF_C_TYPE_INT32 || type == PROTOBUF_C_TYPE_FLOAT ||
                   type == PROTOBUF_C_TYPE_BOOL || type == PROTOBUF_C_TYPE_ENUM
               ? 4
               : 8;
}

static void *member(ProtobufCMessage *message, size_t offset)
{
    return (char *)message + offset;
}

static bool is_present(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    if (field->quantifier_offset)
        return *(protobuf_c_boolean *)member(message, field->quantifier_offset);
    const void *pointer = *(void **)member(message, field->offset);
    return pointer && pointer != field->default_value;
}

/* Chooses evenly among the values under `message`: those of `only`, unless that is NULL. */
static void choose(ProtobufCMessage *message, const ProtobufCFieldDescriptor *only, Choice *choice)
{
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        const bool is_list = field->label == PROTOBUF_C_LABEL_REPEATED;
        char *values = member(message, field->offset);
        const size_t count = is_list ? *(size_t *)member(message, field->quantifier_offset)
                                     : is_present(message, field);
        for (size_t at = 0; at < count; at++) {
            void *value = is_list ? *(char **)values + at * value_size(field) : values;
            if ((!only || field == only) && below(++choice->seen) == 0)
                *choice = (Choice){message, field, value, choice->seen};
            if (field->type == PROTOBUF_C_TYPE_MESSAGE)
                choose(*(ProtobufCMessage **)value, only, choice);
        }
    }
}

/* Trades the bytes for those that an earlier input had in this field. They end with a NUL. */
static ProtobufCBinaryData trade(const ProtobufCFieldDescriptor *field, ProtobufCBinaryData bytes)
{
    Buffer *spare = &spares[(uintptr_t)field % COUNT_OF(spares)][below(COUNT_OF(spares[0]))];
    const ProtobufCBinaryData old = {spare->size, allocate(NULL, spare->size + 1)};
    memcpy(old.data, buffer_text(spare), old.len);
    buffer_free(spare);
    buffer_append(spare, bytes.data, bytes.len);
    return old;
}

static void drop_or_repeat(const Choice *choice)
{
    size_t *count = member(choice->message, choice->field->quantifier_offset);
    char **values = member(choice->message, choice->field->offset);
    const size_t size = value_size(choice->field);
    const size_t before = (size_t)((char *)choice->value - *values);
    char *copy = allocate(NULL, (*count + 1) * size);
    const size_t kept = below(2) * 2; /* copies of the chosen value */
    memcpy(copy, *values, before + size);
    memcpy(copy + before + size, choice->value, size);
    memcpy(copy + before + kept * size, *values + before + size, (*count - 1) * size - before);
    *values = copy;
    *count += kept - 1;
}

/* Repeats or cuts a tensor's data, so that it fits a new shape or type. */
static void refill(Onnx__Tensor *tensor)
{
    double bytes = (double)dtype_size(onnx_dtype(tensor->data_type));
    for (size_t i = 0; i < tensor->n_dims; i++)
        bytes *= (double)tensor->dims[i];
    if (!(bytes >= 0 && bytes <= LARGEST_TENSOR))
        return;
    const ProtobufCBinaryData old = tensor->raw_data;
    tensor->raw_data = (ProtobufCBinaryData){(size_t)bytes, allocate(NULL, (size_t)bytes)};
    for (size_t i = 0; old.len > 0 && i < tensor->raw_data.len; i++)
        tensor->raw_data.data[i] = old.data[i % old.len];
}

static float edgy_real(void)
{
    static const float specials[] = {NAN, INFINITY, -INFINITY, 1e-40F, 0.5F, 3e38F};
    return below(3) ? (float)edgy_integer(&generator) : specials[below(COUNT_OF(specials))];
}

static void change(ProtobufCMessage *root);

static void change_bytes(const ProtobufCFieldDescriptor *field, ProtobufCBinaryData *bytes)
{
    ProtobufCMessage *graph =
        strcmp(field->name, "graph") == 0 ? unpack(&onnx__graph__descriptor, *bytes) : NULL;
    const bool is_data = strcmp(field->name, "raw_data") == 0;
    if (graph) {
        change(graph);
        *bytes = pack(graph);
    } else if (is_data && bytes->len >= 8 && below(3) > 0) {
        memcpy(bytes->data + below(bytes->len / 8) * 8, &(int64_t){edgy_integer(&generator)}, 8);
    } else if (is_data && bytes->len >= 4) {
        memcpy(bytes->data + below(bytes->len / 4) * 4, &(float){edgy_real()}, 4);
    } else if (bytes->len > 0 && below(2)) {
        bytes->len = LLVMFuzzerMutate(bytes->data, bytes->len, bytes->len);
    } else {
        *bytes = trade(field, *bytes);
    }
}

static void change_text(ProtobufCMessage *root, const ProtobufCFieldDescriptor *field, char **text)
{
    Choice other = {0};
    choose(root, field, &other);
    *text = other.value && other.value != text && below(4) > 0
                ? *(char **)other.value
                : (char *)trade(field, (ProtobufCBinaryData){strlen(*text), (uint8_t *)*text}).data;
}

static void change(ProtobufCMessage *root)
{
    Choice choice = {0};
    choose(root, NULL, &choice);
    /* Most new names only break the graph. */
    for (int i = 0; i < 2 && choice.field && choice.field->type == PROTOBUF_C_TYPE_STRING; i++) {
        choice = (Choice){0};
        choose(root, NULL, &choice);
    }
    const ProtobufCFieldDescriptor *field = choice.field;
    if (!field)
        return;
    if (field->label == PROTOBUF_C_LABEL_REPEATED && below(4) == 0) {
        drop_or_repeat(&choice);
    } else if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        ProtobufCMessage **message = choice.value;
        ProtobufCMessage *other = unpack(field->descriptor, trade(field, pack(*message)));
        *message = other ? other : *message;
    } else if (field->type == PROTOBUF_C_TYPE_STRING) {
        change_text(root, field, choice.value);
    } else if (field->type == PROTOBUF_C_TYPE_BYTES) {
        change_bytes(field, choice.value);
    } else if (field->type == PROTOBUF_C_TYPE_FLOAT) {
        *(float *)choice.value = edgy_real();
    } else {
        memcpy(choice.value, &(int64_t){edgy_integer(&generator)}, value_size(field));
    }
    if (choice.message->descriptor == &onnx__tensor__descriptor && below(8) > 0)
        refill((Onnx__Tensor *)choice.message);
}

size_t mutate_onnx(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    generator = (Random){seed};
    ProtobufCMessage *model =
        below(8) > 0 ? unpack(&onnx__model__descriptor, (ProtobufCBinaryData){size, data}) : NULL;
    if (model) {
        change(model);
        const ProtobufCBinaryData changed = pack(model);
        if (changed.len <= capacity)
            memcpy(data, changed.data, size = changed.len);
    }
    arena_free(&arena);
    return model ? size : LLVMFuzzerMutate(data, size, capacity);
}
