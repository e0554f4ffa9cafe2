#include "engine/kernels/vector/bytes/vec_bytes.h"

#define QUOTE_(name) #name
#define QUOTE(name) QUOTE_(name)

const Kernels BYTE_KERNEL(kernels) = {
    .name = QUOTE(BYTE_ISA),
    .panel_width = PANEL_WIDTH,
    .tile_rows = TILE_ROWS,
    .byte_type = BYTE_TYPE,
    .likes_bytes = LIKES_BYTES,
    .likes_bundles = LIKES_BUNDLES,
    .least_screened = LEAST_SCREENED,
    .least_screened_bytes = LEAST_SCREENED_BYTES,
#define KERNEL_ROW(result, name, parameters) .name = KERNEL(name),
#define BYTE_KERNEL_ROW(result, name, parameters) .name = BYTE_KERNEL(name),
#include "engine/kernels/kernels.def"
};
