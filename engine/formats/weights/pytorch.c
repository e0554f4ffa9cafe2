/* A pickle describes each tensor as a view of a storage, which it names by a key. In a zip archive
 * each storage is a member. In the older layout the storages follow the pickles. */
#include "engine/formats/weights/pytorch.h"

#include <string.h>
#include <zip.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/formats/weights/pickle.h"

#define ORDERED_DICT "collections.OrderedDict"
#define REBUILD_TENSOR "torch._utils._rebuild_tensor"
#define REBUILD_TENSOR_V2 "torch._utils._rebuild_tensor_v2"
#define REBUILD_PARAMETER "torch._utils._rebuild_parameter"

enum {
    LONGEST_NAME = 1000,
    MOST_TENSORS = 100000,
};

typedef struct {
    const char *name;
    const char *key;
    size_t offset; /* in elements */
    StoredTensor stored;
    Bytes storage; /* set in the first entry that has this key */
} Entry;

typedef struct {
    Bytes file;
    Arena arena;
    Entry *entries;
    size_t count;
    size_t capacity;
    StringMap first_with_key;
    Error *err;
} Reader;

static DType dtype_of_storage(const char *global)
{
    static const char *const names[DTYPE_COUNT] = {
        [DTYPE_BOOL] = "torch.BoolStorage", [DTYPE_U8] = "torch.ByteStorage",
        [DTYPE_I8] = "torch.CharStorage",   [DTYPE_I16] = "torch.ShortStorage",
        [DTYPE_I32] = "torch.IntStorage",   [DTYPE_I64] = "torch.LongStorage",
        [DTYPE_F16] = "torch.HalfStorage",  [DTYPE_BF16] = "torch.BFloat16Storage",
        [DTYPE_F32] = "torch.FloatStorage", [DTYPE_F64] = "torch.DoubleStorage",
    };
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        if (names[dtype] && strcmp(global, names[dtype]) == 0)
            return dtype;
    }
    return DTYPE_NONE;
}

static bool is_allowed(const char *global)
{
    return strcmp(global, ORDERED_DICT) == 0 || strcmp(global, REBUILD_TENSOR) == 0 ||
           strcmp(global, REBUILD_TENSOR_V2) == 0 || strcmp(global, REBUILD_PARAMETER) == 0 ||
           dtype_of_storage(global) != DTYPE_NONE;
}

static bool damaged(const char *what, Error *err)
{
    return error_set(err, ERR_BAD_MODEL, "%s is damaged or cut short; download the file again",
                     what);
}

static bool copy_string(Reader *reader, const Pickle *value, const char **out)
{
    if (value->kind != PICKLE_STRING || value->text.size > LONGEST_NAME)
        return damaged("a name", reader->err);
    *out = arena_copy(&reader->arena, value->text.data, value->text.size, reader->err);
    return *out != NULL;
}

static bool is_size(const Pickle *value)
{
    return value->kind == PICKLE_INTEGER && value->integer >= 0;
}

/* The reference is ("storage", type, key, device, size), and in the older layout a view after. */
static bool read_storage(Reader *reader, const Pickle *reference, Entry *entry)
{
    if (reference->kind != PICKLE_PERSISTENT)
        return damaged("its storage", reader->err);
    const Pickle *fields = reference->argument, *type = pickle_item(fields, 1);
    entry->stored.tensor.dtype =
        type->kind == PICKLE_GLOBAL ? dtype_of_storage(type->text.data) : DTYPE_NONE;
    if (entry->stored.tensor.dtype == DTYPE_NONE)
        return damaged("its storage", reader->err);
    if (pickle_item(fields, 5)->kind != PICKLE_NONE)
        return error_set(reader->err, ERR_UNSUPPORTED, "views of storages are not supported");
    return copy_string(reader, pickle_item(fields, 2), &entry->key);
}

/* The arguments are (storage, offset, sizes, strides, requires_grad, hooks, metadata). */
static bool read_tensor(Reader *reader, const Pickle *value, Entry *entry)
{
    if (pickle_is(value, PICKLE_CALL, REBUILD_PARAMETER))
        value = pickle_item(value->argument, 0);
    if (!pickle_is(value, PICKLE_CALL, REBUILD_TENSOR_V2) &&
        !pickle_is(value, PICKLE_CALL, REBUILD_TENSOR))
        return error_set(reader->err, ERR_UNSUPPORTED,
                         "it is not a tensor; the file must hold a state dict and nothing else");
    const Pickle *arguments = value->argument, *offset = pickle_item(arguments, 1);
    const Pickle *sizes = pickle_item(arguments, 2), *strides = pickle_item(arguments, 3);
    if (pickle_item(arguments, 6)->count > 0)
        return error_set(reader->err, ERR_UNSUPPORTED, "lazily negated tensors are not supported");
    if (sizes->count > MAX_RANK)
        return error_set(reader->err, ERR_UNSUPPORTED, "it has over %d dimensions", MAX_RANK);
    if (!is_size(offset) || sizes->kind != PICKLE_LIST)
        return damaged("its shape", reader->err);

    entry->offset = (size_t)offset->integer;
    Shape *shape = &entry->stored.tensor.shape;
    shape->rank = (int)sizes->count;
    for (size_t axis = 0; axis < sizes->count; axis++) {
        const Pickle *size = pickle_item(sizes, axis), *stride = pickle_item(strides, axis);
        if (!is_size(size) || !is_size(stride))
            return damaged("its shape", reader->err);
        shape->dims[axis] = size->integer;
        entry->stored.strides[axis] = (size_t)stride->integer;
    }
    return read_storage(reader, pickle_item(arguments, 0), entry);
}

