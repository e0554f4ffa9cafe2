#include "engine/text/grammar/json_schema.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/buffer.h"
#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/base/string_map.h"
#include "engine/text/grammar/json_unions.h"

enum {
    MOST_SHAPES = 50000,
    MOST_REFERENCES = 1000, /* that differ */
    MOST_MEMBERS = 10000,   /* of one shape */
    MOST_NESTING = 200,
    /* Finding a key is a walk through its object, and references can repeat that. */
    MOST_KEYS_PASSED = 30000000,
};

typedef enum {
    TYPE_NULL,
    TYPE_BOOLEAN,
    TYPE_INTEGER,
    TYPE_NUMBER,
    TYPE_STRING,
    TYPE_ARRAY,
    TYPE_OBJECT,
    TYPE_COUNT,
} JsonType;

typedef struct {
    const cJSON *target;
    JsonShape *shape;
} Reference;

typedef struct {
    const cJSON *root;
    Arena *arena;
    JsonShape **shapes;
    size_t shape_count;
    size_t shape_capacity;
    Reference references[MOST_REFERENCES]; /* each is read after the schema that names it */
    size_t reference_count;
    JsonShape *anything;
    size_t nesting;
    size_t keys_passed;
    Error *err;
} Compiler;

static JsonShape a_string = {.kind = SHAPE_STRING, .most_size = SIZE_MAX, .is_possible = true};
static JsonMember string_member = {.shape = &a_string};
const JsonShape json_any_string = {.members = &string_member, .member_count = 1};

static const char *const type_names[TYPE_COUNT] = {"null",   "boolean", "integer", "number",
                                                   "string", "array",   "object"};

/* The keywords that we enforce. Each of the first six excludes those after it, but that a list of
 * values may have a type. */
static const char *const enforced[] = {"$ref",
                                       "anyOf",
                                       "allOf",
                                       "const",
                                       "enum",
                                       "type",
                                       "properties",
                                       "required",
                                       "additionalProperties",
                                       "items",
                                       "minItems",
                                       "maxItems",
                                       "minLength",
                                       "maxLength",
                                       "minimum",
                                       "maximum",
                                       "exclusiveMinimum",
                                       "exclusiveMaximum"};

static const char *const lacking[] = {"oneOf",
                                      "not",
                                      "if",
                                      "pattern",
                                      "format",
                                      "multipleOf",
                                      "uniqueItems",
                                      "contains",
                                      "prefixItems",
                                      "unevaluatedItems",
                                      "patternProperties",
                                      "propertyNames",
                                      "minProperties",
                                      "maxProperties",
                                      "dependencies",
                                      "dependentRequired",
                                      "dependentSchemas",
                                      "unevaluatedProperties",
                                      "$dynamicRef",
                                      "$recursiveRef"};

static bool fill(Compiler *compiler, JsonShape *shape, const cJSON *schema);

static const cJSON *keyword(const cJSON *schema, const char *name)
{
    return cJSON_GetObjectItemCaseSensitive(schema, name);
}

/* Counts a number of walks through an object or a list. */
static bool may_walk(Compiler *compiler, const cJSON *container, size_t times)
{
    compiler->keys_passed += times * (size_t)cJSON_GetArraySize(container);
    return compiler->keys_passed <= MOST_KEYS_PASSED ||
           error_set(compiler->err, ERR_INVALID, "it has too many keys");
}

static JsonShape *new_shape(Compiler *compiler, JsonShapeKind kind)
{
    if (compiler->shape_count == MOST_SHAPES) {
        error_format(compiler->err, ERR_INVALID, "it has more than %d parts", MOST_SHAPES);
        return NULL;
    }
    JsonShape *shape = arena_alloc(compiler->arena, 1, sizeof *shape, compiler->err);
    if (!shape || !ARRAY_RESERVE(compiler->shapes, compiler->shape_capacity,
                                 compiler->shape_count + 1, compiler->err))
        return NULL;
    *shape = (JsonShape){.kind = kind, .most_size = SIZE_MAX, .least = -INFINITY, .most = INFINITY};
    return compiler->shapes[compiler->shape_count++] = shape;
}

