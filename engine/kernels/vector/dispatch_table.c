#include "engine/kernels/vector/vec.h"

#define QUOTE_(name) #name
#define QUOTE(name) QUOTE_(name)

const Kernels KERNEL(kernels) = {
    .name = QUOTE(ISA),
    .panel_width = PANEL_WIDTH,
    .tile_rows = TILE_ROWS,
    .byte_type = BYTE_TYPE,
#define KERNEL_ROW(result, name, parameters) .name = KERNEL(name),
#include "engine/kernels/kernels.def"
};
