/* A protobuf field is a tag, which holds its number and wire type, and then its value. */
#include "engine/formats/onnx/outline.h"

#include "engine/formats/onnx/onnx.pb-c.h"

enum {
    LARGE = 4096,     /* bytes; a smaller field is copied as it is */
    LENGTH_BYTES = 5, /* the most that a message's length may take */
};

typedef struct {
    const char *start; /* of the file */
    const char *at;
    const char *end; /* of the message */
} Cursor;

typedef struct {
    uint64_t tag;
    const char *first; /* the tag's first byte */
    size_t tag_size;
    uint64_t size; /* of the bytes that follow the tag and any length */
} Field;

static bool take_varint(Cursor *cursor, uint64_t *out)
{
    *out = 0;
    for (int shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
        const uint8_t byte = (uint8_t)*cursor->at++;
        *out |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static bool take_field(Cursor *cursor, Field *out)
{
    *out = (Field){.first = cursor->at};
    if (!take_varint(cursor, &out->tag) || out->tag >> 3 == 0)
        return false;
    out->tag_size = (size_t)(cursor->at - out->first);
    switch (out->tag & 7) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        return take_varint(cursor, &(uint64_t){0});
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        out->size = sizeof(uint32_t);
        break;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        out->size = sizeof(uint64_t);
        break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        if (!take_varint(cursor, &out->size))
            return false;
        break;
    default:
        return false;
    }
    if (out->size > (size_t)(cursor->end - cursor->at))
        return false;
    cursor->at += out->size;
    return true;
}

/* Messages that are joined merge, so this adds two fields to the tensor that is being written. */
static void put_reference(Cursor data, Buffer *out)
{
    Onnx__Tensor reference = ONNX__TENSOR__INIT;
    reference.has_raw_offset = reference.has_raw_size = true;
    reference.raw_offset = (uint64_t)(data.at - data.start);
    reference.raw_size = (uint64_t)(data.end - data.at);
    char *room = buffer_reserve(out, onnx__tensor__get_packed_size(&reference));
    if (room)
        buffer_resize(out, out->size + onnx__tensor__pack(&reference, (uint8_t *)room));
}

static bool put_fields(Cursor message, const ProtobufCMessageDescriptor *type, Buffer *out);

/* The length is known only afterwards, so it is padded to a fixed size. */
static bool put_message(Cursor message, const ProtobufCMessageDescriptor *type, Buffer *out)
{
    const size_t length_at = out->size;
    buffer_append(out, (char[LENGTH_BYTES]){0}, LENGTH_BYTES);
    if (!put_fields(message, type, out))
        return false;
    size_t length = out->size - length_at - LENGTH_BYTES;
    for (size_t i = 0; i < LENGTH_BYTES && !out->failed; i++, length >>= 7)
        out->data[length_at + i] = (char)((length & 0x7F) | (i + 1 < LENGTH_BYTES ? 0x80 : 0));
    return true;
}

/* The schema has no cycles, so this recurses only a few levels. */
static bool put_fields(Cursor message, const ProtobufCMessageDescriptor *type, Buffer *out)
{
    const ProtobufCFieldDescriptor *raw_data =
        protobuf_c_message_descriptor_get_field_by_name(&onnx__tensor__descriptor, "raw_data");
    while (message.at < message.end) {
        Field field;
        if (!take_field(&message, &field))
            return false;
        const Cursor value = {message.start, message.at - field.size, message.at};
        const ProtobufCFieldDescriptor *large =
            field.size < LARGE
                ? NULL
                : protobuf_c_message_descriptor_get_field(type, (unsigned)(field.tag >> 3));
        if (large && large->type == PROTOBUF_C_TYPE_MESSAGE) {
            buffer_append(out, field.first, field.tag_size);
            if (!put_message(value, large->descriptor, out))
                return false;
        } else if (large == raw_data) {
            put_reference(value, out);
        } else {
            buffer_append(out, field.first, (size_t)(message.at - field.first));
        }
        if (field.size >= LARGE)
            file_evict(value.at, field.size);
    }
    return true;
}

bool onnx_outline(const FileBytes *file, Buffer *out)
{
    const Cursor whole = {file->data, file->data, file->data + file->size};
    return put_fields(whole, &onnx__model__descriptor, out);
}
