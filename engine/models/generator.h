/* What generates tokens from text or ids: a Hugging Face checkpoint, or a pipeline. */
#pragma once

#include "engine/models/model.h"
#include "engine/models/pipeline/pipeline.h"
#include "engine/models/transformer.h"
#include "engine/search/options.h"
#include "engine/text/tokenizer.h"

struct Generator {
    const char *family;
    const char *example_input;
    bool has_encoder; /* otherwise the output continues the input */
    size_t input_vocabulary;
    size_t vocabulary;
    size_t max_input_tokens;
    size_t max_positions;        /* of the decoder */
    Tokenizer *tokenizer;        /* NULL when a checkpoint serves ids alone */
    Tokenizer *output_tokenizer; /* may be the same */

    const PipelineStep *unrolled; /* a pipeline's; a checkpoint has the rest */
    Transformer transformer;
    cJSON *generation_config;
};

/* The weights go in an arena of the generator's own, not the packer's. */
Generator *generator_load(const char *folder, const Packer *packer, Error *err);

/* Refuses all that generator_load would before it looks at the weights. */
bool generator_check(const char *folder, Error *err);

/* Leaves *out NULL when the pipeline names no tokenizer. Free it even if this fails. */
bool generator_of_pipeline(const Pipeline *pipeline, const char *folder, Generator **out,
                           Error *err);

/* Accepts NULL. */
void generator_free(Generator *generator);

/* The model's own options. Free them even if this fails. */
bool generator_options(const Generator *generator, GenerationOptions *out, Error *err);
