/* How the executor and its control flow hold values, and pass them to and from a body. */
#pragma once

#include "engine/graph/executor.h"

struct Control;

typedef struct {
    Tensor tensor;
    void *buffer; /* the pool buffer that this value holds a reference to, if any */
} Slot;

/* A copy with a reference of its own. */
static inline Slot slot_share(const Slot *slot)
{
    if (slot->buffer)
        pool_retain(slot->buffer);
    return *slot;
}

/* Gives up the slot's reference, and leaves it to the copy that is returned. */
static inline Slot slot_move(Slot *slot)
{
    const Slot moved = *slot;
    slot->buffer = NULL;
    return moved;
}

/* Makes an execution the body of a control. */
void execution_set_parent(Execution *execution, struct Control *parent);

/* Begins a run, as execution_start does, whose inputs are then put one by one. */
void execution_restart(Execution *execution);

const Slot *execution_slot(const Execution *execution, ValueId id);

/* Takes over the slot's reference. The value must hold none. */
void execution_put(Execution *execution, ValueId id, Slot slot);
