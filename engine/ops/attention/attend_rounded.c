/* Queries and keys lose their means and are rotated, as engine/kernels/smoothing.h does for a
 * layer. The keys' mean moves all of a row's scores alike, and the queries' becomes a bias for each
 * key.
 *
 * Most of a long row's weights are tiny beside its largest, and one scale would round them all to
 * 0. So they go in bundles, which have a scale for every 16, or else take two bytes each. */
#include "engine/ops/attention/attend_rounded.h"

#include <math.h>
#include <string.h>

#include "engine/kernels/smoothing.h"

enum {
    LEAST_ROWS = 256,
    LEAST_HEAD_SIZE = 64, /* in a smaller head, rounding the weights costs what it saves */
    MOST_ROWS = 65536,    /* at which sums still fit 32 bits */
    BLOCK_ROWS = 24,      /* whose scores exist at once */
};

typedef struct {
    Packed keys;
    Packed values;
    float *key_bias;
    float *value_means;

    /* One for each channel. */
    float *scales;
    float *query_means;
    float *query_shifts;
    float *key_shifts;

    float *packing;
    float *columns; /* a panel of the values, transposed */
    float *scores;
    size_t score_stride;
    uint32_t *words; /* a block of rounded queries, and then of rounded weights */
    size_t word_stride;
    float *halves; /* for each row, the products of its weights' high bytes, and of the low */
} Rooms;

/* With no memory, it only counts. */
typedef struct {
    char *memory;
    size_t used;
} Cursor;

static void *take(Cursor *cursor, size_t bytes)
{
    void *room = cursor->memory ? cursor->memory + cursor->used : NULL;
    cursor->used += round_up(bytes, CACHE_LINE);
    return room;
}

static float *take_floats(Cursor *cursor, size_t count)
{
    return take(cursor, count * sizeof(float));
}

static Packed take_matrix(const Kernels *kernels, Cursor *cursor, size_t depth, size_t columns)
{
    Packed matrix = packed_describe(DTYPE_I8, depth, columns, kernels->panel_width);
    matrix.in_bundles = kernels->likes_bundles;
    matrix.data = take(cursor, packed_bytes(&matrix));
    matrix.scales = take_floats(cursor, round_up(columns, matrix.width));
    matrix.sums = take(cursor, round_up(columns, matrix.width) * sizeof *matrix.sums);
    return matrix;
}

static Rooms lay_out(const Kernels *kernels, size_t rows, size_t size, Cursor *cursor)
{
    const size_t padded = round_up(rows, BUNDLE);
    Rooms rooms = {.score_stride = padded_stride(padded)};
    rooms.keys = take_matrix(kernels, cursor, size, rows);
    rooms.values = take_matrix(kernels, cursor, padded, size);
    rooms.key_bias = take_floats(cursor, rows);
    rooms.value_means = take_floats(cursor, size);
    rooms.scales = take_floats(cursor, size);
    rooms.query_means = take_floats(cursor, size);
    rooms.query_shifts = take_floats(cursor, size);
    rooms.key_shifts = take_floats(cursor, size);
    rooms.packing = take(cursor, weights_scratch_bytes(padded, kernels->panel_width));
    rooms.columns = take_floats(cursor, kernels->panel_width * rooms.score_stride);
    rooms.scores = take_floats(cursor, BLOCK_ROWS * rooms.score_stride);
    rooms.word_stride = padded_stride(padded / BUNDLE * sizeof(Bundle) / sizeof *rooms.words);
    rooms.words = take(cursor, 2 * BLOCK_ROWS * rooms.word_stride * sizeof *rooms.words);
    rooms.halves = take_floats(cursor, 2 * size * BLOCK_ROWS);
    return rooms;
}

/* With no fewer rows than channels, a row of scores has room for a query. */
bool attend_rounded_suits(const Kernels *kernels, size_t rows, size_t head_size)
{
    return kernels->likes_bytes && rows >= size_max(LEAST_ROWS, head_size) && rows <= MOST_ROWS &&
           head_size >= LEAST_HEAD_SIZE && head_size % BUNDLE == 0;
}

