/* The opcodes are those that Python writes for plain containers, in protocols 2 to 5. */
#include "engine/formats/weights/pickle.h"

#include <string.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"

enum {
    MOST_OPCODES = 4000000, /* a tensor takes about 35 */
    LONGEST_NAME = 200,
};

typedef enum {
    OP_MARK = '(',
    OP_EMPTY_TUPLE = ')',
    OP_STOP = '.',
    OP_BINFLOAT = 'G',
    OP_BININT = 'J',
    OP_BININT1 = 'K',
    OP_BININT2 = 'M',
    OP_NONE = 'N',
    OP_BINPERSID = 'Q',
    OP_REDUCE = 'R',
    OP_BINSTRING = 'T',
    OP_SHORT_BINSTRING = 'U',
    OP_BINUNICODE = 'X',
    OP_EMPTY_LIST = ']',
    OP_APPEND = 'a',
    OP_BUILD = 'b',
    OP_GLOBAL = 'c',
    OP_APPENDS = 'e',
    OP_BINGET = 'h',
    OP_LONG_BINGET = 'j',
    OP_BINPUT = 'q',
    OP_LONG_BINPUT = 'r',
    OP_SETITEM = 's',
    OP_TUPLE = 't',
    OP_SETITEMS = 'u',
    OP_EMPTY_DICT = '}',
    OP_PROTO = 0x80,
    OP_TUPLE1 = 0x85,
    OP_TUPLE2 = 0x86,
    OP_TUPLE3 = 0x87,
    OP_NEWTRUE = 0x88,
    OP_NEWFALSE = 0x89,
    OP_LONG1 = 0x8A,
    OP_SHORT_BINUNICODE = 0x8C,
    OP_STACK_GLOBAL = 0x93,
    OP_MEMOIZE = 0x94,
    OP_FRAME = 0x95,
} Opcode;

/* The size of the little-endian number that follows each opcode. */
static const unsigned char operand_sizes[256] = {
    [OP_BINFLOAT] = 8,    [OP_BININT] = 4,           [OP_BININT1] = 1,     [OP_BININT2] = 2,
    [OP_BINSTRING] = 4,   [OP_SHORT_BINSTRING] = 1,  [OP_BINUNICODE] = 4,  [OP_BINGET] = 1,
    [OP_LONG_BINGET] = 4, [OP_BINPUT] = 1,           [OP_LONG_BINPUT] = 4, [OP_PROTO] = 1,
    [OP_LONG1] = 1,       [OP_SHORT_BINUNICODE] = 1, [OP_FRAME] = 8,
};

typedef struct {
    Pickle **values;
    size_t count;
    size_t capacity;
} Values;

typedef struct {
    Bytes *input;
    bool (*is_allowed)(const char *global);
    Arena *arena;
    Error *err;
    Values stack; /* NULL is a mark */
    Values memo;
} Machine;

static bool damaged(const Machine *machine)
{
    return error_set(machine->err, ERR_BAD_MODEL,
                     "its pickle is damaged or cut short; download it again");
}

static bool take(Machine *machine, size_t size, Bytes *out)
{
    Bytes *input = machine->input;
    if (size > input->size)
        return damaged(machine);
    *out = (Bytes){input->data, size};
    *input = (Bytes){input->data + size, input->size - size};
    return true;
}

static bool take_number(Machine *machine, size_t size, uint64_t *out)
{
    Bytes bytes;
    *out = 0;
    if (!take(machine, size, &bytes))
        return false;
    memcpy(out, bytes.data, size);
    return true;
}

static bool take_line(Machine *machine, Bytes *out)
{
    const Bytes *input = machine->input;
    const char *end = memchr(input->data, '\n', input->size);
    if (!end || !take(machine, (size_t)(end - input->data) + 1, out))
        return damaged(machine);
    out->size--;
    return true;
}

static bool append(Values *list, Pickle *value, Error *err)
{
    if (!mem_reserve(&list->values, &list->capacity, list->count + 1, sizeof(Pickle *), err))
        return false;
    list->values[list->count++] = value;
    return true;
}

static bool push(Machine *machine, Pickle value)
{
    Pickle *copy = arena_copy(machine->arena, &value, sizeof value, machine->err);
    return copy && append(&machine->stack, copy, machine->err);
}

/* The value that has `above` entries over it, or NULL. */
static Pickle *peek(const Machine *machine, size_t above)
{
    const Values *stack = &machine->stack;
    return above < stack->count ? stack->values[stack->count - 1 - above] : NULL;
}

