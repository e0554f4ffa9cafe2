#include "engine/ops/ml/forest_source.h"

#include <math.h>
#include <string.h>

#include "engine/base/memory.h"
#include "engine/ops/ml/rows.h"
#include "engine/tensor/element.h"

enum {
    MOST_NODES = 1 << 27 /* so that indices fit 31 bits, even after sets are unfolded */
};

/* TreeEnsemble names all but the last by number. */
typedef enum {
    MODE_LEQ = 0,
    MODE_LT = 1,
    MODE_GTE = 2,
    MODE_GT = 3,
    MODE_EQ = 4,
    MODE_NEQ = 5,
    MODE_MEMBER = 6,
    MODE_LEAF = 7,
} Mode;

/* A node as the file has it. It becomes the split of the same index. */
typedef struct {
    Mode mode;
    uint32_t feature;
    double value;
    size_t first_member;
    Child yes;
    Child no;
    bool missing_is_yes;
    bool is_merged; /* into the set of its only parent */
    uint32_t parents;
} Test;

/* The older form names a node by its tree and its number there. */
typedef struct {
    int64_t tree;
    int64_t id;
    size_t index;
} NodeName;

typedef struct {
    const Node *node;
    ForestSource *source;
    Test *tests;
    size_t count;
    NodeName *names;       /* sorted */
    const Tensor *members; /* of all sets, each ended by NaN */
    double *set;
    size_t set_size;
    size_t set_capacity;
    Error *err;
} Reader;

static const int64_t *require_ints(const Reader *reader, const char *name, size_t count)
{
    return node_require_list(reader->node, name, DTYPE_I64, count, reader->err);
}

static bool require_reals(const Reader *reader, const Tensor *list, const char *what, size_t count)
{
    return (list_length(list) == count && (!list || dtype_is_float(list->dtype))) ||
           error_set(reader->err, ERR_BAD_MODEL, "it needs %zu %s, but has %zu", count, what,
                     list_length(list));
}

static bool require_index(const Reader *reader, int64_t index, size_t count, const char *what)
{
    return (index >= 0 && (uint64_t)index < count) ||
           error_set(reader->err, ERR_BAD_MODEL, "there is no %s %lld", what, (long long)index);
}

static bool read_mode(const Reader *reader, const Tensor *modes, size_t index, Mode *out)
{
    static const char *const names[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",    "BRANCH_GT",
                                        "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"};
    if (modes->dtype == DTYPE_U8) {
        *out = ((const uint8_t *)modes->data)[index];
        return require_index(reader, *out, MODE_LEAF, "mode");
    }
    const char *name = modes->dtype == DTYPE_BYTES ? ((const Bytes *)modes->data)[index].data : "";
    for (*out = 0; *out <= MODE_LEAF; ++*out) {
        if (strcmp(name, names[*out]) == 0)
            return true;
    }
    return error_set(reader->err, ERR_UNSUPPORTED, "a node's mode cannot be '%.40s'", name);
}

static double member_at(const Reader *reader, size_t index)
{
    return index < list_length(reader->members) ? (double)tensor_element(reader->members, index)
                                                : NAN;
}

/* All but their children. */
static bool read_tests(Reader *reader, const Tensor *modes)
{
    const Node *node = reader->node;
    const Tensor *values =
        NODE_LIST(node, "nodes_values", "nodes_values_as_tensor", "nodes_splits");
    const int64_t *features = require_ints(reader, "nodes_featureids", reader->count);
    size_t missing_count;
    const int64_t *missing = node_ints(node, "nodes_missing_value_tracks_true", &missing_count);
    reader->members = NODE_LIST(node, "membership_values");
    if (!features || !require_reals(reader, values, "thresholds", reader->count) ||
        !require_reals(reader, reader->members, "members", list_length(reader->members)))
        return false;

    size_t member = 0;
    for (size_t i = 0; i < reader->count; i++) {
        Test *test = &reader->tests[i];
        *test = (Test){.feature = (uint32_t)features[i],
                       .value = (double)tensor_element(values, i),
                       .first_member = member,
                       .missing_is_yes = i < missing_count && missing[i]};
        if (!read_mode(reader, modes, i, &test->mode) ||
            (test->mode != MODE_LEAF && !require_index(reader, features[i], INT32_MAX, "feature")))
            return false;
        while (test->mode == MODE_MEMBER && !isnan(member_at(reader, member++)))
            continue;
    }
    return true;
}

