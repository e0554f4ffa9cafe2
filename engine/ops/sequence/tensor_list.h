/* A sequence of tensors as one value: a vector of DTYPE_SEQUENCE, whose bytes hold the tensors and
 * room for more. One buffer is all that the executor has to keep, share or release. An optional
 * value is the value itself, or else a list that is marked as absent. */
#pragma once

#include "engine/ops/op.h"

/* Describes a list with room for `count` tensors of `bytes` in all. */
bool list_describe(Tensor *list, size_t count, size_t bytes, Error *err);

/* Describes a list with room for those of `from` and `item`: of the same size if that has the room,
 * and else with as much again to spare, so that appending takes linear time. */
bool list_describe_grown(Tensor *list, const Tensor *from, const Tensor *item, Error *err);

/* Each fills a described list. The last does nothing if the two have the same data. */
void list_clear(const Tensor *list);
void list_make_absent(const Tensor *list);
void list_copy(const Tensor *list, const Tensor *from);

/* Accepts any tensor. */
bool value_is_absent(const Tensor *value);

/* Fails unless the value, which the message calls `role`, is a list that is present. */
bool list_require(const Tensor *value, const char *role, Error *err);

/* Fails for a list. */
bool list_refuse(const Tensor *value, const char *role, Error *err);

size_t list_count(const Tensor *list);

/* A view. */
Tensor list_at(const Tensor *list, size_t index);

/* Adds a tensor like `item`, with a copy of its data unless that is NULL. Gives the new data. */
void *list_insert(const Tensor *list, size_t index, const Tensor *item);

void list_remove(const Tensor *list, size_t index);