static bool pop(Machine *machine, Pickle **out)
{
    *out = peek(machine, 0);
    if (!*out)
        return damaged(machine);
    machine->stack.count--;
    return true;
}

/* Moves the top `count` values to the end of a container. */
static bool move_items(Machine *machine, size_t count, Pickle *into)
{
    if (into->count + count > into->capacity) {
        into->capacity = size_max(into->count + count, 2 * into->capacity);
        const Pickle **items =
            arena_alloc(machine->arena, into->capacity, sizeof(Pickle *), machine->err);
        if (!items)
            return false;
        for (size_t i = 0; i < into->count; i++)
            items[i] = into->items[i];
        into->items = items;
    }
    for (size_t above = count; above > 0; above--) {
        into->items[into->count] = peek(machine, above - 1);
        if (!into->items[into->count++])
            return damaged(machine);
    }
    machine->stack.count -= count;
    return true;
}

/* Takes the topmost mark out of the stack, and counts the values that were over it. */
static bool remove_mark(Machine *machine, size_t *count)
{
    Values *stack = &machine->stack;
    for (*count = 0; peek(machine, *count);)
        ++*count;
    if (*count == stack->count)
        return damaged(machine);
    Pickle **mark = &stack->values[--stack->count - *count];
    memmove(mark, mark + 1, *count * sizeof(Pickle *));
    return true;
}

static bool push_tuple(Machine *machine, size_t count)
{
    Pickle tuple = {.kind = PICKLE_LIST};
    return move_items(machine, count, &tuple) && push(machine, tuple);
}

static bool extend_list(Machine *machine, size_t count)
{
    Pickle *list = peek(machine, count);
    return list && list->kind == PICKLE_LIST ? move_items(machine, count, list) : damaged(machine);
}

static bool extend_dict(Machine *machine, size_t count)
{
    Pickle *dict = peek(machine, count);
    const bool fits = dict && (dict->kind == PICKLE_DICT || dict->kind == PICKLE_CALL);
    return fits && count % 2 == 0 ? move_items(machine, count, dict) : damaged(machine);
}

static bool push_global(Machine *machine, Bytes module, Bytes name)
{
    const size_t size = module.size + 1 + name.size;
    if (size > LONGEST_NAME)
        return damaged(machine);
    char *text = arena_alloc(machine->arena, size + 1, 1, machine->err);
    if (!text)
        return false;
    memcpy(text, module.data, module.size);
    text[module.size] = '.';
    memcpy(text + module.size + 1, name.data, name.size);
    if (!machine->is_allowed(text))
        return error_set(machine->err, ERR_UNSUPPORTED,
                         "it asks for '%s', and beamd reads only plain tensors; save the model "
                         "with save_pretrained",
                         text);
    return push(machine, (Pickle){PICKLE_GLOBAL, .text = {text, size}});
}

static bool push_stacked_global(Machine *machine)
{
    Pickle *module, *name;
    if (!pop(machine, &name) || !pop(machine, &module))
        return false;
    if (module->kind != PICKLE_STRING || name->kind != PICKLE_STRING)
        return damaged(machine);
    return push_global(machine, module->text, name->text);
}

static bool push_call(Machine *machine)
{
    Pickle *callee, *arguments;
    if (!pop(machine, &arguments) || !pop(machine, &callee))
        return false;
    if (callee->kind != PICKLE_GLOBAL)
        return damaged(machine);
    return push(machine, (Pickle){PICKLE_CALL, .text = callee->text, .argument = arguments});
}

static bool push_integer(Machine *machine, int64_t value)
{
    return push(machine, (Pickle){PICKLE_INTEGER, .integer = value});
}

static bool push_long(Machine *machine, size_t size)
{
    Bytes bytes;
    if (!take(machine, size, &bytes))
        return false;
    if (size > sizeof(int64_t))
        return push(machine, (Pickle){.kind = PICKLE_NUMBER});
    int64_t value = size > 0 && bytes.data[size - 1] & 0x80 ? -1 : 0;
    memcpy(&value, bytes.data, size);
    return push_integer(machine, value);
}

/* Python 2 numbers its entries from 1, and Python 3 from 0. */
static bool remember(Machine *machine, uint64_t index)
{
    Values *memo = &machine->memo;
    if (!peek(machine, 0) || index > memo->count + 1)
        return damaged(machine);
    while (memo->count <= index) {
        if (!append(memo, NULL, machine->err))
            return false;
    }
    memo->values[index] = peek(machine, 0);
    return true;
}

