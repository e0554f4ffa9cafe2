/* TfIdfVectorizer, which counts n-grams. */
#include <string.h>

#include "engine/ops/ml/lookup.h"

enum {
    MOST_COLUMNS = 1 << 28,
    WORD_COST = 64,
};

typedef enum {
    WEIGH_TF,
    WEIGH_IDF,
    WEIGH_TF_IDF,
} Weighing;

/* A word is its last place in the pool. A phrase is numbered as it is first seen, after the pool.
 */
typedef struct {
    int32_t phrase;
    int32_t word;
} Extension;

typedef struct {
    Lookup words;
    StringMap phrases; /* by their Extension */
    int32_t *columns;  /* of each word and phrase; -1 for one that is not counted */
    size_t width;
    size_t longest;
    size_t most_skips;
    Weighing weighing;
    const float *weights; /* NULL, or one for each column */
} Vectorizer;

typedef struct {
    Vectorizer *vectorizer;
    const Tensor *pool;
    Extension *extensions;
    Error *err;
} Builder;

/* Gives the number of the pool's words [first, first + length), or -1 after a failure. */
static int32_t add_phrase(const Builder *builder, size_t first, size_t length)
{
    Vectorizer *vectorizer = builder->vectorizer;
    StringMap *phrases = &vectorizer->phrases;
    int32_t phrase = lookup_find(&vectorizer->words, builder->pool, first);
    for (size_t i = first + 1; i < first + length; i++) {
        Extension *key = &builder->extensions[i];
        *key = (Extension){phrase, lookup_find(&vectorizer->words, builder->pool, i)};
        phrase = string_map_get(phrases, (const char *)key, sizeof *key);
        if (phrase >= 0)
            continue;
        phrase = (int32_t)(list_length(builder->pool) + phrases->count);
        if (!string_map_put(phrases, (const char *)key, sizeof *key, phrase, builder->err))
            return -1;
    }
    return phrase;
}

/* The pool has all single words, then all pairs, and so on. */
static bool add_phrases(const Node *node, const Builder *builder)
{
    Vectorizer *vectorizer = builder->vectorizer;
    size_t lengths, listed, seen = 0;
    const int64_t *starts = node_ints(node, "ngram_counts", &lengths);
    const int64_t *columns = node_ints(node, "ngram_indexes", &listed);
    const int64_t shortest = node_int(node, "min_gram_length", 1);
    const int64_t longest = node_int(node, "max_gram_length", 1);
    const int64_t size = (int64_t)list_length(builder->pool);
    for (size_t i = 0; i < listed; i++) {
        if (columns[i] < 0 || columns[i] >= MOST_COLUMNS)
            return error_set(builder->err, ERR_BAD_MODEL, "ngram_indexes is out of range");
        vectorizer->width = size_max(vectorizer->width, (size_t)columns[i] + 1);
    }
    for (int64_t length = 1; length <= (int64_t)lengths; length++) {
        const int64_t start = starts[length - 1];
        const int64_t end = length < (int64_t)lengths ? starts[length] : size;
        if (start < 0 || end < start || end > size || (end - start) % length != 0 ||
            seen + (size_t)((end - start) / length) > listed)
            return error_set(builder->err, ERR_BAD_MODEL,
                             "ngram_counts does not fit the pool and ngram_indexes");
        for (int64_t at = start; at < end; at += length, seen++) {
            if (length < shortest || length > longest)
                continue;
            const int32_t phrase = add_phrase(builder, (size_t)at, (size_t)length);
            if (phrase < 0)
                return false;
            vectorizer->columns[phrase] = (int32_t)columns[seen];
            vectorizer->longest = (size_t)length;
        }
    }
    return true;
}

