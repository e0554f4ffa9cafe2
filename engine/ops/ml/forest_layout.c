#include <math.h>

#include "engine/base/memory.h"
#include "engine/ops/ml/forest.h"
#include "engine/ops/ml/rows.h"

typedef struct {
    const ForestSource *source;
    Forest *forest;
    Arena *arena;
    Arena spare; /* for all that is needed only here */
    Error *err;

    uint32_t *heights;  /* of each split; 0 for one that no root leads to */
    size_t reached;     /* the splits that have a height */
    uint32_t *children; /* of each split: the first of their two nodes, or 0 */
    Child *origins;     /* of each node */
    size_t node_count;
    uint32_t *first_votes; /* of each leaf */
} Layout;

static void *spare(Layout *layout, size_t count, size_t size)
{
    return arena_alloc(&layout->spare, count, size, layout->err);
}

static uint32_t height_of(const Layout *layout, Child child)
{
    return child < 0 ? 0 : layout->heights[child];
}

/* Depth first, with a stack of its own, as a file may hold a path of any length. */
static bool measure_heights(Layout *layout)
{
    const uint32_t on_path = UINT32_MAX;
    const ForestSource *source = layout->source;
    Child *path = spare(layout, source->split_count + 1, sizeof *path);
    layout->heights = spare(layout, source->split_count, sizeof *layout->heights);
    if (!path || !layout->heights)
        return false;
    for (size_t tree = 0; tree < source->tree_count; tree++) {
        path[0] = source->roots[tree];
        size_t length = path[0] >= 0 && layout->heights[path[0]] == 0;
        while (length > 0) {
            const Child at = path[length - 1];
            const Child *children = source->splits[at].children;
            layout->heights[at] = on_path;
            const uint32_t low = height_of(layout, children[0]);
            const uint32_t high = height_of(layout, children[1]);
            if (low == on_path || high == on_path)
                return error_set(layout->err, ERR_BAD_MODEL, "a tree has a cycle");
            if (children[0] >= 0 && low == 0) {
                path[length++] = children[0];
            } else if (children[1] >= 0 && high == 0) {
                path[length++] = children[1];
            } else {
                layout->heights[at] = 1 + (uint32_t)size_max(low, high);
                layout->reached++;
                length--;
            }
        }
    }
    return true;
}

typedef struct {
    uint32_t feature;
    double threshold;
} Cut;

