#include "engine/text/grammar/json_prefix.h"

#include <string.h>

#include "engine/text/grammar/json_scalars.h"

enum {
    NODES_IN_A_STEP = 4 /* so many nodes, or properties, are looked at in the time of one */
};

/* Where the document, an array or an object is. */
typedef enum {
    UNOPENED,
    OPENED,
    AFTER_COMMA,
    IN_KEY,    /* of a record */
    AFTER_KEY, /* of a map */
    AFTER_COLON,
    AFTER_VALUE,
} Phase;

/* One way of reading the text, as it takes one more byte. */
typedef struct {
    JsonFrame *stack; /* with room for MOST_JSON_FRAMES */
    unsigned char byte;
    JsonPrefix *out;
} Reading;

static void step(const Reading *reading, size_t depth, JsonFrame top);

static bool is_node_of(const JsonNode *node, const JsonFrame *stack, size_t depth, size_t below)
{
    return node->depth == depth && node->below == below &&
           memcmp(&node->frame, &stack[depth], sizeof *stack) == 0;
}

/* Keeps the first `count` frames as a way of reading, unless that is there already. */
static void keep(const Reading *reading, size_t count)
{
    JsonPrefix *out = reading->out;
    size_t depth = 0, last = 0;
    for (size_t i = 0; i < out->count && depth < count; i++) {
        if (is_node_of(&out->nodes[i], reading->stack, depth, last)) {
            last = i;
            depth++;
        }
    }
    out->work += (out->count + count) / NODES_IN_A_STEP;
    if (out->count + count - depth > MOST_JSON_FRAMES)
        return;
    for (; depth < count; depth++) {
        out->nodes[out->count] = (JsonNode){
            .frame = reading->stack[depth], .depth = (uint16_t)depth, .below = (uint16_t)last};
        last = out->count++;
    }
    out->nodes[last].is_top = true;
}

static void keep_with(const Reading *reading, size_t depth, JsonFrame top)
{
    reading->stack[depth] = top;
    keep(reading, depth + 1);
}

/* The byte is the first of a value inside `top`, which is in `then` once that has closed. */
static void begin_value(const Reading *reading, size_t depth, JsonFrame top, Phase then,
                        const JsonShape *options)
{
    top.phase = then;
    for (size_t i = 0; i < options->member_count && depth + 1 < MOST_JSON_FRAMES; i++) {
        reading->stack[depth] = top;
        step(reading, depth + 1, (JsonFrame){.shape = options->members[i].shape});
    }
}

static void pass_mark(const Reading *reading, size_t depth, JsonFrame top, Phase then)
{
    top.phase = then;
    top.may_space = then != OPENED;
    keep_with(reading, depth, top);
}

/* The end of the properties that may come next: the first that is required is the last of them. */
static size_t candidates_end(const JsonShape *record, size_t first)
{
    while (first < record->member_count && !record->members[first++].is_required)
        continue;
    return first;
}

static bool may_close(const JsonFrame *top)
{
    const JsonShape *shape = top->shape;
    if (shape->kind != SHAPE_RECORD)
        return top->count >= shape->least_size;
    const size_t end = candidates_end(shape, top->value);
    return end == top->value || !shape->members[end - 1].is_required;
}

static bool may_go_on(const JsonFrame *top)
{
    const JsonShape *shape = top->shape;
    if (shape->kind != SHAPE_RECORD)
        return top->count < shape->most_size && shape->element->is_possible;
    for (size_t i = top->value; i < shape->member_count; i++) {
        if (shape->members[i].shape->is_possible)
            return true;
    }
    return false;
}

/* Makes the frame's property the first, from itself on, whose key goes on with this byte. */
static bool find_key(JsonFrame *top, unsigned char byte)
{
    const JsonMember *members = top->shape->members;
    const Span read = {members[top->value].text.data, top->count};
    const size_t end = candidates_end(top->shape, top->value);
    for (size_t i = top->value; i < end; i++) {
        const Span key = members[i].text;
        if (key.size > read.size && (unsigned char)key.data[read.size] == byte &&
            members[i].shape->is_possible && span_starts_with(key, read)) {
            top->value = i;
            top->count++;
            return true;
        }
    }
    return false;
}

static void step_in_key(const Reading *reading, size_t depth, JsonFrame top)
{
    if (!find_key(&top, reading->byte))
        return;
    top.phase = IN_KEY;
    if (top.count == top.shape->members[top.value].text.size)
        pass_mark(reading, depth, top, AFTER_COLON);
    else
        keep_with(reading, depth, top);
}

static void begin_entry(const Reading *reading, size_t depth, JsonFrame top)
{
    const JsonShape *shape = top.shape;
    if (shape->kind == SHAPE_RECORD) {
        step_in_key(reading, depth, top);
    } else if (shape->kind == SHAPE_MAP) {
        begin_value(reading, depth, top, AFTER_KEY, &json_any_string);
    } else {
        top.count++;
        begin_value(reading, depth, top, AFTER_VALUE, shape->element);
    }
}

