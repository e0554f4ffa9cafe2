/* All four are one loop. If takes a single turn and carries nothing. Loop and Scan carry values
 * from turn to turn, and stack the rest of what their body gives. SequenceMap scans sequences, and
 * stacks into them. */
#include "engine/graph/control.h"

#include <inttypes.h>
#include <string.h>

#include "engine/base/memory.h"
#include "engine/ops/general/arguments.h"
#include "engine/ops/general/control.h"
#include "engine/ops/general/copy.h"
#include "engine/ops/sequence/tensor_list.h"

/* A node's inputs are [leading, carried, scanned, captured], and so are those of the body of a Loop
 * or Scan. Its outputs are [kept, stacked]; a Loop's body gives its condition before those. */
typedef struct {
    ControlKind kind;
    size_t leading;
    size_t carried;
    size_t scanned;
    size_t kept;
} Layout;

struct Control {
    const Node *node;
    Frame *outer;
    Layout layout;
    Frame body;
    Control *inner; /* of the body's next node */
    bool is_in_body;
    bool goes_on;
    int64_t turn;
    int64_t turns;
    Control *outermost;
    size_t all_turns; /* in the outermost: of every loop so far */
    /* One for each of the node's outputs. A stack has the shape of one turn's part, and room for a
     * power of two of them. */
    Slot results[];
};

static const Graph *body_named(const Node *node, const char *name)
{
    const Attribute *attribute = node_attribute(node, name);
    return attribute ? attribute->graph : NULL;
}

/* Counts wrap around for a node that control_check refuses. */
static Layout layout_of(const Node *node)
{
    Layout layout = {.kind = *(const ControlKind *)node->op->variant};
    if (layout.kind == CONTROL_SCAN)
        layout.scanned = (size_t)node_int(node, "num_scan_inputs", 0);
    else if (layout.kind == CONTROL_MAP)
        layout.scanned = node->input_count - node->capture_count;
    else
        layout.leading = layout.kind == CONTROL_IF ? 1 : 2;
    layout.carried = node->input_count - node->capture_count - layout.leading - layout.scanned;
    layout.kept = layout.kind == CONTROL_IF ? node->output_count : layout.carried;
    return layout;
}

static bool check_body(const Node *node, const char *name, size_t inputs, size_t outputs,
                       Error *err)
{
    const Graph *body = body_named(node, name);
    if (!body)
        return error_set(err, ERR_BAD_MODEL, "it has no %s", name);
    return (body->inputs.count == inputs && body->outputs.count == outputs) ||
           error_set(err, ERR_BAD_MODEL, "its %s must have %zu inputs and %zu outputs", name,
                     inputs - node->capture_count, outputs);
}

bool control_check(const Node *node, Error *err)
{
    const Layout layout = layout_of(node);
    bool fits = layout.scanned <= node->input_count && layout.carried <= node->output_count &&
                (layout.leading > 0 || layout.scanned > 0) &&
                (layout.kind != CONTROL_IF || layout.carried == 0);
    for (size_t i = layout.leading; i < node->input_count; i++)
        fits &= node->inputs[i] != NO_VALUE;
    if (!fits)
        return error_set(err, ERR_BAD_MODEL, "it has the wrong number of inputs or outputs");
    if (layout.kind == CONTROL_IF)
        return check_body(node, "then_branch", node->capture_count, node->output_count, err) &&
               check_body(node, "else_branch", node->capture_count, node->output_count, err);
    return check_body(node, "body", node->input_count,
                      node->output_count + (layout.kind == CONTROL_LOOP), err);
}

static const Slot *input(const Control *control, size_t index)
{
    const ValueId id = control->node->inputs[index];
    return id == NO_VALUE ? NULL : &control->outer->slots[id];
}