static int compare_names(const void *left, const void *right)
{
    const NodeName *a = left, *b = right;
    if (a->tree != b->tree)
        return a->tree < b->tree ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

static bool find_named(const Reader *reader, int64_t tree, int64_t id, Child *out)
{
    const NodeName *name = bsearch(&(NodeName){tree, id, 0}, reader->names, reader->count,
                                   sizeof *name, compare_names);
    if (!name)
        return error_set(reader->err, ERR_BAD_MODEL, "tree %lld has no node %lld", (long long)tree,
                         (long long)id);
    *out = reader->tests[name->index].mode == MODE_LEAF ? ~(Child)name->index : (Child)name->index;
    return true;
}

/* In the older form, a tree's root is the first of its nodes. */
static bool link_by_names(Reader *reader)
{
    ForestSource *source = reader->source;
    const size_t count = reader->count;
    const int64_t *trees = require_ints(reader, "nodes_treeids", count);
    const int64_t *ids = require_ints(reader, "nodes_nodeids", count);
    const int64_t *yes = require_ints(reader, "nodes_truenodeids", count);
    const int64_t *no = require_ints(reader, "nodes_falsenodeids", count);
    reader->names = mem_alloc(count, sizeof *reader->names, reader->err);
    source->roots = mem_alloc(count, sizeof *source->roots, reader->err);
    if (!trees || !ids || !yes || !no || !reader->names || !source->roots)
        return false;
    for (size_t i = 0; i < count; i++)
        reader->names[i] = (NodeName){trees[i], ids[i], i};
    qsort(reader->names, count, sizeof *reader->names, compare_names);

    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        Test *test = &reader->tests[i];
        if (i == 0 || trees[i] != trees[i - 1])
            ok = find_named(reader, trees[i], ids[i], &source->roots[source->tree_count++]);
        if (ok && test->mode != MODE_LEAF)
            ok = find_named(reader, trees[i], yes[i], &test->yes) &&
                 find_named(reader, trees[i], no[i], &test->no);
    }
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++)
        distinct += i == 0 || reader->names[i].tree != reader->names[i - 1].tree;
    source->leaf_count = count;
    return ok && (distinct == source->tree_count ||
                  error_set(reader->err, ERR_BAD_MODEL, "a tree's nodes must be listed together"));
}

static bool find_numbered(const Reader *reader, int64_t index, bool is_leaf, Child *out)
{
    *out = is_leaf ? ~(Child)index : (Child)index;
    return is_leaf ? require_index(reader, index, reader->source->leaf_count, "leaf")
                   : require_index(reader, index, reader->count, "node");
}

static bool link_by_numbers(Reader *reader)
{
    ForestSource *source = reader->source;
    const size_t count = reader->count;
    const int64_t *roots = node_ints(reader->node, "tree_roots", &source->tree_count);
    const int64_t *yes = require_ints(reader, "nodes_truenodeids", count);
    const int64_t *no = require_ints(reader, "nodes_falsenodeids", count);
    const int64_t *yes_leaves = require_ints(reader, "nodes_trueleafs", count);
    const int64_t *no_leaves = require_ints(reader, "nodes_falseleafs", count);
    source->leaf_count = source->vote_count;
    source->roots = mem_alloc(source->tree_count, sizeof *source->roots, reader->err);
    bool ok = yes && no && yes_leaves && no_leaves && source->roots;
    for (size_t i = 0; ok && i < source->tree_count; i++)
        ok = find_numbered(reader, roots[i], false, &source->roots[i]);
    for (size_t i = 0; ok && i < count; i++)
        ok = find_numbered(reader, yes[i], yes_leaves[i], &reader->tests[i].yes) &&
             find_numbered(reader, no[i], no_leaves[i], &reader->tests[i].no);
    return ok;
}

