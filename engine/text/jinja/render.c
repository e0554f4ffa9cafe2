/* Runs a parsed template. */
#include "engine/base/sizes.h"
#include "engine/text/jinja/syntax.h"

/* The variables of the template, of a macro's call, or of one turn of a loop. */
typedef struct Scope {
    Items variables;
    struct Scope *outer;
} Scope;

typedef enum {
    FLOW_ON,
    FLOW_BREAK,
    FLOW_CONTINUE,
} Flow;

static Item evaluate(Rendering *r, Scope *scope, const Syntax *node);
static Flow run(Rendering *r, Scope *scope, const Syntax *statement, String *out);

/* Leaves *scope at the one that has the variable. */
static const Item *look_up(Rendering *r, Scope **scope, Item name)
{
    for (; *scope; *scope = (*scope)->outer) {
        const Item *found = dict_find(r, (*scope)->variables, name);
        if (found)
            return found;
    }
    return NULL;
}

/* A function is a value only so that a template can ask whether it is defined. */
static Item variable(Rendering *r, Scope *scope, const Syntax *name)
{
    const Item *found = look_up(r, &scope, name->value);
    if (found)
        return *found;
    return name->builtin ? (Item){ITEM_MACRO, .macro = NULL} : UNDEFINED;
}

static Item capture(Rendering *r, Scope *scope, const Syntax *statements)
{
    String out = EMPTY_STRING;
    run(r, &(Scope){.outer = scope}, statements, &out);
    return item_string(out);
}

static Item refuse_arguments(Rendering *r, const Syntax *call)
{
    const Span name = call->value.string.span;
    return rendering_fail(r, "'%.*s' does not support these arguments",
                          (int)size_min(name.size, 60), name.data);
}

/* `home` is the scope in which the macro was defined. */
static Item call_macro(Rendering *r, Scope *scope, const Syntax *call, const Syntax *macro,
                       Scope *home)
{
    Scope inner = {.outer = home};
    const Syntax *parameter = macro->first;
    for (const Syntax *argument = call->first; argument && !r->failed; argument = argument->next) {
        if (argument->kind == SYNTAX_PAIR) {
            dict_put(r, &inner.variables, argument->first->value,
                     evaluate(r, scope, argument->second));
        } else if (parameter) {
            dict_put(r, &inner.variables, parameter->first->value, evaluate(r, scope, argument));
            parameter = parameter->next;
        } else {
            return refuse_arguments(r, call);
        }
    }
    for (; parameter && !r->failed; parameter = parameter->next) {
        if (!dict_find(r, inner.variables, parameter->first->value))
            dict_put(r, &inner.variables, parameter->first->value,
                     evaluate(r, &inner, parameter->second));
    }
    return capture(r, &inner, macro->second);
}

/* Where an argument goes among a builtin's, or MOST_ARGUMENTS. */
static size_t place_of(const Builtin *builtin, const Syntax *argument, size_t position)
{
    for (size_t place = 1; place < MOST_ARGUMENTS && builtin->parameters[place - 1]; place++) {
        if (argument->kind == SYNTAX_PAIR ? span_equals(argument->first->value.string.span,
                                                        span_of(builtin->parameters[place - 1]))
                                          : place == position)
            return place;
    }
    return position == 0 && argument->kind != SYNTAX_PAIR ? 0 : MOST_ARGUMENTS;
}

static Item call(Rendering *r, Scope *scope, const Syntax *node)
{
    Scope *home = scope;
    const Item *own = node->usage == AS_FUNCTION ? look_up(r, &home, node->value) : NULL;
    if (own && own->kind == ITEM_MACRO && own->macro)
        return call_macro(r, scope, node, own->macro, home);
    const Builtin *builtin = node->builtin;
    if (!builtin)
        return builtin_refuse(r, node->value.string.span, node->usage);

    Item in[MOST_ARGUMENTS] = {0};
    size_t position = 0;
    for (const Syntax *argument = node->first; argument; argument = argument->next) {
        const size_t place = place_of(builtin, argument, position++);
        if (place == MOST_ARGUMENTS)
            return refuse_arguments(r, node);
        in[place] = evaluate(r, scope, argument->kind == SYNTAX_PAIR ? argument->second : argument);
    }
    if (node->usage == AS_METHOD && in[0].kind != builtin->owner)
        return rendering_fail(r, "%s has no method '%s'", item_kind_name(in[0]), builtin->name);
    return r->failed ? UNDEFINED : builtin->call(r, in);
}

static Item container(Rendering *r, Scope *scope, const Syntax *node)
{
    Item made = {node->kind == SYNTAX_DICT ? ITEM_DICT : ITEM_LIST, .list = {0}};
    for (const Syntax *part = node->first; part && !r->failed; part = part->next) {
        if (made.kind == ITEM_LIST) {
            items_push(r, &made.list, evaluate(r, scope, part));
        } else {
            const Item key = evaluate(r, scope, part->first);
            dict_put(r, &made.list, key, evaluate(r, scope, part->second));
        }
    }
    return made;
}

static bool holds(Rendering *r, Scope *scope, const Syntax *condition)
{
    return item_is_true(evaluate(r, scope, condition));
}

