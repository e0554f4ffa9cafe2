#include "engine/formats/onnx/model_file.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "engine/base/memory.h"
#include "engine/formats/onnx/outline.h"

enum {
    LEAST_ALLOWANCE = 256 * MEBIBYTE,
    ALLOWANCE_PER_BYTE = 16,
    ALIGNED_FROM = 1024, /* bytes; such a block may be a tensor's, which the graph takes over */
};

bool onnx_spend(OnnxFile *file, size_t bytes)
{
    if (bytes > file->allowance)
        return error_set(file->err, ERR_BAD_MODEL,
                         "the model unfolds to far more memory than the size of its files");
    file->allowance -= bytes;
    return true;
}

const FileBytes *onnx_source(OnnxFile *file, const char *path)
{
    const MappedFile *newest = file->sources;
    const FileBytes *source = mapped_file_open(&file->sources, path, file->err);
    if (file->sources != newest)
        file->allowance += ALLOWANCE_PER_BYTE * file->sources->contents.size;
    return source;
}

static void *allocate(void *context, size_t bytes)
{
    OnnxFile *file = context;
    if (!onnx_spend(file, bytes))
        return NULL;
    return bytes >= ALIGNED_FROM ? mem_alloc_aligned(bytes, file->err)
                                 : mem_alloc(1, bytes, file->err);
}

static void release(void *context, void *memory)
{
    (void)context;
    free(memory);
}

static bool damaged(Error *err)
{
    return error_set(err, ERR_BAD_MODEL, "the file is damaged, cut short or not an ONNX model");
}

static void *unpack(OnnxFile *file, const ProtobufCMessageDescriptor *type, const void *data,
                    size_t size)
{
    file->err->code = ERR_NONE;
    void *message = protobuf_c_message_unpack(type, &file->allocator, size, data);
    if (!message && file->err->code == ERR_NONE)
        damaged(file->err);
    return message;
}

bool onnx_file_open(OnnxFile *file, const char *path, Error *err)
{
    *file = (OnnxFile){.path = path,
                       .err = err,
                       .allocator = {allocate, release, file},
                       .allowance = LEAST_ALLOWANCE};
    const FileBytes *bytes = onnx_source(file, path);
    if (!bytes || !file_refuse_lfs_pointer(bytes, err))
        return false;

    Buffer outline = {0};
    if ((onnx_outline(bytes, &outline) || damaged(err)) && buffer_check(&outline, err))
        file->model = unpack(file, &onnx__model__descriptor, buffer_text(&outline), outline.size);
    buffer_free(&outline);
    if (file->model && !file->model->graph)
        return error_set(err, ERR_BAD_MODEL, "the file is not an ONNX model: it holds no graph");
    return file->model != NULL;
}

void onnx_file_close(OnnxFile *file)
{
    onnx__model__free_unpacked(file->model, &file->allocator);
    mapped_files_close(file->sources);
    arena_free(&file->arena);
    string_map_free(&file->lacked);
    for (size_t kind = 0; kind < LACK_KINDS; kind++)
        buffer_free(&file->lacks[kind]);
}

Onnx__Graph *onnx_unpack_graph(OnnxFile *file, const ProtobufCBinaryData *bytes)
{
    return unpack(file, &onnx__graph__descriptor, bytes->data, bytes->len);
}

bool onnx_lack(OnnxFile *file, Lack kind, const char *format, ...)
{
    char text[160];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    const size_t size = strlen(text);
    if (string_map_get(&file->lacked, text, size) >= 0)
        return true;
    Buffer *list = &file->lacks[kind];
    buffer_printf(list, "%s%s", list->size ? ", " : "", text);
    const char *key = arena_copy(&file->arena, text, size, file->err);
    return key && buffer_check(list, file->err) &&
           string_map_put(&file->lacked, key, size, 0, file->err);
}

bool onnx_lacks_any(const OnnxFile *file)
{
    return file->lacked.count > 0;
}

bool onnx_check_lacks(const OnnxFile *file)
{
    const Buffer *operators = &file->lacks[LACK_OPERATOR];
    const Buffer *features = &file->lacks[LACK_FEATURE];
    return !onnx_lacks_any(file) ||
           error_set(file->err, ERR_UNSUPPORTED, "%s%s%s%s%s",
                     operators->size ? "unsupported operators: " : "", buffer_text(operators),
                     operators->size && features->size ? "; " : "",
                     features->size ? "unsupported features: " : "", buffer_text(features));
}
