/* The residual and activation that are fused into Conv and Dense. The multiplication applies them,
 * unless the residual turns out to need broadcasting: then a phase of their own does. */
#pragma once

#include "engine/ops/fused.h"

typedef struct {
    Shape shape; /* of the product */
    Activation activation;
    bool deferred;
    size_t offset; /* of a deferred product in the shared scratch memory */
} Epilogue;

/* What the multiplication writes to and applies. */
typedef struct {
    float *out;
    const float *residual;
    Activation activation;
} Product;

/* Describes the first output, and sets `phase` for epilogue_run. */
bool epilogue_configure(Epilogue *epilogue, OpPlan *plan, const Shape *product,
                        Activation activation, OpPhase *phase, Error *err);

Product epilogue_product(const Epilogue *epilogue, const OpPlan *plan);
void epilogue_run(const Epilogue *epilogue, const OpPlan *plan, const OpWork *work);

/* Where no multiplication does: adds the residual to `n` results from `at`, and activates them. */
void product_finish(const Kernels *kernels, const Product *product, size_t at, size_t n);