static void begin_property(const Reading *reading, size_t depth, JsonFrame top)
{
    const JsonShape *shape = top.shape;
    const JsonShape *options =
        shape->kind == SHAPE_MAP ? shape->element : shape->members[top.value++].shape;
    top.count = 0;
    begin_value(reading, depth, top, AFTER_VALUE, options);
}

static void step_in_container(const Reading *reading, size_t depth, JsonFrame top)
{
    const char byte = (char)reading->byte;
    const char *brackets = top.shape->kind == SHAPE_ARRAY ? "[]" : "{}";
    const bool may_space = top.may_space;
    top.may_space = false;
    reading->out->work += top.shape->member_count / NODES_IN_A_STEP;
    if (may_space && byte == ' ') {
        keep_with(reading, depth, top);
    } else if (top.phase == UNOPENED) {
        if (byte == brackets[0])
            pass_mark(reading, depth, top, OPENED);
    } else if (top.phase == IN_KEY) {
        step_in_key(reading, depth, top);
    } else if (top.phase == AFTER_KEY) {
        if (byte == ':')
            pass_mark(reading, depth, top, AFTER_COLON);
    } else if (top.phase == AFTER_COLON) {
        begin_property(reading, depth, top);
    } else if (byte == brackets[1]) {
        if (top.phase != AFTER_COMMA && may_close(&top))
            keep(reading, depth);
    } else if (top.phase != AFTER_VALUE) {
        if (may_go_on(&top))
            begin_entry(reading, depth, top);
    } else if (byte == ',' && may_go_on(&top)) {
        pass_mark(reading, depth, top, AFTER_COMMA);
    }
}

static void step_in_scalar(const Reading *reading, size_t depth, JsonFrame top)
{
    JsonFrame moved = top;
    const JsonStep result = json_scalar_step(&moved, reading->byte);
    if (result == STEP_TAKEN)
        keep_with(reading, depth, moved);
    else if (result == STEP_CLOSED)
        keep(reading, depth);
    else if (top.count > 0 && json_scalar_is_whole(&top))
        step(reading, depth - 1, reading->stack[depth - 1]);
}

static bool is_container(const JsonShape *shape)
{
    return shape->kind == SHAPE_ARRAY || shape->kind == SHAPE_RECORD || shape->kind == SHAPE_MAP;
}

/* `top` lies on the stack's first `depth` frames. */
static void step(const Reading *reading, size_t depth, JsonFrame top)
{
    reading->out->work++;
    if (top.shape && is_container(top.shape))
        step_in_container(reading, depth, top);
    else if (top.shape)
        step_in_scalar(reading, depth, top);
    else if (top.phase == UNOPENED)
        begin_value(reading, depth, top, AFTER_VALUE, reading->out->root);
}

void json_prefix_start(JsonPrefix *prefix, const JsonShape *root)
{
    prefix->root = root;
    prefix->count = 1;
    prefix->work = 0;
    prefix->nodes[0] = (JsonNode){.is_top = true};
}

void json_prefix_copy(JsonPrefix *to, const JsonPrefix *from)
{
    to->root = from->root;
    to->count = from->count;
    memcpy(to->nodes, from->nodes, from->count * sizeof *to->nodes);
}

static void step_from(const Reading *reading, const JsonNode *nodes, const JsonNode *top)
{
    for (const JsonNode *node = top; node->depth > 0; node = &nodes[node->below])
        reading->stack[node->depth - 1] = nodes[node->below].frame;
    reading->out->work += top->depth / NODES_IN_A_STEP;
    step(reading, top->depth, top->frame);
}

bool json_prefix_read(JsonPrefix *prefix, Span bytes)
{
    JsonFrame stack[MOST_JSON_FRAMES];
    JsonPrefix before;
    for (size_t at = 0; at < bytes.size && prefix->count > 0; at++) {
        const Reading reading = {stack, (unsigned char)bytes.data[at], prefix};
        json_prefix_copy(&before, prefix);
        prefix->count = 0;
        for (const JsonNode *node = before.nodes; node < before.nodes + before.count; node++) {
            if (node->is_top)
                step_from(&reading, before.nodes, node);
        }
    }
    return prefix->count > 0;
}

bool json_prefix_is_whole(const JsonPrefix *prefix)
{
    for (const JsonNode *node = prefix->nodes; node < prefix->nodes + prefix->count; node++) {
        const JsonFrame *top = &node->frame;
        if (node->is_top && (top->shape ? node->depth == 1 && json_scalar_is_whole(top)
                                        : top->phase == AFTER_VALUE))
            return true;
    }
    return false;
}
