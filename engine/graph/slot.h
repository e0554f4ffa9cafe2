/* How the executor and its control flow hold values, and pass them to and from a body. */
#pragma once

#include "engine/base/pool.h"
#include "engine/tensor/tensor.h"

/* How a value depends on the rows of a joined run. All zero, it is what each request would get. */
typedef struct {
    size_t run; /* unless 0, position p along `axis` belongs to row p / run % rows */
    int16_t axis;
    bool is_numbered; /* it was computed from the rows' own numbers */
    uint32_t counts;  /* a bit for each element that is a size in proportion to the rows */
} RowLayout;

typedef struct {
    Tensor tensor;
    void *buffer;     /* the pool buffer that this value holds a reference to, if any */
    RowLayout layout; /* kept only in a joined run */
} Slot;

static inline bool slot_is_common(const Slot *slot)
{
    return slot->layout.run == 0 && slot->layout.counts == 0;
}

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