size_t attend_rounded_scratch_bytes(const Kernels *kernels, size_t rows, size_t head_size)
{
    Cursor cursor = {0};
    lay_out(kernels, rows, head_size, &cursor);
    return cursor.used;
}

static void find_means(const Kernels *kernels, const Attend *job, float *out, const float *rows,
                       size_t stride)
{
    const size_t size = job->keys.depth;
    kernels->fold(out, &(Series){rows, size, 1, job->rows, stride}, FOLD_SUM);
    kernels->affine_uniform(out, out, size, 1 / (float)job->rows, 0);
}

static void pack_keys(const Kernels *kernels, const Attend *job, const HeadRows *head,
                      const Rooms *rooms)
{
    const size_t size = job->keys.depth;
    find_means(kernels, job, rooms->query_means, job->queries, job->query_stride);
    find_means(kernels, job, rooms->key_shifts, head->keys, head->stride);
    for (size_t k = 0; k < size; k++) {
        rooms->scales[k] = 1 / sqrtf((float)hadamard_block_size(size, k));
        rooms->query_shifts[k] = -rooms->query_means[k] * rooms->scales[k];
        rooms->key_shifts[k] *= -rooms->scales[k];
    }
    memset(rooms->key_bias, 0, job->rows * sizeof *rooms->key_bias);
    const MatrixView view = {head->keys, DTYPE_F32, size, job->rows, 1, head->stride, false};
    const ColumnChange change = {.smoothing = {rooms->scales, rooms->key_shifts},
                                 .centres = rooms->query_means,
                                 .bias = rooms->key_bias};
    weights_fill_bytes_here(kernels, &view, &change, &rooms->keys, rooms->packing);
}

/* Weights sum to 1, so the values' means come back whole as a bias. */
static void round_values(const Kernels *kernels, const Attend *job, const HeadRows *head,
                         const Rooms *rooms)
{
    const Packed *values = &rooms->values;
    const size_t stride = rooms->score_stride;
    find_means(kernels, job, rooms->value_means, head->values, head->stride);
    for (size_t first = 0; first < values->columns; first += values->width) {
        Packed panel = packed_slice(values, first / values->width, 0, values->depth);
        panel.scales += first;
        panel.sums += first;
        kernels->transpose(&(Transposition){rooms->columns, head->values + first, panel.columns,
                                            job->rows, (ptrdiff_t)stride, (ptrdiff_t)head->stride});
        for (size_t c = 0; c < panel.columns; c++) {
            float *column = rooms->columns + c * stride;
            kernels->affine_uniform(column, column, job->rows, 1, -rooms->value_means[first + c]);
            memset(column + job->rows, 0, (values->depth - job->rows) * sizeof *column);
        }
        const MatrixView view = {rooms->columns, DTYPE_F32, panel.depth, panel.columns, 1,
                                 stride,         false};
        weights_fill_bytes_here(kernels, &view, NULL, &panel, rooms->packing);
    }
}

static void score_block(const Kernels *kernels, const Attend *job, const Rooms *rooms, size_t first,
                        size_t rows)
{
    const size_t words = packed_row_words(&rooms->keys);
    const Smoothing smoothing = {rooms->scales, rooms->query_shifts};
    Quantization scales[BLOCK_ROWS];
    for (size_t r = 0; r < rows; r++)
        scales[r] =
            smoothed_round_row(kernels, &rooms->keys, &smoothing, rooms->words + r * words,
                               job->queries + (first + r) * job->query_stride, rooms->scores);
    const Matmul score = {.a_bytes = rooms->words,
                          .a_scales = scales,
                          .a_stride = words,
                          .rows = rows,
                          .b = rooms->keys,
                          .out = rooms->scores,
                          .out_stride = rooms->score_stride,
                          .bias = rooms->key_bias};
    kernels->matmul(&score, 0, packed_panels(&score.b));
}