static bool reserve_members(Compiler *compiler, JsonShape *shape, size_t count)
{
    if (count > MOST_MEMBERS)
        return error_set(compiler->err, ERR_INVALID, "a list has %zu entries, and the limit is %d",
                         count, MOST_MEMBERS);
    shape->members = arena_alloc(compiler->arena, count, sizeof *shape->members, compiler->err);
    return shape->members;
}

static bool add_option(JsonShape *choice, JsonShape *option)
{
    choice->members[choice->member_count++].shape = option;
    return option;
}

/* Gives a union. A schema that is NULL allows anything. */
static JsonShape *compile(Compiler *compiler, const cJSON *schema)
{
    if (!schema)
        return compiler->anything;
    JsonShape *shape = new_shape(compiler, SHAPE_UNION);
    return shape && fill(compiler, shape, schema) ? shape : NULL;
}

static bool add_text(Compiler *compiler, JsonShape *shape, const cJSON *value, const char *end)
{
    char *json = cJSON_PrintUnformatted(value);
    Buffer text = {.failed = !json};
    if (json)
        buffer_printf(&text, "%s%s", json, end);
    const char *copy = buffer_check(&text, compiler->err)
                           ? arena_copy(compiler->arena, text.data, text.size, compiler->err)
                           : NULL;
    shape->members[shape->member_count++].text = (Span){copy, text.size};
    buffer_free(&text);
    cJSON_free(json);
    return copy;
}

static bool add_type(const cJSON *name, unsigned *types, Error *err)
{
    for (JsonType type = 0; type < TYPE_COUNT; type++) {
        if (json_is_text(name, type_names[type])) {
            *types |= 1U << type;
            return true;
        }
    }
    return error_set(err, ERR_INVALID,
                     "'type' must be null, boolean, integer, number, string, array or object, or a "
                     "list of those");
}

/* A bit for each JsonType. With no `type`, the other keywords show what was meant. */
static bool read_types(const cJSON *schema, unsigned *types, Error *err)
{
    const cJSON *names = keyword(schema, "type"), *name;
    *types = 0;
    if (!names && (keyword(schema, "properties") || keyword(schema, "required")))
        *types = 1U << TYPE_OBJECT;
    else if (!names)
        *types = keyword(schema, "items") ? 1U << TYPE_ARRAY : (1U << TYPE_COUNT) - 1;
    else if (!cJSON_IsArray(names))
        return add_type(names, types, err);
    cJSON_ArrayForEach (name, names) {
        if (!add_type(name, types, err))
            return false;
    }
    return true;
}

static bool has_type(const cJSON *value, unsigned types)
{
    const bool is_whole = cJSON_IsNumber(value) && value->valuedouble == floor(value->valuedouble);
    const bool is_of[TYPE_COUNT] = {
        cJSON_IsNull(value),   cJSON_IsBool(value),   is_whole,
        cJSON_IsNumber(value), cJSON_IsString(value), cJSON_IsArray(value),
        cJSON_IsObject(value)};
    for (JsonType type = 0; type < TYPE_COUNT; type++) {
        if (is_of[type] && types >> type & 1)
            return true;
    }
    return false;
}

/* Of `count` values from `first` on, those that have one of the types. */
static JsonShape *make_literals(Compiler *compiler, const cJSON *first, size_t count,
                                unsigned types)
{
    JsonShape *shape = new_shape(compiler, SHAPE_LITERALS);
    bool ok = shape && reserve_members(compiler, shape, count);
    for (const cJSON *value = first; ok && count-- > 0; value = value->next)
        ok = !has_type(value, types) || add_text(compiler, shape, value, "");
    return ok ? shape : NULL;
}

static JsonShape *make_sized(Compiler *compiler, JsonShapeKind kind, const cJSON *schema,
                             const char *least, const char *most)
{
    JsonShape *shape = new_shape(compiler, kind);
    const size_t largest = (size_t)1 << 53;
    const bool ok =
        shape &&
        json_read_size(json_get(schema, least), 0, largest, &shape->least_size, compiler->err) &&
        json_read_size(json_get(schema, most), 0, largest, &shape->most_size, compiler->err);
    return ok ? shape : NULL;
}

static JsonShape *make_array(Compiler *compiler, const cJSON *schema)
{
    JsonShape *shape = make_sized(compiler, SHAPE_ARRAY, schema, "minItems", "maxItems");
    if (!shape)
        return NULL;
    shape->element = compile(compiler, json_get(schema, "items"));
    return shape->element ? shape : NULL;
}

