/* Turns a checkpoint's named tensors into operators' params, checking each shape. The first error
 * is kept and later calls do nothing, so the caller checks `failed` once, at the end. */
#pragma once

#include "engine/formats/weights/weight_folder.h"
#include "engine/models/families/family.h"
#include "engine/ops/matmul/linear.h"

typedef struct {
    const WeightFiles *files;
    const Family *family;
    const Architecture *architecture;
    Packer packer;
    char scope[128];       /* goes before each name */
    MatrixView last_table; /* of tokens, and what it was packed as */
    Packed last_packed;
    bool failed;
    Error *err;
} WeightReader;

/* One of the modules that are joined into one multiplication. */
typedef struct {
    const char *module;
    size_t columns;
} LinearPart;

enum {
    MAX_LINEAR_PARTS = 3
};

/* Zeroed memory that lasts as long as the weights; NULL after any failure. */
void *reader_alloc(WeightReader *reader, size_t count, size_t size);

/* The tensor named scope + module + suffix, or NULL. */
const StoredTensor *reader_find(const WeightReader *reader, const char *module, const char *suffix);

/* Reads a vector, which must exist, into `out`. */
void reader_vector(WeightReader *reader, const char *module, const char *suffix, size_t size,
                   float *out);

/* A module's [vocabulary, hidden] table, in panels of `width`. Tied tables are often saved under
 * each of their names, so one that equals the last is not packed again. */
Packed reader_token_table(WeightReader *reader, const char *module, size_t vocabulary,
                          size_t width);

/* A module's [rows, width] table for packed_read_column, never quantised. */
Packed reader_exact_table(WeightReader *reader, const char *module, size_t rows, size_t width);

LinearParams reader_linear(WeightReader *reader, const LinearPart *parts, size_t count,
                           size_t depth, bool has_bias);

/* `scale` multiplies the result. */
Norm reader_norm(WeightReader *reader, const char *module, float scale);