static Item evaluate_kind(Rendering *r, Scope *scope, const Syntax *node)
{
    switch (node->kind) {
    case SYNTAX_NAME:
        return variable(r, scope, node);
    case SYNTAX_LIST:
    case SYNTAX_DICT:
        return container(r, scope, node);
    case SYNTAX_CALL:
        return call(r, scope, node);
    case SYNTAX_NOT:
        return item_boolean(!holds(r, scope, node->first));
    case SYNTAX_AND:
    case SYNTAX_OR: {
        const Item left = evaluate(r, scope, node->first);
        const bool decides = item_is_true(left) == (node->kind == SYNTAX_OR);
        return decides ? left : evaluate(r, scope, node->second);
    }
    case SYNTAX_CHOICE:
        return evaluate(r, scope, holds(r, scope, node->first) ? node->second : node->third);
    case SYNTAX_CAPTURE:
        return capture(r, scope, node->first);
    default:
        return node->value;
    }
}

/* A NULL node is undefined. */
static Item evaluate(Rendering *r, Scope *scope, const Syntax *node)
{
    if (!node || !rendering_enter(r))
        return UNDEFINED;
    r->line = node->line;
    const Item result = evaluate_kind(r, scope, node);
    r->depth--;
    return r->failed ? UNDEFINED : result;
}

static void assign(Rendering *r, Scope *scope, const Syntax *target, Item value)
{
    if (target->kind == SYNTAX_FIELD) {
        const Item owner = evaluate(r, scope, target->first);
        if (owner.kind == ITEM_NAMESPACE)
            dict_put(r, owner.fields, target->value, value);
        else
            rendering_fail(r, "only a namespace has fields to set, not %s", item_kind_name(owner));
    } else if (target->kind == SYNTAX_LIST) {
        const Items values = item_elements(r, value);
        const Syntax *name = target->first;
        size_t taken = 0;
        for (; name && taken < values.count; name = name->next)
            assign(r, scope, name, values.items[taken++]);
        if (name || taken < values.count)
            rendering_fail(r, "there are %zu values, for another number of names", values.count);
    } else {
        dict_put(r, &scope->variables, target->value, value);
    }
}

/* Fills the dict that a template knows as `loop`, in the memory that it had. */
static void describe_turn(Rendering *r, Items *loop, Items elements, size_t index)
{
    const size_t left = elements.count - index;
    const struct {
        const char *name;
        Item value;
    } fields[] = {{"index0", item_integer((double)index)},
                  {"last", item_boolean(left == 1)},
                  {"first", item_boolean(index == 0)},
                  {"index", item_integer((double)index + 1)},
                  {"previtem", index > 0 ? elements.items[index - 1] : UNDEFINED},
                  {"nextitem", left > 1 ? elements.items[index + 1] : UNDEFINED},
                  {"length", item_integer((double)elements.count)},
                  {"revindex", item_integer((double)left)},
                  {"revindex0", item_integer((double)left - 1)}};
    loop->count = 0;
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        items_push(r, loop, item_string(string_of(fields[i].name)));
        items_push(r, loop, fields[i].value);
    }
}

static Items elements_of(Rendering *r, Scope *turn, const Syntax *each)
{
    const Items all = item_elements(r, evaluate(r, turn, each->second));
    if (!each->third)
        return all;
    Items kept = {0};
    for (size_t i = 0; i < all.count && !r->failed; i++) {
        assign(r, turn, each->first, all.items[i]);
        if (holds(r, turn, each->third))
            items_push(r, &kept, all.items[i]);
    }
    return kept;
}

static void run_loop(Rendering *r, Scope *scope, const Syntax *node, String *out)
{
    enum {
        TURN_COST = 16
    };
    Scope turn = {.outer = scope};
    const Items elements = elements_of(r, &turn, node->first);
    Item loop = {ITEM_DICT, .list = {0}};
    for (size_t i = 0; i < elements.count && rendering_spend(r, TURN_COST); i++) {
        turn.variables.count = 0;
        assign(r, &turn, node->first->first, elements.items[i]);
        describe_turn(r, &loop.list, elements, i);
        dict_put(r, &turn.variables, item_string(string_of("loop")), loop);
        if (run(r, &turn, node->second, out) == FLOW_BREAK)
            break;
    }
    if (elements.count == 0)
        run(r, &(Scope){.outer = scope}, node->third, out);
}

static Flow run_one(Rendering *r, Scope *scope, const Syntax *node, String *out)
{
    switch (node->kind) {
    case SYNTAX_IF:
        return run(r, scope, holds(r, scope, node->first) ? node->second : node->third, out);
    case SYNTAX_BREAK:
        return FLOW_BREAK;
    case SYNTAX_CONTINUE:
        return FLOW_CONTINUE;
    case SYNTAX_FOR:
        run_loop(r, scope, node, out);
        break;
    case SYNTAX_SET:
        assign(r, scope, node->first, evaluate(r, scope, node->second));
        break;
    case SYNTAX_MACRO:
        dict_put(r, &scope->variables, node->value, (Item){ITEM_MACRO, .macro = node});
        break;
    default:
        string_append(r, out, item_text(r, evaluate(r, scope, node->first)));
    }
    return FLOW_ON;
}

static Flow run(Rendering *r, Scope *scope, const Syntax *statement, String *out)
{
    Flow flow = FLOW_ON;
    for (; statement && flow == FLOW_ON && rendering_enter(r); statement = statement->next) {
        flow = run_one(r, scope, statement, out);
        r->depth--;
    }
    return flow;
}

bool jinja_render(const Jinja *jinja, const cJSON *variables, size_t allowance, Arena *arena,
                  JinjaOutput *out, Error *err)
{
    Rendering r = {.arena = arena, .allowance = allowance, .line = 1, .err = err};
    const Item given = item_from_json(&r, variables);
    Scope outermost = {.variables = given.kind == ITEM_DICT ? given.list : (Items){0}};
    const String text = capture(&r, &outermost, jinja->first).string;
    *out = (JinjaOutput){text.span, text.store ? string_marks(text) : ""};
    return !r.failed;
}
