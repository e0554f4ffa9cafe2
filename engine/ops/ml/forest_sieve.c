/* Small trees in the form that the sieve takes. It compares bytes, so a column of ranks is cut into
 * bands, each with a column of its own, in which the ranks under and over the band saturate. */
#include "engine/ops/ml/forest.h"

enum {
    BAND_RANKS = UINT8_MAX,
    MOST_BANDS = UINT16_MAX,
    MOST_GROWTH = 4, /* from unfolding nodes that have several parents, and from padding */
};

typedef struct {
    Forest *forest;
    size_t *first_slots; /* of each column of ranks */
    uint16_t *slots;     /* for each band that there could be: 1 + its number, or 0 */
    Band *bands;

    /* Of the tree that is being written, SIEVE_TREES apart. */
    SieveSplit *splits;
    uint32_t *votes;
    size_t leaves;
} Builder;

static bool is_leaf(const TreeNode *node)
{
    return node->rank & FOREST_FLAG;
}

/* Stops soon after `most`. */
static size_t count_leaves(const TreeNode *nodes, uint32_t at, size_t most)
{
    if (is_leaf(&nodes[at]))
        return 1;
    const size_t left = count_leaves(nodes, nodes[at].next, most);
    return left > most ? left : left + count_leaves(nodes, nodes[at].next + 1, most - left);
}

static uint16_t band_of(Builder *builder, const TreeNode *node)
{
    uint16_t *slot = &builder->slots[builder->first_slots[node->column] + node->rank / BAND_RANKS];
    if (*slot == 0) {
        builder->bands[builder->forest->band_count++] =
            (Band){node->column, node->rank - node->rank % BAND_RANKS};
        *slot = (uint16_t)builder->forest->band_count;
    }
    return *slot - 1;
}

static void write_tree(Builder *builder, uint32_t at)
{
    const TreeNode *node = &builder->forest->nodes[at];
    if (is_leaf(node)) {
        builder->votes[builder->leaves++ * SIEVE_TREES] = node->rank - FOREST_FLAG;
        return;
    }
    const size_t first = builder->leaves;
    write_tree(builder, node->next);
    builder->splits[(builder->leaves - 1) * SIEVE_TREES] =
        (SieveSplit){band_of(builder, node), (int8_t)(node->rank % BAND_RANKS + INT8_MIN),
                     (int8_t)(first + INT8_MIN)};
    write_tree(builder, node->next + 1);
}

/* Those of its largest tree, or 0 if it is not for the sieve. */
static size_t count_splits(const Forest *forest, const Grove *grove)
{
    size_t leaves = 1;
    for (size_t tree = 0; tree < GROVE_TREES && grove->depth < SIEVE_LEAVES; tree++)
        leaves = size_max(leaves, count_leaves(forest->nodes, grove->roots[tree], SIEVE_LEAVES));
    return leaves > SIEVE_LEAVES ? 0 : leaves - 1;
}

static bool write_grove(Builder *builder, Grove *grove, Arena *arena, Error *err)
{
    const size_t count = (size_t)grove->split_count * SIEVE_TREES;
    SieveSplit *splits = arena_alloc(arena, count, sizeof *splits, err);
    uint32_t *votes = arena_alloc(arena, count + SIEVE_TREES, sizeof *votes, err);
    if (!splits || !votes)
        return false;
    for (size_t i = 0; i < count; i++)
        splits[i].threshold = INT8_MAX; /* which moves no row */
    for (size_t tree = 0; tree < GROVE_TREES; tree++) {
        builder->splits = splits + tree;
        builder->votes = votes + tree;
        builder->leaves = 0;
        write_tree(builder, grove->roots[tree]);
    }
    grove->splits = splits;
    grove->leaf_votes = votes;
    return true;
}

bool forest_add_sieves(Forest *forest, size_t node_count, Arena *arena, Arena *spare, Error *err)
{
    Builder builder = {.forest = forest};
    builder.first_slots = arena_alloc(spare, rank_columns(forest), sizeof(size_t), err);
    if (!builder.first_slots)
        return false;
    size_t slots = 0;
    for (size_t column = 0; column < rank_columns(forest); column++) {
        builder.first_slots[column] = slots;
        slots += divide_up(forest->ranked[column / 2].count, BAND_RANKS);
    }
    if (slots > MOST_BANDS)
        return true;
    builder.slots = arena_alloc(spare, slots, sizeof *builder.slots, err);
    forest->bands = builder.bands = arena_alloc(arena, slots, sizeof *builder.bands, err);
    bool ok = builder.slots && builder.bands;
    size_t room = MOST_GROWTH * node_count;
    for (size_t i = 0; ok && i < forest->grove_count; i++) {
        const size_t count = count_splits(forest, &forest->groves[i]);
        if (count == 0 || count * SIEVE_TREES > room)
            continue;
        room -= count * SIEVE_TREES;
        forest->groves[i].split_count = (uint32_t)count;
        ok = write_grove(&builder, &forest->groves[i], arena, err);
    }
    return ok;
}

void forest_fill_bands(const Forest *forest, const uint32_t *ranks, size_t rows, int8_t *out)
{
    const size_t stride = rank_columns(forest);
    for (size_t i = 0; i < forest->band_count; i++, out += SIEVE_ROWS) {
        const Band band = forest->bands[i];
        for (size_t row = 0; row < rows; row++) {
            const size_t rank = size_max(ranks[row * stride + band.column], band.first_rank);
            out[row] = (int8_t)(size_min(rank - band.first_rank, BAND_RANKS) + INT8_MIN);
        }
    }
}
