#include "engine/models/generator.h"

#include "engine/base/file.h"
#include "engine/base/memory.h"

/* Relative positions have no end of their own. */
enum {
    RELATIVE_POSITIONS = 4096,
    MOST_RELATIVE_POSITIONS = 65536,
};

static void set_limits(Generator *generator)
{
    Transformer *model = &generator->transformer;
    const size_t declared = model->architecture.max_positions;
    model->max_positions = generator->max_input_tokens = declared;
    if (model->family->positions != POSITIONS_RELATIVE_BIAS)
        return;

    size_t trained = generator->tokenizer ? tokenizer_max_length(generator->tokenizer) : 0;
    if (trained == 0 || trained > MOST_RELATIVE_POSITIONS)
        trained = declared ? size_min(declared, MOST_RELATIVE_POSITIONS) : RELATIVE_POSITIONS;
    generator->max_input_tokens = trained;
    model->max_positions = size_max(trained, RELATIVE_POSITIONS);
}

bool generator_options(const Generator *generator, GenerationOptions *out, Error *err)
{
    *out = options_default();
    return options_read_checkpoint(out, generator->generation_config,
                                   generator_vocabulary(generator), err);
}

/* Where generation_config.json exists, config.json's generation settings do not count at all. */
static bool read_generation_config(Generator *generator, const char *folder, Error *err)
{
    const Path own_file = path_join(folder, "generation_config.json");
    const char *name = "config.json";
    if (path_is_file(own_file.text)) {
        name = path_basename(own_file.text);
        cJSON_Delete(generator->generation_config);
        generator->generation_config = json_read_file(own_file.text, err);
        if (!generator->generation_config)
            return false;
    }
    GenerationOptions options;
    const bool ok = generator_options(generator, &options, err);
    options_free(&options);
    return ok || error_prefix(err, "%s", name);
}

static bool load(Generator *generator, const char *folder, const Packer *packer, Error *err)
{
    Transformer *model = &generator->transformer;
    generator->generation_config = json_read_file(path_join(folder, "config.json").text, err);
    if (!generator->generation_config)
        return false;
    model->family = family_read(generator->generation_config, &model->architecture, err);
    if (!model->family)
        return error_prefix(err, "config.json");
    if (!read_generation_config(generator, folder, err) ||
        !tokenizer_open(folder, model->family->model_type, &generator->tokenizer, err))
        return false;
    set_limits(generator);
    return transformer_load_weights(model, folder, packer, err) &&
           transformer_build_graphs(model, err);
}

Generator *generator_load(const char *folder, const Packer *packer, Error *err)
{
    Generator *generator = mem_alloc(1, sizeof *generator, err);
    if (generator && load(generator, folder, packer, err))
        return generator;
    generator_free(generator);
    return NULL;
}

void generator_free(Generator *generator)
{
    if (!generator)
        return;
    graph_free(generator->transformer.reader);
    graph_free(generator->transformer.stepper);
    arena_free(&generator->transformer.weights);
    tokenizer_close(generator->tokenizer);
    cJSON_Delete(generator->generation_config);
    free(generator);
}