/* Either kind of element begins with its feature. */
static int compare_features(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

static bool rank_features(Layout *layout)
{
    const ForestSource *source = layout->source;
    Forest *forest = layout->forest;
    Cut *cuts = spare(layout, layout->reached, sizeof *cuts);
    double *thresholds = spare(layout, layout->reached, sizeof *thresholds);
    RankedFeature *ranked = spare(layout, layout->reached, sizeof *ranked);
    if (!cuts || !thresholds || !ranked)
        return false;
    for (size_t i = 0, count = 0; i < source->split_count; i++) {
        if (layout->heights[i] > 0)
            cuts[count++] = (Cut){source->splits[i].feature, source->splits[i].threshold};
    }
    qsort(cuts, layout->reached, sizeof *cuts, compare_features);

    for (size_t at = 0; at < layout->reached;) {
        const uint32_t feature = cuts[at].feature;
        size_t count = 0;
        while (at < layout->reached && cuts[at].feature == feature)
            thresholds[count++] = cuts[at++].threshold;
        count = sort_distinct(thresholds, count);
        const double *kept =
            arena_copy(layout->arena, thresholds, count * sizeof *thresholds, layout->err);
        if (!kept)
            return false;
        ranked[forest->ranked_count++] = (RankedFeature){feature, (uint32_t)count, kept};
        forest->least_features = (size_t)feature + 1;
    }
    forest->ranked =
        arena_copy(layout->arena, ranked, forest->ranked_count * sizeof *ranked, layout->err);
    return forest->ranked != NULL;
}

static bool adds(const Forest *forest)
{
    return forest->aggregate == AGGREGATE_SUM || forest->aggregate == AGGREGATE_AVERAGE;
}

/* A forest's leaves mostly give 0 to all classes but one. */
static bool counts(const Forest *forest, const Vote *vote)
{
    return vote->weight != 0 || !adds(forest);
}

/* Vote 0 is the one that changes nothing. */
static bool group_votes(Layout *layout)
{
    const ForestSource *source = layout->source;
    Forest *forest = layout->forest;
    const Vote *const end = source->votes + source->vote_count;
    uint32_t *sizes = spare(layout, source->leaf_count, sizeof *sizes);
    layout->first_votes = spare(layout, source->leaf_count, sizeof *layout->first_votes);
    if (!sizes || !layout->first_votes)
        return false;
    bool fits_floats = true;
    for (const Vote *vote = source->votes; vote < end; vote++) {
        sizes[vote->leaf] += counts(forest, vote);
        fits_floats &= (float)vote->weight == vote->weight;
    }
    size_t total = 1;
    forest->has_one_vote_each = true;
    for (size_t leaf = 0; leaf < source->leaf_count; leaf++) {
        layout->first_votes[leaf] = sizes[leaf] ? (uint32_t)total : 0;
        total += sizes[leaf];
        forest->has_one_vote_each &= sizes[leaf] <= 1;
    }

    uint32_t *targets = arena_alloc(layout->arena, total, sizeof *targets, layout->err);
    float *weights = arena_alloc(layout->arena, total, sizeof *weights, layout->err);
    double *exact = arena_alloc(fits_floats ? &layout->spare : layout->arena, total, sizeof *exact,
                                layout->err);
    if (!targets || !weights || !exact)
        return false;
    exact[0] = weights[0] = adds(forest) ? 0 : NAN;
    for (const Vote *vote = end; vote-- > source->votes;) {
        if (!counts(forest, vote))
            continue;
        const size_t at = layout->first_votes[vote->leaf] + --sizes[vote->leaf];
        targets[at] = vote->target | FOREST_FLAG;
        weights[at] = (float)vote->weight;
        exact[at] = vote->weight;
    }
    for (size_t leaf = 0; leaf < source->leaf_count; leaf++) {
        if (layout->first_votes[leaf] > 0)
            targets[layout->first_votes[leaf] - 1] &= ~FOREST_FLAG;
    }
    targets[total - 1] &= ~FOREST_FLAG;
    forest->vote_targets = targets;
    forest->weights = weights;
    forest->exact_weights = fits_floats ? NULL : exact;
    return true;
}

/* Makes the node at `index`, and lists its children unless another parent has. */
static TreeNode make_node(Layout *layout, uint32_t index)
{
    const Forest *forest = layout->forest;
    const Child origin = layout->origins[index];
    if (origin < 0)
        return (TreeNode){index, 0, FOREST_FLAG | layout->first_votes[~origin]};
    const Split *split = &layout->source->splits[origin];
    if (!layout->children[origin]) {
        layout->children[origin] = (uint32_t)layout->node_count;
        layout->origins[layout->node_count++] = split->children[0];
        layout->origins[layout->node_count++] = split->children[1];
    }
    const RankedFeature *feature = bsearch(&split->feature, forest->ranked, forest->ranked_count,
                                           sizeof *feature, compare_features);
    return (TreeNode){layout->children[origin],
                      (uint32_t)(2 * (feature - forest->ranked) + split->missing_is_above),
                      (uint32_t)thresholds_under(feature, split->threshold)};
}

/* Node 0 is the leaf that does nothing. */
static bool place_nodes(Layout *layout)
{
    const ForestSource *source = layout->source;
    Forest *forest = layout->forest;
    const size_t most = 1 + source->tree_count + 2 * layout->reached;
    forest->grove_count = divide_up(source->tree_count, GROVE_TREES);
    TreeNode *nodes = arena_alloc(layout->arena, most, sizeof *nodes, layout->err);
    Grove *groves = arena_alloc(layout->arena, forest->grove_count, sizeof *groves, layout->err);
    layout->origins = spare(layout, most, sizeof *layout->origins);
    layout->children = spare(layout, source->split_count, sizeof *layout->children);
    if (!nodes || !groves || !layout->origins || !layout->children)
        return false;

    nodes[layout->node_count++].rank = FOREST_FLAG;
    for (size_t tree = 0; tree < source->tree_count; tree++) {
        Grove *grove = &groves[tree / GROVE_TREES];
        const uint32_t root = (uint32_t)layout->node_count++;
        const uint32_t height = height_of(layout, source->roots[tree]);
        grove->roots[tree % GROVE_TREES] = root;
        grove->depth = (uint32_t)size_max(grove->depth, height);
        forest->steps += 1 + height;
        layout->origins[root] = source->roots[tree];
        for (uint32_t index = root; index < layout->node_count; index++)
            nodes[index] = make_node(layout, index);
    }
    forest->nodes = nodes;
    forest->groves = groves;
    return true;
}

bool forest_lay_out(const ForestSource *source, Forest *forest, Arena *arena, Error *err)
{
    Layout layout = {.source = source, .forest = forest, .arena = arena, .err = err};
    forest->tree_count = source->tree_count;
    const bool ok = measure_heights(&layout) && rank_features(&layout) && group_votes(&layout) &&
                    place_nodes(&layout) &&
                    forest_add_sieves(forest, layout.node_count, arena, &layout.spare, err);
    arena_free(&layout.spare);
    return ok;
}
