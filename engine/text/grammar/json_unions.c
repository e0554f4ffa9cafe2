#include "engine/text/grammar/json_unions.h"

#include <stdlib.h>
#include <string.h>

#include "engine/base/memory.h"

enum {
    MOST_STEPS = 1000000,    /* from a union to a member, in all */
    MOST_ALTERNATIVES = 200, /* so that all of them can be followed at once */
};

static bool is_possible_now(const JsonShape *shape)
{
    bool has_any = false, has_required = true;
    for (size_t i = 0; i < shape->member_count; i++) {
        const JsonMember *member = &shape->members[i];
        const bool is_possible = !member->shape || member->shape->is_possible;
        has_any |= is_possible;
        has_required &= is_possible || !member->is_required;
    }
    const bool has_size = shape->least_size <= shape->most_size;
    switch (shape->kind) {
    case SHAPE_UNION:
    case SHAPE_LITERALS:
        return has_any;
    case SHAPE_NUMBER:
        return shape->least <= shape->most;
    case SHAPE_ARRAY:
        return has_size && (shape->least_size == 0 || shape->element->is_possible);
    default:
        return has_size && has_required;
    }
}

/* A shape's parts are made after it, unless they are references, so few rounds are needed. */
static void find_possible(JsonShape *const *shapes, size_t count)
{
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (size_t i = count; i-- > 0;) {
            if (!shapes[i]->is_possible && is_possible_now(shapes[i]))
                has_changed = shapes[i]->is_possible = true;
        }
    }
}

static int compare_literals(const void *left, const void *right)
{
    return span_compare(((const JsonMember *)left)->text, ((const JsonMember *)right)->text);
}

static void sort_literals(JsonShape *shape)
{
    qsort(shape->members, shape->member_count, sizeof *shape->members, compare_literals);
}

static bool is_constant(const JsonShape *shape)
{
    return shape->kind == SHAPE_LITERALS && shape->member_count == 1;
}

/* Makes one list of a union's constants, which is how labelled enums are written. */
static bool join_constants(JsonMember *options, size_t *count, Arena *arena, Error *err)
{
    size_t constants = 0;
    for (size_t i = 0; i < *count; i++)
        constants += is_constant(options[i].shape);
    if (constants < 2)
        return true;
    JsonShape *list = arena_alloc(arena, 1, sizeof *list, err);
    JsonMember *members = list ? arena_alloc(arena, constants, sizeof *members, err) : NULL;
    if (!members)
        return false;
    *list = (JsonShape){.kind = SHAPE_LITERALS, .members = members, .is_possible = true};
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++) {
        if (is_constant(options[i].shape))
            members[list->member_count++] = options[i].shape->members[0];
        else
            options[kept++] = options[i];
    }
    sort_literals(list);
    options[kept].shape = list;
    *count = kept + 1;
    return true;
}

/* `found` has room for every shape. `visit` is a number that no other walk has had. */
static bool flatten(JsonShape *shape, size_t visit, JsonMember *found, size_t *steps, Arena *arena,
                    Error *err)
{
    size_t count = 0;
    found[count++].shape = shape;
    shape->visit = visit;
    for (size_t i = 0; i < count; i++) {
        const JsonShape *from = found[i].shape;
        for (size_t j = 0; from->kind == SHAPE_UNION && j < from->member_count; j++, ++*steps) {
            JsonShape *to = from->members[j].shape;
            if (to->is_possible && to->visit != visit) {
                to->visit = visit;
                found[count++].shape = to;
            }
        }
    }
    if (*steps > MOST_STEPS)
        return error_set(err, ERR_INVALID, "its 'anyOf' and '$ref' make too many alternatives");
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (found[i].shape->kind != SHAPE_UNION)
            found[kept++] = found[i];
    }
    if (!join_constants(found, &kept, arena, err))
        return false;
    if (kept > MOST_ALTERNATIVES)
        return error_set(err, ERR_INVALID,
                         "an 'anyOf' has %zu alternatives, and the limit is %d apart from 'const's",
                         kept, MOST_ALTERNATIVES);
    shape->members = arena_copy(arena, found, kept * sizeof *found, err);
    shape->member_count = kept;
    return shape->members;
}

bool json_unions_flatten(JsonShape *const *shapes, size_t count, Arena *arena, Error *err)
{
    find_possible(shapes, count);
    JsonMember *found = mem_alloc(count, sizeof *found, err);
    size_t steps = 0;
    bool ok = found;
    for (size_t i = count; ok && i-- > 0;) {
        if (shapes[i]->kind == SHAPE_LITERALS)
            sort_literals(shapes[i]);
        else if (shapes[i]->kind == SHAPE_UNION)
            ok = flatten(shapes[i], i + 1, found, &steps, arena, err);
    }
    free(found);
    return ok;
}
