/* The tensors' data grows up from after the header, and their entries down from the end. */
#include "engine/ops/sequence/tensor_list.h"

#include <string.h>

#include "engine/ops/general/arguments.h"

enum {
    ALIGNMENT = alignof(max_align_t)
};

typedef struct {
    size_t count;
    size_t used; /* bytes of `data`, with the gaps that removals have left */
    size_t live; /* without them */
    bool is_absent;
    alignas(ALIGNMENT) char data[];
} Header;

typedef struct {
    DType dtype;
    Shape shape;
    size_t offset;
} Entry;

static Header *header_of(const Tensor *list)
{
    return list->data;
}

static Entry *entry_at(const Tensor *list, size_t index)
{
    return (Entry *)((char *)list->data + tensor_bytes(list)) - 1 - index;
}

static size_t room_for(const Tensor *item)
{
    return round_up(tensor_bytes(item), ALIGNMENT);
}

bool list_describe(Tensor *list, size_t count, size_t bytes, Error *err)
{
    if (count > INT32_MAX)
        return error_set(err, ERR_INVALID, "a sequence cannot have %zu tensors", count);
    const size_t size = sizeof(Header) + bytes + count * (sizeof(Entry) + ALIGNMENT);
    const Shape shape = shape_vector(round_up(size, ALIGNMENT));
    return op_describe(list, DTYPE_SEQUENCE, &shape, err);
}

bool list_describe_grown(Tensor *list, const Tensor *from, const Tensor *item, Error *err)
{
    const Header *header = header_of(from);
    const size_t count = header->count + 1;
    const size_t size = tensor_bytes(from);
    if (sizeof(Header) + header->used + room_for(item) + count * sizeof(Entry) <= size)
        return op_describe(list, DTYPE_SEQUENCE, &from->shape, err);
    if (!list_describe(list, 2 * count, 2 * (header->live + room_for(item)), err))
        return false;
    /* The same size would say that the gaps need no closing. */
    list->shape.dims[0] += tensor_bytes(list) == size ? ALIGNMENT : 0;
    return true;
}

void list_clear(const Tensor *list)
{
    *header_of(list) = (Header){0};
}

void list_make_absent(const Tensor *list)
{
    *header_of(list) = (Header){.is_absent = true};
}

void list_copy(const Tensor *list, const Tensor *from)
{
    if (list->data == from->data)
        return;
    list_clear(list);
    for (size_t i = 0; i < list_count(from); i++) {
        const Tensor item = list_at(from, i);
        list_insert(list, i, &item);
    }
}

bool value_is_absent(const Tensor *value)
{
    return value->dtype == DTYPE_SEQUENCE && header_of(value)->is_absent;
}

bool list_require(const Tensor *value, const char *role, Error *err)
{
    return (value->dtype == DTYPE_SEQUENCE && !value_is_absent(value)) ||
           error_set(err, ERR_INVALID, "%s must be a sequence", role);
}

bool list_refuse(const Tensor *value, const char *role, Error *err)
{
    return value->dtype != DTYPE_SEQUENCE ||
           error_set(err, ERR_UNSUPPORTED, "%s must be a tensor, not %s", role,
                     value_is_absent(value) ? "an empty optional value" : "a sequence");
}

size_t list_count(const Tensor *list)
{
    return header_of(list)->count;
}

Tensor list_at(const Tensor *list, size_t index)
{
    const Entry *entry = entry_at(list, index);
    return (Tensor){entry->dtype, entry->shape, header_of(list)->data + entry->offset};
}

void *list_insert(const Tensor *list, size_t index, const Tensor *item)
{
    Header *header = header_of(list);
    Entry *last = entry_at(list, header->count);
    memmove(last, last + 1, (header->count - index) * sizeof *last);
    *entry_at(list, index) = (Entry){item->dtype, item->shape, header->used};
    void *data = header->data + header->used;
    header->count++;
    header->used += room_for(item);
    header->live += room_for(item);
    return item->data ? memcpy(data, item->data, tensor_bytes(item)) : data;
}

void list_remove(const Tensor *list, size_t index)
{
    Header *header = header_of(list);
    const Tensor item = list_at(list, index);
    header->live -= room_for(&item);
    Entry *last = entry_at(list, --header->count);
    memmove(last + 1, last, (header->count - index) * sizeof *last);
}
