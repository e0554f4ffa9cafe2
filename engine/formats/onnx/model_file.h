/* An .onnx file while it is imported: its messages, their tensors, and what beamd lacks for it. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/base/mapped_file.h"
#include "engine/base/string_map.h"
#include "engine/formats/onnx/onnx.pb-c.h"
#include "engine/graph/graph.h"

typedef enum {
    LACK_OPERATOR,
    LACK_FEATURE,
    LACK_KINDS,
} Lack;

typedef struct {
    const char *path;
    Onnx__Model *model;
    Error *err; /* where every function here reports */

    MappedFile *sources; /* the model's own file, and those of its external data */
    ProtobufCAllocator allocator;
    size_t allowance; /* bytes that the import may still make; it grows with the bytes read */
    Arena arena;
    StringMap lacked;
    Buffer lacks[LACK_KINDS];
} OnnxFile;

/* `file` must not move, and is closed even after a failure. */
bool onnx_file_open(OnnxFile *file, const char *path, Error *err);
void onnx_file_close(OnnxFile *file);

Onnx__Graph *onnx_unpack_graph(OnnxFile *file, const ProtobufCBinaryData *bytes);

/* Accounts for memory, so that a small file cannot ask for a vast amount. */
bool onnx_spend(OnnxFile *file, size_t bytes);

/* A file's bytes, until onnx_file_close, or NULL. The first call for a path raises the allowance.
 */
const FileBytes *onnx_source(OnnxFile *file, const char *path);

/* Notes something unsupported, once. The import goes on, to find the rest. */
bool onnx_lack(OnnxFile *file, Lack kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

bool onnx_lacks_any(const OnnxFile *file);

/* Fails with all that has been noted, if anything has. */
bool onnx_check_lacks(const OnnxFile *file);
