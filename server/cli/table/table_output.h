/* A model's outputs as the columns of a CSV file. */
#pragma once

#include "engine/models/model.h"

/* Whether the outputs have a part for each of so many rows. */
bool outputs_have_rows(const Model *model, const Tensor *outputs, size_t rows);

/* These append a comma after each cell. The first gives the number of cells. */
size_t outputs_put_headings(const Model *model, const Tensor *outputs, size_t rows, Buffer *out);

/* Gives the number of cells too, and tells whether any is NaN. */
size_t outputs_put_row(const Model *model, const Tensor *outputs, size_t rows, size_t row,
                       bool *has_nan, Buffer *out);