static bool recall(Machine *machine, uint64_t index)
{
    Pickle *value = index < machine->memo.count ? machine->memo.values[index] : NULL;
    return value ? append(&machine->stack, value, machine->err) : damaged(machine);
}

static bool execute(Machine *machine, Opcode opcode, uint64_t operand)
{
    Bytes text, name;
    Pickle *top;
    size_t count;
    switch (opcode) {
    case OP_PROTO:
    case OP_FRAME:
        return true;
    case OP_MARK:
        return append(&machine->stack, NULL, machine->err);
    case OP_NONE:
        return push(machine, (Pickle){.kind = PICKLE_NONE});
    case OP_NEWTRUE:
    case OP_NEWFALSE:
        return push_integer(machine, opcode == OP_NEWTRUE);
    case OP_BININT:
    case OP_BININT1:
    case OP_BININT2:
        return push_integer(machine, (int32_t)operand);
    case OP_LONG1:
        return push_long(machine, operand);
    case OP_BINFLOAT:
        return push(machine, (Pickle){.kind = PICKLE_NUMBER});
    case OP_BINSTRING:
    case OP_SHORT_BINSTRING:
    case OP_BINUNICODE:
    case OP_SHORT_BINUNICODE:
        return take(machine, operand, &text) &&
               push(machine, (Pickle){PICKLE_STRING, .text = text});
    case OP_EMPTY_LIST:
    case OP_EMPTY_TUPLE:
        return push_tuple(machine, 0);
    case OP_TUPLE1:
    case OP_TUPLE2:
    case OP_TUPLE3:
        return push_tuple(machine, (size_t)opcode - OP_TUPLE1 + 1);
    case OP_TUPLE:
        return remove_mark(machine, &count) && push_tuple(machine, count);
    case OP_APPEND:
        return extend_list(machine, 1);
    case OP_APPENDS:
        return remove_mark(machine, &count) && extend_list(machine, count);
    case OP_EMPTY_DICT:
        return push(machine, (Pickle){.kind = PICKLE_DICT});
    case OP_SETITEM:
        return extend_dict(machine, 2);
    case OP_SETITEMS:
        return remove_mark(machine, &count) && extend_dict(machine, count);
    case OP_GLOBAL:
        return take_line(machine, &text) && take_line(machine, &name) &&
               push_global(machine, text, name);
    case OP_STACK_GLOBAL:
        return push_stacked_global(machine);
    case OP_REDUCE:
        return push_call(machine);
    case OP_BUILD: /* attributes, such as a state dict's _metadata, are dropped */
        return pop(machine, &top);
    case OP_BINPERSID:
        return pop(machine, &top) && push(machine, (Pickle){PICKLE_PERSISTENT, .argument = top});
    case OP_BINPUT:
    case OP_LONG_BINPUT:
        return remember(machine, operand);
    case OP_MEMOIZE:
        return remember(machine, machine->memo.count);
    case OP_BINGET:
    case OP_LONG_BINGET:
        return recall(machine, operand);
    default:
        return error_set(machine->err, ERR_UNSUPPORTED,
                         "its pickle has opcode 0x%02X, which plain tensors do not need", opcode);
    }
}

static bool run(Machine *machine, Pickle **out)
{
    for (size_t i = 0; i < MOST_OPCODES; i++) {
        uint64_t opcode, operand;
        if (!take_number(machine, 1, &opcode) ||
            !take_number(machine, operand_sizes[opcode], &operand))
            return false;
        if (opcode == OP_STOP)
            return pop(machine, out);
        if (!execute(machine, (Opcode)opcode, operand))
            return false;
    }
    return error_set(machine->err, ERR_UNSUPPORTED, "its pickle has over %d opcodes", MOST_OPCODES);
}

const Pickle *pickle_read(Bytes *input, bool (*is_allowed)(const char *global), Arena *arena,
                          Error *err)
{
    Machine machine = {input, is_allowed, arena, .err = err};
    Pickle *result = NULL;
    const bool ok = run(&machine, &result);
    free(machine.stack.values);
    free(machine.memo.values);
    return ok ? result : NULL;
}

const Pickle *pickle_item(const Pickle *list, size_t index)
{
    static const Pickle none = {.kind = PICKLE_NONE};
    return list->kind == PICKLE_LIST && index < list->count ? list->items[index] : &none;
}

bool pickle_is(const Pickle *value, PickleKind kind, const char *text)
{
    return value->kind == kind && value->text.size == strlen(text) &&
           memcmp(value->text.data, text, value->text.size) == 0;
}
