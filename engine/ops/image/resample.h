/* Which input positions each output position of Resize reads, along one axis. */
#pragma once

#include "engine/ops/general/arguments.h"

typedef enum {
    RESAMPLE_NEAREST,
    RESAMPLE_LINEAR,
    RESAMPLE_CUBIC,
} ResampleMode;

typedef enum {
    COORDINATES_HALF_PIXEL,
    COORDINATES_HALF_PIXEL_SYMMETRIC,
    COORDINATES_PYTORCH_HALF_PIXEL,
    COORDINATES_ALIGN_CORNERS,
    COORDINATES_ASYMMETRIC,
    COORDINATES_TF_HALF_PIXEL,
    COORDINATES_CROP,
} CoordinateMap;

typedef enum {
    ROUND_HALF_DOWN,
    ROUND_HALF_UP,
    ROUND_DOWN,
    ROUND_UP,
    ROUND_BY_SCALE, /* before opset 11: up where the axis shrinks, and else down */
} Rounding;

typedef struct {
    ResampleMode mode;
    CoordinateMap map;
    Rounding rounding;
    bool antialias;
    bool excludes_outside;
    float cubic;
} Resampling;

typedef struct {
    size_t input;
    size_t output;
    float scale;
    float crop_begin; /* as fractions of the input */
    float crop_end;
} ResampledAxis;

typedef struct {
    size_t index; /* OUTSIDE in the first of a position that is cropped from beyond the input */
    float weight;
} Source;

#define OUTSIDE SIZE_MAX

bool resampling_read(Resampling *how, const Node *node, Error *err);

/* How many sources each position has, and what they are. The input must not be empty. */
size_t resample_width(const Resampling *how, const ResampledAxis *axis);
void resample_sources(const Resampling *how, const ResampledAxis *axis, size_t position,
                      Source *sources);

/* The linear or cubic filter, at a distance in pixels. */
double resample_weight(const Resampling *how, double distance);
