/* A Hugging Face checkpoint that generates tokens. */
#pragma once

#include "engine/models/model.h"
#include "engine/models/transformer.h"
#include "engine/search/options.h"
#include "engine/text/tokenizer.h"

struct Generator {
    Transformer transformer;
    Tokenizer *tokenizer; /* NULL when the checkpoint serves ids alone */
    cJSON *generation_config;
    size_t max_input_tokens;
};

/* The weights go in an arena of the generator's own, not the packer's. */
Generator *generator_load(const char *folder, const Packer *packer, Error *err);

/* Accepts NULL. */
void generator_free(Generator *generator);

/* The checkpoint's own options. Free them even if this fails. */
bool generator_options(const Generator *generator, GenerationOptions *out, Error *err);

static inline bool generator_has_encoder(const Generator *generator)
{
    return generator->transformer.family->encoder != NULL;
}

static inline size_t generator_vocabulary(const Generator *generator)
{
    return generator->transformer.architecture.decoder.vocabulary;
}
