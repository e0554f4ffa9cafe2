/* MatMulNBits. Its weights stay at their few bits, and are widened a panel at a time, or for very
 * few rows in registers. Both ways give the same bits, in FP32 whatever accuracy_level allows. */
#include <string.h>

#include "engine/ops/general/arguments.h"

enum {
    IN_WEIGHTS = 1,
    IN_SCALES,
    IN_ZEROS,
    IN_GROUPS,
    IN_BIAS,

    LEAST_BLOCK = 16,
    FEW_ROWS = 2,
    BLOCK_ROWS = 192, /* enough to pay for widening a panel again */
};

typedef struct {
    size_t depth;
    size_t columns;
    size_t blocks; /* in a column */
    size_t width;  /* of a panel */
    NarrowPanel first;
} NarrowMatrix;

static size_t column_words(const NarrowMatrix *matrix)
{
    return matrix->first.depth * (size_t)matrix->first.bits / 32;
}

static bool read_sizes(NarrowMatrix *matrix, const Node *node, Error *err)
{
    const int64_t depth = node_int(node, "K", 0);
    const int64_t columns = node_int(node, "N", 0);
    const int64_t block = node_int(node, "block_size", 0);
    const int64_t bits = node_int(node, "bits", 4);
    if (bits != 2 && bits != 4 && bits != 8)
        return error_set(err, ERR_UNSUPPORTED, "its weights must have 2, 4 or 8 bits");
    if (depth < 1 || depth > INT32_MAX || columns < 1 || columns > INT32_MAX || block < 1 ||
        block > INT32_MAX || block % LEAST_BLOCK != 0)
        return error_set(err, ERR_BAD_MODEL, "K, N or block_size is out of range");
    matrix->depth = (size_t)depth;
    matrix->columns = (size_t)columns;
    matrix->blocks = divide_up(matrix->depth, (size_t)block);
    matrix->first = (NarrowPanel){
        .depth = matrix->blocks * (size_t)block, .block = (size_t)block, .bits = (int)bits};
    return true;
}

static bool require_constant(const Tensor *tensor, const char *role, DType dtype, size_t count,
                             Error *err)
{
    if (!tensor)
        return error_set(err, ERR_UNSUPPORTED, "%s must be constant", role);
    return op_require_dtype(tensor, role, dtype, err) &&
           (shape_count(&tensor->shape) == count ||
            error_set(err, ERR_BAD_MODEL, "%s must have %zu elements, not %s", role, count,
                      shape_text(&tensor->shape).text));
}

/* Puts the columns of a panel side by side, for `length` words of each. */
static void *make_panels(const NarrowMatrix *matrix, const void *columns, size_t length,
                         const Packer *packer, Error *err)
{
    const size_t width = matrix->width;
    const size_t bytes = round_up(matrix->columns, width) * length * sizeof(uint32_t);
    uint32_t *panels = arena_alloc_aligned(packer->arena, bytes, err);
    if (!panels)
        return NULL;
    memset(panels, 0, bytes);
    for (size_t first = 0; columns && first < matrix->columns; first += width)
        packer->kernels->transpose(
            &(Transposition){panels + first * length, (const uint32_t *)columns + first * length,
                             length, size_min(width, matrix->columns - first), width, length});
    return panels;
}

/* Zero points are floats, or integers as narrow as the weights, in whole bytes for each column. */
static bool pack_zeros(NarrowMatrix *matrix, const Tensor *zeros, const Packer *packer, Error *err)
{
    const size_t bits = (size_t)matrix->first.bits;
    const bool are_narrow = zeros && zeros->dtype == DTYPE_U8;
    const size_t length = are_narrow ? divide_up(matrix->blocks * bits, 8) : matrix->blocks;
    if (!require_constant(zeros, "the zero points", are_narrow ? DTYPE_U8 : DTYPE_F32,
                          matrix->columns * length, err))
        return false;
    float *panels =
        make_panels(matrix, are_narrow ? NULL : zeros->data, matrix->blocks, packer, err);
    for (size_t column = 0; panels && are_narrow && column < matrix->columns; column++) {
        const uint8_t *bytes = (const uint8_t *)zeros->data + column * length;
        const size_t lane = column % matrix->width;
        float *out = panels + (column - lane) * matrix->blocks + lane;
        for (size_t i = 0; i < matrix->blocks; i++)
            out[i * matrix->width] =
                (float)(bytes[i * bits / 8] >> i * bits % 8 & ((1 << bits) - 1));
    }
    matrix->first.zeros = panels;
    return panels != NULL;
}