/* Turns a row's scores into weights of up to 1, and gives their sum. */
static float weigh(const Kernels *kernels, const Attend *job, const Rooms *rooms, size_t row,
                   float *scores)
{
    const float *bias = job->bias ? job->bias + (ptrdiff_t)row * job->bias_stride : NULL;
    memset(scores + job->rows, 0, (rooms->values.depth - job->rows) * sizeof *scores);
    return kernels->rough_softmax_terms(scores, job->rows, job->scale, bias);
}

static void mix_in_bundles(const Kernels *kernels, const Attend *job, const Rooms *rooms,
                           size_t first, size_t rows)
{
    Quantization scales[BLOCK_ROWS];
    for (size_t r = 0; r < rows; r++) {
        float *scores = rooms->scores + r * rooms->score_stride;
        const float sum = weigh(kernels, job, rooms, first + r, scores);
        Bundle *weights = (Bundle *)(rooms->words + r * rooms->word_stride);
        scales[r] = (Quantization){
            .scale = kernels->round_bundles(weights, scores, rooms->values.depth) / sum};
    }
    const Matmul mix = {.a_bytes = rooms->words,
                        .a_scales = scales,
                        .a_stride = rooms->word_stride,
                        .rows = rows,
                        .b = rooms->values,
                        .out = job->out + first * job->out_stride,
                        .out_stride = job->out_stride,
                        .bias = rooms->value_means};
    kernels->matmul(&mix, 0, packed_panels(&mix.b));
}

static void mix_in_halves(const Kernels *kernels, const Attend *job, const Rooms *rooms,
                          size_t first, size_t rows)
{
    const size_t size = rooms->values.columns;
    const float zero = kernels->byte_type == DTYPE_I8 ? INT8_MIN : 0;
    Quantization scales[2 * BLOCK_ROWS];
    for (size_t r = 0; r < rows; r++) {
        float *scores = rooms->scores + r * rooms->score_stride;
        const float step = 1 / (UINT16_MAX * weigh(kernels, job, rooms, first + r, scores));
        uint32_t *high = rooms->words + 2 * r * rooms->word_stride;
        kernels->split_bytes(high, high + rooms->word_stride, scores, rooms->values.depth,
                             kernels->byte_type);
        scales[2 * r] = (Quantization){.scale = 256 * step, .zero = zero};
        scales[2 * r + 1] = (Quantization){.scale = step, .zero = zero};
    }
    const Matmul mix = {.a_bytes = rooms->words,
                        .a_scales = scales,
                        .a_stride = rooms->word_stride,
                        .rows = 2 * rows,
                        .b = rooms->values,
                        .out = rooms->halves,
                        .out_stride = size};
    kernels->matmul(&mix, 0, packed_panels(&mix.b));
    for (size_t r = 0; r < rows; r++) {
        const float *high = rooms->halves + 2 * r * size;
        float *out = job->out + (first + r) * job->out_stride;
        SIMD_FOR (size_t k = 0; k < size; k++)
            out[k] = high[k] + high[size + k] + rooms->value_means[k];
    }
}

void attend_rounded(const Kernels *kernels, const Attend *job, const HeadRows *head, void *scratch)
{
    const Rooms rooms = lay_out(kernels, job->rows, job->keys.depth, &(Cursor){scratch, 0});
    pack_keys(kernels, job, head, &rooms);
    round_values(kernels, job, head, &rooms);

    for (size_t first = 0; first < job->rows; first += BLOCK_ROWS) {
        const size_t rows = size_min(BLOCK_ROWS, job->rows - first);
        score_block(kernels, job, &rooms, first, rows);
        if (rooms.values.in_bundles)
            mix_in_bundles(kernels, job, &rooms, first, rows);
        else
            mix_in_halves(kernels, job, &rooms, first, rows);
    }
}