/* Leaves *out as it is when `slot` is NULL. */
static bool read_scalar(const Control *control, const Slot *slot, const char *role, DType dtype,
                        void *out, Error *err)
{
    if (!slot)
        return true;
    const Tensor *tensor = &slot->tensor;
    if (tensor->dtype != dtype || shape_count(&tensor->shape) != 1)
        return error_set(err, ERR_INVALID, "%s must be one %s, not %s %s", role, dtype_name(dtype),
                         dtype_name(tensor->dtype), shape_text(&tensor->shape).text);
    memcpy(out, tensor->data, dtype_size(dtype));
    return rows_require(&control->outer->guard, slot_is_common(slot), err);
}

/* An entry of one of Scan's lists of axes and directions. */
static int64_t listed(const Node *node, const char *name, size_t index)
{
    size_t count;
    const int64_t *values = node_ints(node, name, &count);
    return index < count ? values[index] : 0;
}

static bool scan_axis(const Control *control, size_t index, Around *around, Error *err)
{
    const Tensor *scanned = &input(control, control->layout.carried + index)->tensor;
    return list_refuse(scanned, "what is scanned", err) &&
           op_around(&scanned->shape, listed(control->node, "scan_input_axes", index), around, err);
}

static bool count_scan_turns(Control *control, Error *err)
{
    for (size_t i = 0; i < control->layout.scanned; i++) {
        Around around;
        if (!scan_axis(control, i, &around, err))
            return false;
        if (i > 0 && (int64_t)around.length != control->turns)
            return error_set(err, ERR_INVALID,
                             "the scanned inputs have lengths %" PRId64 " and %zu", control->turns,
                             around.length);
        control->turns = (int64_t)around.length;
        const RowLayout *rows = &input(control, control->layout.carried + i)->layout;
        if (!rows_require(&control->outer->guard,
                          !rows->counts && (!rows->run || rows->axis != around.axis), err))
            return false;
    }
    return true;
}

static bool count_map_turns(Control *control, Error *err)
{
    const Tensor *first = &input(control, 0)->tensor;
    if (!list_require(first, "the first input", err))
        return false;
    control->turns = (int64_t)list_count(first);
    for (size_t i = 1; i < control->layout.scanned; i++) {
        const Tensor *other = &input(control, i)->tensor;
        if (other->dtype == DTYPE_SEQUENCE && list_count(other) != list_count(first))
            return error_set(err, ERR_INVALID, "the sequences have lengths %zu and %zu",
                             list_count(first), list_count(other));
    }
    return true;
}

static bool count_turn(const Control *control, Error *err)
{
    const size_t most = control->outer->workspace->max_loop_turns;
    return control->layout.kind == CONTROL_IF || ++control->outermost->all_turns <= most ||
           most == 0 ||
           error_set(err, ERR_INVALID,
                     "the loop takes more than the limit of %zu turns (--max-loop-turns)", most);
}

/* The value that `id` is a copy of, or itself. */
static ValueId origin_of(const Graph *graph, ValueId id)
{
    for (size_t i = graph->node_count; i-- > 0;) {
        const Node *node = &graph->nodes[i];
        if (strcmp(node->op->name, "Identity") == 0 && node->outputs[0] == id)
            id = node->inputs[0];
    }
    return id;
}

/* Whether only the count of turns can end the loop: a Scan, or a Loop whose body hands its
 * condition on, or has a constant one. */
static bool takes_every_turn(const Control *control)
{
    const Graph *body = control->body.graph;
    if (control->layout.kind != CONTROL_LOOP)
        return true;
    const ValueId condition = origin_of(body, body->outputs.ids[0]);
    const Tensor *constant = &body->values[condition].tensor;
    return control->goes_on &&
           (condition == body->inputs.ids[1] ||
            (constant->data && tensor_bytes(constant) == 1 && *(const uint8_t *)constant->data));
}

/* Refuses at once a loop that is sure to pass the limit. */
static bool check_turns(const Control *control, Error *err)
{
    const size_t most = control->outer->workspace->max_loop_turns;
    return most == 0 || control->turns <= (int64_t)most || !takes_every_turn(control) ||
           error_set(err, ERR_INVALID,
                     "it is asked for %" PRId64 " turns, and the limit is %zu (--max-loop-turns)",
                     control->turns, most);
}

