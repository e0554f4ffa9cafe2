/* Turns a checkpoint's named tensors into operators' params, checking each shape. The first error
 * is kept and later calls do nothing, so the caller checks `failed` once, at the end. */
#pragma once

#include "engine/formats/weights/weight_folder.h"
#include "engine/kernels/smoothing.h"
#include "engine/models/families/family.h"
#include "engine/ops/matmul/linear.h"

typedef struct {
    const WeightFiles *files;
    const Family *family;
    const Architecture *architecture;
    Packer packer;
    char scope[128];       /* goes before each name */
    MatrixView last_table; /* of tokens, and what it was packed as */
    LinearParams last_packed;
    SmoothedMatrix *waiting; /* for reader_fill; the caller frees the array */
    size_t waiting_count;
    size_t waiting_capacity;
    bool failed;
    Error *err;
} WeightReader;

/* One of the modules that are joined into one multiplication. */
typedef struct {
    const char *module;
    size_t columns;
    bool lacks_bias; /* though the others have one */
} LinearPart;

/* Zeroed memory that lasts as long as the weights; NULL after any failure. */
void *reader_alloc(WeightReader *reader, size_t count, size_t size);

/* The tensor named scope + module + suffix, or NULL. */
const StoredTensor *reader_find(const WeightReader *reader, const char *module, const char *suffix);

/* Reads a vector, which must exist, into `out`. */
void reader_vector(WeightReader *reader, const char *module, const char *suffix, size_t size,
                   float *out);

/* A module's [vocabulary, hidden] table, in panels of `width`. Tied tables are often saved under
 * each of their names, so one that equals the last is not packed again. `bias` may be NULL. */
LinearParams reader_token_table(WeightReader *reader, const char *module, size_t vocabulary,
                                size_t width, float *bias);

/* A module's [rows, width] table for packed_read_column, never quantised. */
Packed reader_exact_table(WeightReader *reader, const char *module, size_t rows, size_t width);

LinearParams reader_linear(WeightReader *reader, const LinearPart *parts, size_t count,
                           size_t depth, bool has_bias);

/* A module's convolution over NEIGHBOURS frames, for op_neighbours. */
LinearParams reader_convolution(WeightReader *reader, const char *module, size_t channels);

/* In int8, tables of tokens and linear layers have no values until they are filled in, to suit
 * `count` rows of input. To fill in weights that do not wait does nothing. */
bool reader_fill(WeightReader *reader, const Packed *weights, const float *rows, size_t count);

/* NULL for weights that do not wait. */
SmoothedMatrix *reader_waiting(const WeightReader *reader, const Packed *weights);

/* `scale` multiplies the result. A NULL module gives a zeroed norm. */
Norm reader_norm(WeightReader *reader, const char *module, size_t size, float scale);