static bool narrow_prepare(Node *node, const Tensor *const *constants, const Packer *packer,
                           Error *err)
{
    if (node_input(node, IN_GROUPS) != NO_VALUE)
        return error_set(err, ERR_UNSUPPORTED, "g_idx is unsupported");
    NarrowMatrix *matrix = arena_alloc(packer->arena, 1, sizeof *matrix, err);
    if (!matrix || !read_sizes(matrix, node, err) ||
        !require_constant(constants[IN_WEIGHTS], "the weights", DTYPE_U8,
                          matrix->columns * column_words(matrix) * sizeof(uint32_t), err) ||
        !require_constant(constants[IN_SCALES], "the scales", DTYPE_F32,
                          matrix->columns * matrix->blocks, err))
        return false;
    NarrowPanel *first = &matrix->first;
    matrix->width = packer->kernels->panel_width;
    first->words =
        make_panels(matrix, constants[IN_WEIGHTS]->data, column_words(matrix), packer, err);
    first->scales = make_panels(matrix, constants[IN_SCALES]->data, matrix->blocks, packer, err);
    if (!first->words || !first->scales ||
        (node_input(node, IN_ZEROS) != NO_VALUE &&
         !pack_zeros(matrix, constants[IN_ZEROS], packer, err)))
        return false;
    for (size_t i = IN_WEIGHTS; i <= IN_ZEROS && i < node->input_count; i++)
        node->inputs[i] = NO_VALUE;
    node->params = matrix;
    return true;
}

static bool narrow_configure(OpPlan *plan, Error *err)
{
    const NarrowMatrix *matrix = plan->node->params;
    const Tensor *x = plan->in[0];
    if (!op_require_floats(plan, 0, IN_BIAS + 1, err) || !op_require_depth(x, matrix->depth, err) ||
        !op_require_shape(op_input(plan, IN_BIAS), "the bias", shape_vector(matrix->columns), err))
        return false;
    Shape shape = x->shape;
    shape.dims[shape.rank - 1] = (int64_t)matrix->columns;
    const size_t rows = count_lines(x);
    plan->thread_bytes = matrix->first.depth * matrix->width * sizeof(float);
    plan->phases[0] =
        (OpPhase){divide_up(rows, BLOCK_ROWS) * divide_up(matrix->columns, matrix->width),
                  2 * (size_min(rows, BLOCK_ROWS) + 2) * matrix->depth};
    plan->load = (OpLoad){.multiply_adds = rows * matrix->depth * matrix->columns,
                          .stored_bytes = matrix->columns * sizeof(uint32_t) *
                                          (column_words(matrix) + matrix->blocks)};
    return op_describe(plan->out[0], DTYPE_F32, &shape, err);
}

static NarrowPanel panel_from(const NarrowMatrix *matrix, size_t column)
{
    NarrowPanel panel = matrix->first;
    panel.words += column * column_words(matrix);
    panel.scales += column * matrix->blocks;
    panel.zeros = panel.zeros ? panel.zeros + column * matrix->blocks : NULL;
    return panel;
}

/* The job's `b` describes the panel once it is widened, and its data is scratch memory. */
static void multiply(const Kernels *kernels, const Matmul *job, const NarrowPanel *panel)
{
    if (job->rows > FEW_ROWS || panel->depth != job->b.depth) {
        kernels->narrow_widen(job->b.data, panel);
        kernels->matmul(job, 0, 1);
        return;
    }
    for (size_t row = 0; row < job->rows; row++) {
        kernels->narrow_multiply(job->b.data, job->a + row * job->a_stride, panel);
        kernels->affine(job->out + row * job->out_stride, job->b.data, job->b.columns, NULL,
                        job->bias);
    }
}

static void narrow_run(const OpPlan *plan, const OpWork *work)
{
    const NarrowMatrix *matrix = plan->node->params;
    const size_t panels = divide_up(matrix->columns, matrix->width);
    const float *bias = floats_of(op_input(plan, IN_BIAS));
    for (size_t item = work->begin; item < work->end; item++) {
        const size_t row = item / panels * BLOCK_ROWS;
        const size_t column = item % panels * matrix->width;
        const size_t columns = size_min(matrix->width, matrix->columns - column);
        Matmul job = {.a = floats_of(plan->in[0]) + row * matrix->depth,
                      .a_stride = matrix->depth,
                      .rows = size_min(BLOCK_ROWS, count_lines(plan->in[0]) - row),
                      .b = packed_describe(DTYPE_F32, matrix->depth, columns, matrix->width),
                      .out = (float *)plan->out[0]->data + row * matrix->columns + column,
                      .out_stride = matrix->columns,
                      .bias = bias ? bias + column : NULL};
        job.b.data = work->scratch;
        const NarrowPanel panel = panel_from(matrix, column);
        multiply(plan->kernels, &job, &panel);
    }
}

const OpDef narrow_matmul_ops[] = {
    {"com.microsoft.MatMulNBits", 3, 6, 1, .needs_f32 = true, .prepare = narrow_prepare,
     .configure = narrow_configure, .run = narrow_run},
    {0},
};