static bool choose_body(Control *control, Error *err)
{
    const Node *node = control->node;
    control->body.graph = body_named(node, "body");
    if (control->layout.kind == CONTROL_SCAN)
        return count_scan_turns(control, err);
    if (control->layout.kind == CONTROL_MAP)
        return count_map_turns(control, err);
    if (control->layout.kind == CONTROL_LOOP) {
        control->turns = INT64_MAX;
        return read_scalar(control, input(control, 0), "the trip count", DTYPE_I64, &control->turns,
                           err) &&
               read_scalar(control, input(control, 1), "the condition", DTYPE_BOOL,
                           &control->goes_on, err);
    }
    bool holds = false;
    if (!read_scalar(control, input(control, 0), "the condition", DTYPE_BOOL, &holds, err))
        return false;
    control->body.graph = body_named(node, holds ? "then_branch" : "else_branch");
    control->turns = 1;
    return true;
}

static Control *start(const Node *node, Frame *outer, Control *parent, Error *err)
{
    Control *control = mem_alloc(1, sizeof(Control) + node->output_count * sizeof(Slot), err);
    if (!control)
        return NULL;
    *control = (Control){node, outer, layout_of(node), .body.guard = outer->guard, .goes_on = true};
    control->outermost = parent ? parent->outermost : control;
    for (size_t i = 0; i < control->layout.carried; i++)
        control->results[i] = slot_share(input(control, control->layout.leading + i));
    if (choose_body(control, err) && check_turns(control, err) &&
        frame_init(&control->body, control->body.graph, outer->workspace, err))
        return control;
    control_free(control);
    return NULL;
}

void control_free(Control *control)
{
    if (!control)
        return;
    for (size_t i = 0; i < control->node->output_count; i++)
        pool_give(&control->outer->workspace->pool, control->results[i].buffer);
    control_free(control->inner);
    frame_free(&control->body);
    free(control);
}

static bool allocate(const Control *control, DType dtype, const Shape *shape, Slot *out, Error *err)
{
    size_t bytes;
    *out = (Slot){.tensor = {dtype, *shape, NULL}};
    if (tensor_measure(&out->tensor, &bytes, err))
        out->tensor.data = out->buffer = pool_take(&control->outer->workspace->pool, bytes, err);
    return out->buffer != NULL;
}

static bool slice_input(const Control *control, size_t index, Slot *out, Error *err)
{
    const Slot *scanned = input(control, control->layout.carried + index);
    const Tensor *whole = &scanned->tensor;
    Around around;
    Shape shape = {0};
    if (!scan_axis(control, index, &around, err))
        return false;
    shape_append(&shape, &whole->shape, 0, around.axis);
    shape_append(&shape, &whole->shape, around.axis + 1, whole->shape.rank);
    if (!allocate(control, whole->dtype, &shape, out, err))
        return false;
    const bool is_reversed = listed(control->node, "scan_input_directions", index);
    const size_t position = is_reversed ? control->turns - 1 - control->turn : control->turn;
    copy_slice(control->outer->workspace->kernels,
               &(Slice){whole, around, position, 1, out->buffer}, SOURCE, 0,
               shape_count(&whole->shape));
    out->layout = scanned->layout;
    out->layout.axis -= scanned->layout.axis > around.axis;
    return true;
}

/* The value for the body that corresponds to the node's input `index`. */
static bool body_input(Control *control, size_t index, Slot *out, Error *err)
{
    const Layout *layout = &control->layout;
    if (index < layout->leading) {
        if (!allocate(control, index == 0 ? DTYPE_I64 : DTYPE_BOOL, &(Shape){0}, out, err))
            return false;
        memcpy(out->buffer, index == 0 ? (void *)&control->turn : &control->goes_on,
               tensor_bytes(&out->tensor));
    } else if (index < layout->leading + layout->carried) {
        *out = slot_move(&control->results[index - layout->leading]);
    } else if (layout->kind == CONTROL_MAP && index < layout->scanned) {
        *out = slot_share(input(control, index));
        if (out->tensor.dtype == DTYPE_SEQUENCE)
            out->tensor = list_at(&out->tensor, (size_t)control->turn);
    } else if (index < layout->leading + layout->carried + layout->scanned) {
        return slice_input(control, index - layout->carried, out, err);
    } else {
        *out = slot_share(input(control, index));
    }
    return true;
}