/* In the newer form, which has no names, each vote is a leaf. */
static bool read_votes(Reader *reader, const Tensor *targets, size_t target_count)
{
    const Node *node = reader->node;
    ForestSource *source = reader->source;
    const size_t count = source->vote_count;
    const Tensor *weights = NODE_LIST(node, "class_weights", "class_weights_as_tensor",
                                      "target_weights", "target_weights_as_tensor", "leaf_weights");
    const bool classifies = node_attribute(node, "class_ids") != NULL;
    const size_t named = reader->names ? count : 0;
    const int64_t *trees =
        require_ints(reader, classifies ? "class_treeids" : "target_treeids", named);
    const int64_t *ids =
        require_ints(reader, classifies ? "class_nodeids" : "target_nodeids", named);
    source->votes = mem_alloc(count, sizeof *source->votes, reader->err);
    if (!trees || !ids || !source->votes || !require_reals(reader, weights, "weights", count))
        return false;

    source->vote_count = 0;
    for (size_t i = 0; i < count; i++) {
        Child leaf = ~(Child)i;
        if (!require_index(reader, index_at(targets, i), target_count, "target or class") ||
            (named && !find_named(reader, trees[i], ids[i], &leaf)))
            return false;
        if (leaf < 0) /* old exporters also give weights to nodes that are no leaves */
            source->votes[source->vote_count++] =
                (Vote){(uint32_t)~leaf, (uint32_t)index_at(targets, i),
                       (double)tensor_element(weights, i)};
    }
    return true;
}

/* `low` is for features up to the value or, if it `is_strict`, under it. */
static Split split_at(uint32_t feature, double value, bool is_strict, Child low, Child high,
                      bool missing_is_high)
{
    if (is_strict && value == -INFINITY)
        return (Split){INFINITY, {high, low}, feature, !missing_is_high};
    return (Split){
        is_strict ? nextafter(value, -INFINITY) : value, {low, high}, feature, missing_is_high};
}

static Split split_of_order(const Test *test)
{
    const bool is_strict = test->mode == MODE_LT || test->mode == MODE_GTE;
    if (isnan(test->value))
        return split_at(test->feature, INFINITY, false, test->no, test->yes, test->missing_is_yes);
    if (test->mode == MODE_LEQ || test->mode == MODE_LT)
        return split_at(test->feature, test->value, is_strict, test->yes, test->no,
                        !test->missing_is_yes);
    return split_at(test->feature, test->value, is_strict, test->no, test->yes,
                    test->missing_is_yes);
}

/* A set's members cut the numbers into regions, of which the odd ones are in it. This adds a binary
 * search among regions [first, last], in room that is there. */
static Child search_regions(Reader *reader, const Test *test, size_t first, size_t last)
{
    if (first == last)
        return first % 2 ? test->yes : test->no;
    const size_t cut = (first + last) / 2;
    const Child low = search_regions(reader, test, first, cut);
    const Child high = search_regions(reader, test, cut + 1, last);
    ForestSource *source = reader->source;
    source->splits[source->split_count] =
        split_at(test->feature, reader->set[cut / 2], cut % 2 == 0, low, high,
                 test->missing_is_yes && cut == 0);
    return (Child)source->split_count++;
}

static bool add_member(Reader *reader, double value)
{
    if (!ARRAY_RESERVE(reader->set, reader->set_capacity, reader->set_size + 1, reader->err))
        return false;
    reader->set[reader->set_size] = value;
    reader->set_size += !isnan(value);
    return true;
}

/* Gathers the values that lead to test->yes, and makes the test one for all of them. */
static bool gather_set(Reader *reader, Test *test)
{
    reader->set_size = 0;
    if (test->mode == MODE_NEQ)
        *test = (Test){MODE_NEQ, test->feature, test->value, .yes = test->no, .no = test->yes};
    bool ok = test->mode == MODE_MEMBER || add_member(reader, test->value);
    for (size_t i = test->first_member;
         ok && test->mode == MODE_MEMBER && !isnan(member_at(reader, i)); i++)
        ok = add_member(reader, member_at(reader, i));
    while (ok && test->no >= 0 && reader->tests[test->no].is_merged) {
        const Test *next = &reader->tests[test->no];
        ok = add_member(reader, next->value);
        test->missing_is_yes |= next->missing_is_yes;
        test->no = next->no;
    }
    return ok;
}