static JsonShape *make_number(Compiler *compiler, const cJSON *schema, bool is_integer)
{
    JsonShape *shape = new_shape(compiler, SHAPE_NUMBER);
    double above = -INFINITY, below = INFINITY;
    Error *err = compiler->err;
    if (!shape || !json_read_number(json_get(schema, "minimum"), &shape->least, err) ||
        !json_read_number(json_get(schema, "maximum"), &shape->most, err) ||
        !json_read_number(json_get(schema, "exclusiveMinimum"), &above, err) ||
        !json_read_number(json_get(schema, "exclusiveMaximum"), &below, err))
        return NULL;
    if (isfinite(above))
        shape->least = fmax(shape->least, nextafter(above, INFINITY));
    if (isfinite(below))
        shape->most = fmin(shape->most, nextafter(below, -INFINITY));
    shape->is_integer = is_integer;
    if (is_integer) {
        shape->least = ceil(shape->least);
        shape->most = floor(shape->most);
    }
    return shape;
}

/* Adds a property unless it is there, and gives its member. */
static JsonMember *add_property(Compiler *compiler, JsonShape *record, StringMap *places,
                                const char *name, const cJSON *schema)
{
    const int32_t place = string_map_get(places, name, strlen(name));
    if (place >= 0)
        return &record->members[place];
    JsonMember *member = &record->members[record->member_count];
    const cJSON key = {.type = cJSON_String, .valuestring = (char *)name};
    if (!string_map_put(places, name, strlen(name), (int32_t)record->member_count, compiler->err) ||
        !add_text(compiler, record, &key, ":"))
        return NULL;
    member->shape = compile(compiler, schema);
    if (!member->shape)
        error_format_prefix(compiler->err, "%.60s", name);
    return member->shape ? member : NULL;
}

static bool add_properties(Compiler *compiler, JsonShape *record, const cJSON *properties,
                           const cJSON *required, const cJSON *others)
{
    StringMap places = {0};
    const size_t count =
        (size_t)cJSON_GetArraySize(properties) + (size_t)cJSON_GetArraySize(required);
    bool ok = reserve_members(compiler, record, count);
    for (const cJSON *item = properties ? properties->child : NULL; ok && item; item = item->next)
        ok = add_property(compiler, record, &places, item->string, item);
    for (const cJSON *name = required ? required->child : NULL; ok && name; name = name->next) {
        ok = cJSON_IsString(name) ||
             error_set(compiler->err, ERR_INVALID, "'required' must list strings");
        JsonMember *member =
            ok ? add_property(compiler, record, &places, name->valuestring, others) : NULL;
        ok = member;
        if (ok)
            member->is_required = true;
    }
    string_map_free(&places);
    return ok;
}

static JsonShape *make_object(Compiler *compiler, const cJSON *schema)
{
    const cJSON *properties = json_get(schema, "properties");
    const cJSON *required = json_get(schema, "required");
    const cJSON *others = json_get(schema, "additionalProperties");
    if ((properties && !cJSON_IsObject(properties)) || (required && !cJSON_IsArray(required))) {
        error_format(compiler->err, ERR_INVALID,
                     "'properties' must be an object, and 'required' a list");
        return NULL;
    }
    const bool is_record = (properties && properties->child) || (required && required->child);
    JsonShape *shape = new_shape(compiler, is_record ? SHAPE_RECORD : SHAPE_MAP);
    if (shape && is_record)
        return add_properties(compiler, shape, properties, required, others) ? shape : NULL;
    if (shape)
        shape->element = compile(compiler, others);
    return shape && shape->element ? shape : NULL;
}

static JsonShape *make_typed(Compiler *compiler, const cJSON *schema, JsonType type)
{
    static const cJSON words[] = {{.type = cJSON_NULL},
                                  {.type = cJSON_True, .next = (cJSON *)&words[2]},
                                  {.type = cJSON_False}};
    switch (type) {
    case TYPE_NULL:
        return make_literals(compiler, &words[0], 1, 1U << type);
    case TYPE_BOOLEAN:
        return make_literals(compiler, &words[1], 2, 1U << type);
    case TYPE_STRING:
        return make_sized(compiler, SHAPE_STRING, schema, "minLength", "maxLength");
    case TYPE_ARRAY:
        return make_array(compiler, schema);
    case TYPE_OBJECT:
        return make_object(compiler, schema);
    default:
        return make_number(compiler, schema, type == TYPE_INTEGER);
    }
}