static bool begin_turn(Control *control, Error *err)
{
    const ValueList *inputs = &control->body.graph->inputs;
    const size_t skipped = control->node->input_count - inputs->count;
    if (!count_turn(control, err))
        return false;
    control->body.next_node = 0;
    for (size_t i = 0; i < inputs->count; i++) {
        Slot slot;
        if (!body_input(control, skipped + i, &slot, err))
            return false;
        frame_put(&control->body, inputs->ids[i], slot);
    }
    return true;
}

static bool begin_list(const Control *control, Slot *list, Error *err)
{
    Tensor empty;
    if (!list_describe(&empty, 0, 0, err) ||
        !allocate(control, empty.dtype, &empty.shape, list, err))
        return false;
    list_clear(&list->tensor);
    return true;
}

static bool append(const Control *control, Slot *list, const Slot *slot, Error *err)
{
    Slot grown;
    Tensor wanted;
    if (!rows_require(&control->outer->guard, slot_is_common(slot), err) ||
        (control->turn == 0 && !begin_list(control, list, err)) ||
        !list_describe_grown(&wanted, &list->tensor, &slot->tensor, err))
        return false;
    if (tensor_bytes(&wanted) != tensor_bytes(&list->tensor)) {
        if (!allocate(control, wanted.dtype, &wanted.shape, &grown, err))
            return false;
        list_copy(&grown.tensor, &list->tensor);
        pool_give(&control->outer->workspace->pool, list->buffer);
        *list = grown;
    }
    list_insert(&list->tensor, (size_t)control->turn, &slot->tensor);
    return true;
}

static bool push(const Control *control, Slot *stack, const Slot *slot, Error *err)
{
    const Tensor *part = &slot->tensor;
    const size_t count = (size_t)control->turn;
    const size_t bytes = tensor_bytes(part);
    if (count > 0 &&
        (part->dtype != stack->tensor.dtype || !shape_equal(&part->shape, &stack->tensor.shape)))
        return error_set(err, ERR_INVALID, "an output changes from %s %s to %s %s between turns",
                         dtype_name(stack->tensor.dtype), shape_text(&stack->tensor.shape).text,
                         dtype_name(part->dtype), shape_text(&part->shape).text);
    const bool rows_stay = count == 0 || (slot->layout.run == stack->layout.run &&
                                          slot->layout.axis == stack->layout.axis);
    if (!rows_require(&control->outer->guard,
                      rows_stay && !slot->layout.counts && !slot->layout.is_numbered, err))
        return false;
    if ((count & (count - 1)) == 0) {
        Pool *pool = &control->outer->workspace->pool;
        void *grown = pool_take(pool, size_max(2 * count, 1) * bytes, err);
        if (!grown)
            return false;
        if (count > 0)
            memcpy(grown, stack->buffer, count * bytes);
        pool_give(pool, stack->buffer);
        *stack = (Slot){{part->dtype, part->shape, grown}, grown, slot->layout};
    }
    memcpy((char *)stack->buffer + count * bytes, part->data, bytes);
    return true;
}

static bool end_turn(Control *control, Error *err)
{
    const ValueId *ids = control->body.graph->outputs.ids;
    if (control->layout.kind == CONTROL_LOOP &&
        !read_scalar(control, &control->body.slots[*ids++], "the body's condition", DTYPE_BOOL,
                     &control->goes_on, err))
        return false;
    for (size_t i = 0; i < control->node->output_count; i++) {
        const Slot *slot = &control->body.slots[ids[i]];
        if (i < control->layout.kept)
            control->results[i] = slot_share(slot);
        else if (!list_refuse(&slot->tensor, "what a turn adds to an output", err) ||
                 !(control->layout.kind == CONTROL_MAP ? append : push)(
                     control, &control->results[i], slot, err))
            return false;
    }
    frame_clear(&control->body);
    control->turn++;
    return true;
}