static Entry *entry_with_key(const Reader *reader, const char *key)
{
    const int32_t index = string_map_get(&reader->first_with_key, key, strlen(key));
    return index < 0 ? NULL : &reader->entries[index];
}

static bool add_entry(Reader *reader, const Pickle *name, const Pickle *value)
{
    if (reader->count == MOST_TENSORS)
        return error_set(reader->err, ERR_UNSUPPORTED, "it has over %d tensors", MOST_TENSORS);
    Entry entry = {0};
    if (!copy_string(reader, name, &entry.name))
        return false;
    if (!read_tensor(reader, value, &entry))
        return error_prefix(reader->err, "'%s'", entry.name);
    if (!ARRAY_RESERVE(reader->entries, reader->capacity, reader->count + 1, reader->err))
        return false;
    reader->entries[reader->count++] = entry;
    return entry_with_key(reader, entry.key) ||
           string_map_put(&reader->first_with_key, entry.key, strlen(entry.key),
                          (int32_t)reader->count - 1, reader->err);
}

static bool read_state_dict(Reader *reader, Bytes *input)
{
    const Pickle *dict = pickle_read(input, is_allowed, &reader->arena, reader->err);
    if (!dict)
        return false;
    const bool is_ordered = pickle_is(dict, PICKLE_CALL, ORDERED_DICT);
    if (!is_ordered && dict->kind != PICKLE_DICT)
        return error_set(reader->err, ERR_UNSUPPORTED, "it does not hold a state dict");

    /* Python 2 passes the items as a list of pairs. */
    const Pickle *pairs = is_ordered ? pickle_item(dict->argument, 0) : NULL;
    for (size_t i = 0; pairs && i < pairs->count; i++) {
        const Pickle *pair = pickle_item(pairs, i);
        if (!add_entry(reader, pickle_item(pair, 0), pickle_item(pair, 1)))
            return false;
    }
    for (size_t i = 0; i < dict->count; i += 2) {
        if (!add_entry(reader, dict->items[i], dict->items[i + 1]))
            return false;
    }
    return true;
}

static bool big_endian(Error *err)
{
    return error_set(err, ERR_UNSUPPORTED, "files from big-endian machines are not supported");
}

/* After the magic number come a version, facts about the machine, the state dict and the keys.
 * Then each storage is a 64-bit count and its elements. */
static bool read_legacy(Reader *reader)
{
    Bytes rest = reader->file;
    const Pickle *facts = NULL;
    for (int i = 0; i < 3; i++) {
        facts = pickle_read(&rest, is_allowed, &reader->arena, reader->err);
        if (!facts)
            return false;
    }
    for (size_t i = 0; i + 1 < facts->count; i += 2) {
        if (pickle_is(facts->items[i], PICKLE_STRING, "little_endian") &&
            !facts->items[i + 1]->integer)
            return big_endian(reader->err);
    }
    if (!read_state_dict(reader, &rest))
        return false;
    const Pickle *keys = pickle_read(&rest, is_allowed, &reader->arena, reader->err);
    for (size_t i = 0; keys && i < keys->count; i++) {
        const char *key;
        if (!copy_string(reader, pickle_item(keys, i), &key))
            return false;
        Entry *entry = entry_with_key(reader, key);
        uint64_t count;
        if (!entry || rest.size < sizeof count)
            return damaged("a storage", reader->err);
        memcpy(&count, rest.data, sizeof count);
        const size_t element = dtype_size(entry->stored.tensor.dtype);
        if (count > (rest.size - sizeof count) / element)
            return damaged("a storage", reader->err);
        entry->storage = (Bytes){rest.data + sizeof count, count * element};
        rest.data += sizeof count + entry->storage.size;
        rest.size -= sizeof count + entry->storage.size;
    }
    return keys != NULL;
}

typedef struct {
    Reader *reader;
    zip_source_t *source;
    zip_t *zip;
    const char *first_name; /* every member is in this one's top folder */
} Archive;

/* libzip does not say where a member's data lies, but reading its first byte moves the source just
 * past it. */
