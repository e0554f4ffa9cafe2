#include "engine/ops/registry.h"

#include <stdio.h>
#include <string.h>

#define OPS(name) extern const OpDef name##_ops[];
#include "engine/ops/ops.def"
#undef OPS

static const OpDef *const groups[] = {
#define OPS(name) name##_ops,
#include "engine/ops/ops.def"
    NULL,
};

const OpDef *op_at(size_t index)
{
    for (const OpDef *const *group = groups; *group; group++) {
        for (const OpDef *op = *group; op->name; op++) {
            if (index-- == 0)
                return op;
        }
    }
    return NULL;
}

const OpDef *op_find(const char *name)
{
    for (const OpDef *const *group = groups; *group; group++) {
        for (const OpDef *op = *group; op->name; op++) {
            if (strcmp(op->name, name) == 0)
                return op;
        }
    }
    return NULL;
}

const OpDef *op_find_in(const char *domain, const char *name)
{
    char full[128];
    snprintf(full, sizeof full, "%s.%s", domain, name);
    return op_find(full);
}

bool op_is_unary(const OpDef *op)
{
    const OpDef *unary = unary_ops;
    while (unary->name && unary != op)
        unary++;
    return unary->name != NULL;
}