/* With no turn to learn from, a part is as the body declares it, and open dimensions are empty. */
static Tensor declared_part(const Control *control, size_t output)
{
    const ValueId id =
        control->body.graph->outputs.ids[output + (control->layout.kind == CONTROL_LOOP)];
    Tensor part = control->body.graph->values[id].tensor;
    part.dtype = part.dtype ? part.dtype : DTYPE_F32;
    part.shape.rank = part.shape.rank == UNKNOWN_RANK ? 0 : part.shape.rank;
    for (int axis = 0; axis < part.shape.rank; axis++)
        part.shape.dims[axis] += part.shape.dims[axis] == UNKNOWN_DIM;
    return part;
}

/* Gives a stack its axis of turns, where and in the direction that a Scan asks. */
static bool finish_stack(Control *control, size_t output, Error *err)
{
    const size_t index = output - control->layout.kept;
    Slot *stack = &control->results[output];
    if (control->layout.kind == CONTROL_MAP)
        return control->turn > 0 || begin_list(control, stack, err);
    const Tensor part = control->turn > 0 ? stack->tensor : declared_part(control, output);
    const int64_t given_axis = listed(control->node, "scan_output_axes", index);
    int axis;
    if (!op_require_room((size_t)part.shape.rank + 1, err) ||
        !op_resolve_axis(given_axis, part.shape.rank + 1, &axis, err))
        return false;
    Shape shape = {0};
    shape_append(&shape, &part.shape, 0, axis);
    shape.dims[shape.rank++] = control->turn;
    shape_append(&shape, &part.shape, axis, part.shape.rank);

    Slot whole;
    Around around;
    if (!op_around(&shape, axis, &around, err) ||
        !allocate(control, part.dtype, &shape, &whole, err))
        return false;
    const size_t bytes = tensor_bytes(&part);
    const bool is_reversed = listed(control->node, "scan_output_directions", index);
    for (size_t turn = 0; turn < around.length && bytes > 0; turn++) {
        const Slice slice = {&whole.tensor, around, is_reversed ? around.length - 1 - turn : turn,
                             1, (char *)stack->buffer + turn * bytes};
        copy_slice(control->outer->workspace->kernels, &slice, TARGET, 0, shape_count(&shape));
    }
    pool_give(&control->outer->workspace->pool, stack->buffer);
    whole.layout = stack->layout;
    whole.layout.axis += stack->layout.run && stack->layout.axis >= axis;
    *stack = whole;
    return true;
}

static bool put_outputs(Control *control, Error *err)
{
    const Node *node = control->node;
    for (size_t i = 0; i < node->output_count; i++) {
        if (node->outputs[i] == NO_VALUE)
            continue;
        if (i >= control->layout.kept && !finish_stack(control, i, err))
            return false;
        frame_put(control->outer, node->outputs[i], slot_move(&control->results[i]));
    }
    return true;
}

/* The last step puts the node's outputs, and frees the control. */
static bool step(Control **active, Error *err)
{
    Control *control = *active;
    Frame *body = &control->body;
    if (!control->is_in_body && (!control->goes_on || control->turn >= control->turns)) {
        const bool ok = put_outputs(control, err);
        control_free(control);
        *active = NULL;
        return ok;
    }
    if ((!control->is_in_body && !begin_turn(control, err)) ||
        (!frame_is_done(body) && !control_step_frame(body, &control->inner, control, err)))
        return false;
    control->is_in_body = !frame_is_done(body);
    return control->is_in_body || end_turn(control, err);
}

bool control_step_frame(Frame *frame, Control **control, Control *parent, Error *err)
{
    const Node *node = &frame->graph->nodes[frame->next_node];
    if (op_is_control(node->op) && !*control)
        *control = start(node, frame, parent, err);
    if (op_is_control(node->op) ? !*control || !step(control, err)
                                : !frame_run_operator(frame, node, err))
        return error_prefix(err, "node '%s' (%s)", node->name, node->op->name);
    if (!*control)
        frame_advance(frame, node);
    return true;
}