/* Follows a JSON pointer in a URI's fragment, as far as it may. */
static const cJSON *follow_pointer(Compiler *compiler, const char *pointer, Buffer *name)
{
    const cJSON *at = compiler->root;
    while (at && *pointer == '/' && may_walk(compiler, at, 1)) {
        buffer_resize(name, 0);
        for (pointer++; *pointer && *pointer != '/'; pointer++) {
            char letter = *pointer;
            if (letter == '%' && strspn(pointer + 1, "0123456789abcdefABCDEF") >= 2) {
                letter = (char)strtol((char[]){pointer[1], pointer[2], 0}, NULL, 16);
                pointer += 2;
            } else if (letter == '~' && pointer[1]) {
                letter = *++pointer == '1' ? '/' : '~';
            }
            buffer_append(name, &letter, 1);
        }
        const char *key = buffer_text(name);
        const bool is_index = cJSON_IsArray(at) && *key && !key[strspn(key, "0123456789")];
        at = is_index ? cJSON_GetArrayItem(at, (int)size_min(strtoul(key, NULL, 10), INT32_MAX))
                      : keyword(at, key);
    }
    return *pointer ? NULL : at;
}

static JsonShape *refer(Compiler *compiler, const cJSON *target)
{
    for (size_t i = 0; i < compiler->reference_count; i++) {
        if (compiler->references[i].target == target)
            return compiler->references[i].shape;
    }
    if (compiler->reference_count == MOST_REFERENCES) {
        error_format(compiler->err, ERR_INVALID, "'$ref' names more than %d schemas",
                     MOST_REFERENCES);
        return NULL;
    }
    JsonShape *shape = new_shape(compiler, SHAPE_UNION);
    compiler->references[compiler->reference_count++] = (Reference){target, shape};
    return shape;
}

static bool fill_reference(Compiler *compiler, JsonShape *shape, const cJSON *reference)
{
    const char *uri = cJSON_IsString(reference) ? reference->valuestring : "";
    Buffer name = {0};
    const cJSON *target = *uri == '#' ? follow_pointer(compiler, uri + 1, &name) : NULL;
    const bool ok = buffer_check(&name, compiler->err) && may_walk(compiler, reference, 0);
    buffer_free(&name);
    if (ok && !target)
        return error_set(compiler->err, ERR_INVALID,
                         "the '$ref' \"%.100s\" names no part of this schema, as \"#/$defs/name\" "
                         "would",
                         uri);
    return ok && reserve_members(compiler, shape, 1) && add_option(shape, refer(compiler, target));
}

static bool fill_any_of(Compiler *compiler, JsonShape *shape, const cJSON *list)
{
    const size_t count = (size_t)cJSON_GetArraySize(list);
    if (!cJSON_IsArray(list))
        return error_set(compiler->err, ERR_INVALID, "'%s' must be a list", list->string);
    if (count != 1 && strcmp(list->string, "allOf") == 0)
        return error_set(compiler->err, ERR_UNSUPPORTED,
                         "the keyword 'allOf' is supported only with one schema");
    bool ok = reserve_members(compiler, shape, count);
    for (const cJSON *option = list->child; ok && option; option = option->next)
        ok = add_option(shape, compile(compiler, option));
    return ok;
}

static bool fill_types(Compiler *compiler, JsonShape *shape, const cJSON *schema)
{
    unsigned types;
    if (!read_types(schema, &types, compiler->err) || !reserve_members(compiler, shape, TYPE_COUNT))
        return false;
    const cJSON *one = keyword(schema, "const");
    const cJSON *list = keyword(schema, "enum");
    if (one)
        return add_option(shape, make_literals(compiler, one, 1, types));
    if (list && !cJSON_IsArray(list))
        return error_set(compiler->err, ERR_INVALID, "'enum' must be a list");
    if (list)
        return add_option(
            shape, make_literals(compiler, list->child, (size_t)cJSON_GetArraySize(list), types));

    if (types & 1U << TYPE_NUMBER)
        types &= ~(1U << TYPE_INTEGER);
    bool ok = true;
    for (JsonType type = 0; ok && type < TYPE_COUNT; type++)
        ok = !(types >> type & 1) || add_option(shape, make_typed(compiler, schema, type));
    return ok;
}