static bool locate_member(const Archive *archive, const zip_stat_t *member, Bytes *out)
{
    const Bytes file = archive->reader->file;
    *out = (Bytes){file.data, 0};
    if (member->size == 0)
        return true;
    zip_file_t *stream = zip_fopen_index(archive->zip, member->index, 0);
    char first;
    const bool has_byte = stream && zip_fread(stream, &first, 1) == 1;
    const size_t start = has_byte ? (size_t)zip_source_tell(archive->source) - 1 : SIZE_MAX;
    if (stream)
        zip_fclose(stream);
    if (!has_byte || start >= file.size || member->size > file.size - start ||
        file.data[start] != first)
        return damaged(member->name, archive->reader->err);
    *out = (Bytes){file.data + start, member->size};
    return true;
}

/* Leaves *out as it is when there is no such member. */
static bool find_member(const Archive *archive, const char *section, const char *name, Bytes *out)
{
    Error *err = archive->reader->err;
    char *path = mem_printf(err, "%.*s/%s%s", (int)strcspn(archive->first_name, "/"),
                            archive->first_name, section, name);
    if (!path)
        return false;
    zip_stat_t member;
    const bool exists = zip_stat(archive->zip, path, 0, &member) == 0;
    free(path);
    if (exists && member.comp_method != ZIP_CM_STORE)
        return error_set(err, ERR_UNSUPPORTED,
                         "it has been compressed; load it in PyTorch and save it again");
    return !exists || locate_member(archive, &member, out);
}

static bool read_members(const Archive *archive)
{
    Reader *reader = archive->reader;
    Bytes order = {0}, pickle = {0};
    if (!find_member(archive, "", "byteorder", &order) ||
        !find_member(archive, "", "data.pkl", &pickle))
        return false;
    if (order.size > 0 && order.data[0] == 'b')
        return big_endian(reader->err);
    if (!pickle.data)
        return error_set(reader->err, ERR_BAD_MODEL, "it is a zip archive, but not PyTorch's");
    if (!read_state_dict(reader, &pickle))
        return false;
    for (Entry *entry = reader->entries; entry && entry < reader->entries + reader->count;
         entry++) {
        if (entry == entry_with_key(reader, entry->key) &&
            !find_member(archive, "data/", entry->key, &entry->storage))
            return false;
    }
    return true;
}

static bool read_zip(Reader *reader)
{
    Archive archive = {.reader = reader};
    archive.source = zip_source_buffer_create(reader->file.data, reader->file.size, 0, NULL);
    archive.zip = archive.source ? zip_open_from_source(archive.source, ZIP_RDONLY, NULL) : NULL;
    if (!archive.zip) {
        zip_source_free(archive.source);
        return damaged("its zip directory", reader->err);
    }
    archive.first_name = zip_get_name(archive.zip, 0, 0);
    const bool ok =
        archive.first_name ? read_members(&archive) : damaged("its zip directory", reader->err);
    zip_discard(archive.zip);
    return ok;
}

/* Points the tensor at its first element, once its last is known to be inside the storage. */
static bool locate_in_storage(Entry *entry, Bytes storage, Error *err)
{
    Tensor *tensor = &entry->stored.tensor;
    size_t bytes;
    if (!tensor_measure(tensor, &bytes, err))
        return false;
    if (!storage.data)
        return damaged("its storage", err);
    tensor->data = (void *)storage.data;
    if (bytes == 0)
        return true;

    size_t last = entry->offset;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        size_t reach;
        if (__builtin_mul_overflow(tensor->shape.dims[axis] - 1, entry->stored.strides[axis],
                                   &reach) ||
            __builtin_add_overflow(last, reach, &last))
            return damaged("its shape", err);
    }
    if (last >= storage.size / dtype_size(tensor->dtype))
        return damaged("its storage", err);
    tensor->data = (void *)(storage.data + entry->offset * dtype_size(tensor->dtype));
    return true;
}

static bool add_tensors(Reader *reader, WeightFiles *weights)
{
    for (size_t i = 0; i < reader->count; i++) {
        Entry *entry = &reader->entries[i];
        if (!locate_in_storage(entry, entry_with_key(reader, entry->key)->storage, reader->err))
            return error_prefix(reader->err, "'%s'", entry->name);
        if (!weight_files_add(weights, entry->name, &entry->stored, reader->err))
            return false;
    }
    return true;
}

static bool read_layout(Reader *reader)
{
    static const char legacy_magic[] = "\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19";
    const Bytes file = reader->file;
    if (file.size >= 4 && memcmp(file.data, "PK\3\4", 4) == 0)
        return read_zip(reader);
    if (memmem(file.data, size_min(file.size, 32), legacy_magic, strlen(legacy_magic)))
        return read_legacy(reader);
    return error_set(reader->err, ERR_BAD_MODEL,
                     "it is not a file that torch.save wrote; download it again");
}

bool pytorch_read(const FileBytes *file, WeightFiles *weights, Error *err)
{
    Reader reader = {.file = {file->data, file->size}, .err = err};
    const bool ok = read_layout(&reader) && add_tensors(&reader, weights);
    string_map_free(&reader.first_with_key);
    free(reader.entries);
    arena_free(&reader.arena);
    return ok;
}