static bool prepare(Node *node, const Tensor *const *constants, const Packer *packer, Error *err)
{
    (void)constants;
    static const char *const modes[] = {"TF", "IDF", "TFIDF", NULL};
    const Tensor *pool = NODE_LIST(node, "pool_strings", "pool_int64s");
    const size_t size = list_length(pool);
    const int64_t skips = node_int(node, "max_skip_count", 0);
    if (!pool || (pool->dtype != DTYPE_BYTES && pool->dtype != DTYPE_I64) || size > MOST_COLUMNS ||
        skips < 0)
        return error_set(err, ERR_BAD_MODEL, "it needs a pool, and a max_skip_count of 0 or more");

    int mode;
    Arena *arena = packer->arena;
    Vectorizer *vectorizer = node_add_params(node, packer, sizeof *vectorizer, err);
    const Builder builder = {vectorizer, pool, arena_alloc(arena, size, sizeof(Extension), err),
                             err};
    int32_t *columns = arena_alloc(arena, 2 * size, sizeof *columns, err);
    if (!vectorizer || !builder.extensions || !columns ||
        !node_choice(node, "mode", modes, &mode, err) ||
        !lookup_build(pool, arena, &vectorizer->words, err) ||
        !string_map_reserve_in(&vectorizer->phrases, size, arena, err))
        return false;
    vectorizer->columns = memset(columns, -1, 2 * size * sizeof *columns);
    vectorizer->weighing = (Weighing)mode;
    vectorizer->most_skips = (size_t)skips;
    if (!add_phrases(node, &builder))
        return false;

    size_t weights;
    vectorizer->weights = node_list(node, "weights", DTYPE_F32, &weights);
    if (weights == 0 || mode == WEIGH_TF)
        vectorizer->weights = NULL;
    return !vectorizer->weights || weights >= vectorizer->width ||
           error_set(err, ERR_BAD_MODEL, "it needs %zu weights, but has %zu", vectorizer->width,
                     weights);
}

static bool configure(OpPlan *plan, Error *err)
{
    const Vectorizer *vectorizer = plan->node->params;
    const Tensor *x = plan->in[0];
    if (!lookup_check(&vectorizer->words, x, err) || !op_require_rank(x, "the input", 1, 2, err))
        return false;
    const RowShape given = row_shape(x);
    Shape shape = x->shape;
    shape.dims[shape.rank - 1] = (int64_t)vectorizer->width;
    plan->crossed_axes = axis_bit(shape.rank - 1);
    plan->thread_bytes = given.rows > 0 ? given.features * sizeof(int32_t) : 0;
    plan->phases[0] = (OpPhase){vectorizer->width > 0 ? given.rows : 0,
                                given.features * WORD_COST + vectorizer->width};
    return op_describe(plan->out[0], DTYPE_F32, &shape, err);
}

static void count_phrase(const Vectorizer *vectorizer, int32_t phrase, float *counts)
{
    if (phrase >= 0 && vectorizer->columns[phrase] >= 0)
        counts[vectorizer->columns[phrase]]++;
}

/* Counts the phrases of two words and more that start with words[0] and go on in these steps. */
static void count_extensions(const Vectorizer *vectorizer, const int32_t *words, size_t left,
                             size_t step, float *counts)
{
    int32_t phrase = words[0];
    for (size_t i = 1; i < vectorizer->longest && i * step < left && phrase >= 0; i++) {
        const Extension key = {phrase, words[i * step]};
        phrase = string_map_get(&vectorizer->phrases, (const char *)&key, sizeof key);
        count_phrase(vectorizer, phrase, counts);
    }
}

static void run(const OpPlan *plan, const OpWork *work)
{
    const Vectorizer *vectorizer = plan->node->params;
    const size_t length = row_shape(plan->in[0]).features;
    const size_t most_step = vectorizer->longest > 1 ? vectorizer->most_skips + 1 : 0;
    int32_t *words = work->scratch;
    for (size_t row = work->begin; row < work->end; row++) {
        float *counts = (float *)plan->out[0]->data + row * vectorizer->width;
        memset(counts, 0, vectorizer->width * sizeof *counts);
        for (size_t i = 0; i < length; i++)
            words[i] = lookup_find(&vectorizer->words, plan->in[0], row * length + i);
        for (size_t i = 0; i < length; i++) {
            count_phrase(vectorizer, words[i], counts);
            for (size_t step = 1; step <= most_step && step < length - i; step++)
                count_extensions(vectorizer, words + i, length - i, step, counts);
        }
        for (size_t i = 0; vectorizer->weighing == WEIGH_IDF && i < vectorizer->width; i++)
            counts[i] = counts[i] > 0 ? 1 : 0;
        if (vectorizer->weights)
            plan->kernels->affine(counts, counts, vectorizer->width, vectorizer->weights, NULL);
    }
}

const OpDef tf_idf_ops[] = {
    {"TfIdfVectorizer", 1, 1, 1, .prepare = prepare, .configure = configure, .run = run},
    {0},
};