/* Older Pydantic writes both for one value. */
static bool repeats_const(const cJSON *schema, const char *name)
{
    const cJSON *list = keyword(schema, name);
    return strcmp(name, "enum") == 0 && cJSON_IsArray(list) &&
           cJSON_Compare(list->child, keyword(schema, "const"), true);
}

static bool check_keywords(const cJSON *schema, Error *err)
{
    enum {
        FIRST_OF_VALUES = 3,
        PLACE_OF_TYPE = 5
    };
    for (size_t i = 0; i < COUNT_OF(lacking); i++) {
        const cJSON *item = keyword(schema, lacking[i]);
        if (item && !(cJSON_IsFalse(item) && strcmp(lacking[i], "uniqueItems") == 0))
            return error_set(err, ERR_UNSUPPORTED, "the keyword '%s' is not supported", lacking[i]);
    }
    if (cJSON_IsArray(keyword(schema, "items")))
        return error_set(err, ERR_UNSUPPORTED, "the keyword 'items' is not supported as a list");
    size_t first = 0;
    while (first < PLACE_OF_TYPE && !keyword(schema, enforced[first]))
        first++;
    for (size_t i = first + 1; first < PLACE_OF_TYPE && i < COUNT_OF(enforced); i++) {
        const bool is_filter = first >= FIRST_OF_VALUES && i == PLACE_OF_TYPE;
        if (keyword(schema, enforced[i]) && !is_filter && !repeats_const(schema, enforced[i]))
            return error_set(err, ERR_UNSUPPORTED, "the keyword '%s' is not supported beside '%s'",
                             enforced[i], enforced[first]);
    }
    return true;
}

static bool fill_keywords(Compiler *compiler, JsonShape *shape, const cJSON *schema)
{
    const cJSON *reference = keyword(schema, "$ref");
    const cJSON *any_of = keyword(schema, "anyOf");
    const cJSON *list = any_of ? any_of : keyword(schema, "allOf");
    if (reference)
        return fill_reference(compiler, shape, reference);
    return list ? fill_any_of(compiler, shape, list) : fill_types(compiler, shape, schema);
}

static bool fill(Compiler *compiler, JsonShape *shape, const cJSON *schema)
{
    if (cJSON_IsBool(schema))
        return cJSON_IsFalse(schema) ||
               (reserve_members(compiler, shape, 1) && add_option(shape, compiler->anything));
    if (!cJSON_IsObject(schema))
        return error_set(compiler->err, ERR_INVALID, "a schema must be an object, not %s",
                         json_type_name(schema));
    if (compiler->nesting == MOST_NESTING)
        return error_set(compiler->err, ERR_INVALID, "it is nested over %d deep", MOST_NESTING);
    if (schema != compiler->root && keyword(schema, "$id"))
        return error_set(compiler->err, ERR_UNSUPPORTED,
                         "the keyword '$id' is supported only at the top");
    compiler->nesting++;
    const bool ok = may_walk(compiler, schema, COUNT_OF(enforced) + COUNT_OF(lacking)) &&
                    check_keywords(schema, compiler->err) && fill_keywords(compiler, shape, schema);
    compiler->nesting--;
    return ok;
}

const JsonShape *json_schema_compile(const cJSON *schema, Arena *arena, Error *err)
{
    Compiler compiler = {.root = schema, .arena = arena, .err = err};
    compiler.anything = new_shape(&compiler, SHAPE_UNION);
    JsonShape *root = compiler.anything ? refer(&compiler, schema) : NULL;
    bool ok = root && fill_types(&compiler, compiler.anything, NULL);
    for (size_t i = 0; ok && i < compiler.reference_count; i++)
        ok = fill(&compiler, compiler.references[i].shape, compiler.references[i].target);
    ok = ok && json_unions_flatten(compiler.shapes, compiler.shape_count, arena, err) &&
         (root->is_possible || error_set(err, ERR_INVALID, "no value can fit it"));
    free(compiler.shapes);
    return ok ? root : NULL;
}
