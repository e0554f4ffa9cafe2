/* What the files of this folder share. */
#pragma once

#include "engine/jobs/encode/encode.h"
#include "engine/runtime/task.h"

/* A unit of work: an input, or a part of a long text. */
typedef struct {
    EncoderInput input;
    size_t first; /* of the text's tokens */
} Window;

/* An input. Past its result, it is filled in only to find entities. */
typedef struct {
    EncodeResult result;
    Span text;
    const Token *ids; /* bare */
    const TextRange *ranges;
    size_t count;
    size_t first_window, window_count;
} Reading;

typedef struct {
    Job job;
    const TextEncoder *encoder;
    EncodeSettings settings;
    bool finds_entities;
    Reading *readings;
    size_t reading_count;
    Window *windows; /* one for each task */
    size_t window_capacity;
    Tensor mask;   /* of ids that came as a tensor, if they had one */
    Tensor output; /* once it has been asked for */
    Arena arena;
} EncodeJob;

/* Tokenizes the inputs, and adds their windows. */
bool encode_read_inputs(EncodeJob *job, const EncodeRequest *request, Error *err);