static bool split_by_set(Reader *reader, Test test, size_t index)
{
    ForestSource *source = reader->source;
    if (!gather_set(reader, &test) ||
        !ARRAY_RESERVE(source->splits, source->split_capacity,
                       source->split_count + 2 * reader->set_size, reader->err))
        return false;
    if (reader->set_size == 0) {
        test.value = NAN;
        source->splits[index] = split_of_order(&test);
        return true;
    }
    const size_t size = sort_distinct(reader->set, reader->set_size);
    source->splits[index] = source->splits[search_regions(reader, &test, 0, 2 * size)];
    source->split_count--;
    return true;
}

/* The older form has no sets, so exporters write a split by categories as a chain of equalities. */
static void merge_chains(Reader *reader)
{
    Test *tests = reader->tests;
    for (size_t i = 0; i < reader->source->tree_count; i++) {
        if (reader->source->roots[i] >= 0)
            tests[reader->source->roots[i]].parents++;
    }
    for (const Test *test = tests; test < tests + reader->count; test++) {
        if (test->mode != MODE_LEAF && test->yes >= 0)
            tests[test->yes].parents++;
        if (test->mode != MODE_LEAF && test->no >= 0)
            tests[test->no].parents++;
    }
    for (const Test *test = tests; test < tests + reader->count; test++) {
        Test *next = test->mode == MODE_EQ && test->no >= 0 ? &tests[test->no] : NULL;
        if (next && next->parents == 1)
            next->is_merged =
                next->mode == MODE_EQ && next->feature == test->feature && next->yes == test->yes;
    }
}

static bool make_splits(Reader *reader)
{
    ForestSource *source = reader->source;
    source->split_count = reader->count;
    bool ok = ARRAY_RESERVE(source->splits, source->split_capacity, reader->count, reader->err);
    merge_chains(reader);
    for (size_t i = 0; ok && i < reader->count; i++) {
        const Test *test = &reader->tests[i];
        if (test->mode == MODE_LEAF || test->is_merged)
            source->splits[i] = (Split){.children = {~0, ~0}}; /* which nothing leads to */
        else if (test->mode == MODE_EQ || test->mode == MODE_NEQ || test->mode == MODE_MEMBER)
            ok = split_by_set(reader, *test, i);
        else
            source->splits[i] = split_of_order(test);
    }
    return ok;
}

bool forest_source_read(const Node *node, size_t targets, ForestSource *source, Error *err)
{
    const Tensor *modes = NODE_LIST(node, "nodes_modes");
    const Tensor *voted = NODE_LIST(node, "class_ids", "target_ids", "leaf_targetids");
    if (!modes || !voted || voted->dtype != DTYPE_I64)
        return error_set(err, ERR_BAD_MODEL, "it has no nodes, or no leaves");
    Reader reader = {.node = node, .source = source, .count = list_length(modes), .err = err};
    source->vote_count = list_length(voted);
    if (reader.count + source->vote_count + list_length(NODE_LIST(node, "membership_values")) >
        MOST_NODES)
        return error_set(err, ERR_UNSUPPORTED, "it has over %d nodes and weights", MOST_NODES);

    reader.tests = mem_alloc(reader.count, sizeof *reader.tests, err);
    const bool ok =
        reader.tests && read_tests(&reader, modes) &&
        (node_attribute(node, "tree_roots") ? link_by_numbers(&reader) : link_by_names(&reader)) &&
        read_votes(&reader, voted, targets) && make_splits(&reader);
    free(reader.tests);
    free(reader.names);
    free(reader.set);
    return ok;
}

void forest_source_free(ForestSource *source)
{
    free(source->splits);
    free(source->roots);
    free(source->votes);
}
