#include "engine/kernels/vector/vec.h"

INLINE void move_square(const Transposition *job, ptrdiff_t row, ptrdiff_t column, size_t rows,
                        size_t columns)
{
    const ptrdiff_t stride = job->target_stride;
    float *target = (float *)job->target + row * stride + column;
    Vec square[VEC_LANES];
    vec_load_square(square, (const float *)job->source + column * job->source_stride + row,
                    job->source_stride, columns, rows);
    UNROLLED_FOR (ptrdiff_t i = 0; i < VEC_LANES; i++) {
        if ((size_t)i < rows)
            vec_store_n(target + i * stride, square[i], columns);
    }
}

/* Compilers turn loops over so few strands into shuffles. */
#define DEFINE_INTERLEAVE(name, Element)                                                           \
    INLINE void name(Transposition job, ptrdiff_t ways, bool parts)                                \
    {                                                                                              \
        Element *target = job.target;                                                              \
        const Element *source = job.source;                                                        \
        const ptrdiff_t length = (ptrdiff_t)(parts ? job.columns : job.rows);                      \
        SIMD_FOR (ptrdiff_t i = 0; i < length; i++) {                                              \
            UNROLLED_FOR (ptrdiff_t way = 0; way < ways; way++) {                                  \
                if (parts)                                                                         \
                    target[way * job.target_stride + i] = source[i * ways + way];                  \
                else                                                                               \
                    target[i * ways + way] = source[way * job.source_stride + i];                  \
            }                                                                                      \
        }                                                                                          \
    }

typedef uint32_t __attribute__((may_alias)) Word;

DEFINE_INTERLEAVE(interleave_bytes, uint8_t)
DEFINE_INTERLEAVE(interleave_words, Word)

INLINE bool interleave_ways(const Transposition *job, size_t size, ptrdiff_t ways)
{
    if (job->rows == (size_t)ways && job->source_stride == ways)
        size == 1 ? interleave_bytes(*job, ways, true) : interleave_words(*job, ways, true);
    else if (job->columns == (size_t)ways && job->target_stride == ways)
        size == 1 ? interleave_bytes(*job, ways, false) : interleave_words(*job, ways, false);
    else
        return false;
    return true;
}

bool KERNEL(interleave)(const Transposition *job, size_t size)
{
    return (size == 1 || size == sizeof(Word)) &&
           (interleave_ways(job, size, 2) || interleave_ways(job, size, 3) ||
            interleave_ways(job, size, 4));
}

void KERNEL(transpose)(const Transposition *job)
{
    for (size_t row = 0; row < job->rows; row += VEC_LANES) {
        const size_t rows = job->rows - row;
        for (size_t column = 0; column < job->columns; column += VEC_LANES) {
            const size_t columns = job->columns - column;
            if (rows >= VEC_LANES && columns >= VEC_LANES)
                move_square(job, row, column, VEC_LANES, VEC_LANES);
            else
                move_square(job, row, column, rows, columns);
        }
    }
}
