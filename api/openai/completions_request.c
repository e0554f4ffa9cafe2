/* OpenAI's names become generation parameters. Any other member is one already. */
#include "api/openai/completions.h"

#include <string.h>
#include <sys/random.h>
#include <time.h>

#include "api/named_model.h"
#include "api/parameters.h"
#include "engine/base/sizes.h"
#include "engine/search/options.h"

static bool check_writes_text(const ServedModel *served, Error *err)
{
    return model_generator(served->model, NULL)->tokenizer ||
           error_set(err, ERR_INVALID,
                     "model '%s' has no tokenizer to write text with; /v2/models/%s/generate gives "
                     "its token ids",
                     served->name, served->name);
}

static bool find_model(Exchange *exchange, const cJSON *root, Error *err)
{
    return find_named_model(exchange, root, err) && generate_check_model(&exchange->served, err) &&
           check_writes_text(&exchange->served, err);
}

static bool set_count(cJSON *parameters, const char *key, size_t count, Error *err)
{
    return parameters_set(parameters, key, cJSON_CreateNumber((double)count), err);
}

/* What a request says of the kind of search. A count that it lacks is 0. */
typedef struct {
    size_t n;
    size_t best_of;
    size_t num_beams;
    bool use_beam_search;
    double temperature; /* -1 when absent */
    double top_p;
    double min_p;
} SearchRequest;

static bool read_search(const cJSON *root, const cJSON *parameters, SearchRequest *out, Error *err)
{
    *out = (SearchRequest){.n = 1, .temperature = -1, .top_p = 1};
    const cJSON *n = json_get(root, "n");
    const cJSON *returned = json_get(parameters, "num_return_sequences");
    if (n && returned && !cJSON_Compare(n, returned, true))
        return error_set(err, ERR_INVALID, "'n' and 'num_return_sequences' differ; give one");
    if (!json_read_size(n ? n : returned, 1, MAX_BEAMS, &out->n, err) ||
        !json_read_size(json_get(root, "best_of"), 1, MAX_BEAMS, &out->best_of, err) ||
        !json_read_size(options_find_given(parameters, "num_beams"), 1, MAX_BEAMS, &out->num_beams,
                        err) ||
        !json_read_bool(json_get(root, "use_beam_search"), &out->use_beam_search, err) ||
        !json_read_number(json_get(parameters, "temperature"), &out->temperature, err) ||
        !json_read_number(json_get(parameters, "top_p"), &out->top_p, err) ||
        !json_read_number(json_get(parameters, "min_p"), &out->min_p, err))
        return false;
    return out->num_beams <= 1 || out->n <= out->num_beams ||
           error_set(err, ERR_INVALID, "'n' is %zu, so 'num_beams' must be at least that, not %zu",
                     out->n, out->num_beams);
}

/* OpenAI always samples, down to a temperature of 0. Here a request that says nothing of sampling
 * or of beams gets the model's own search, since a translation should not be a matter of luck. */
static bool choose_search(const SearchRequest *asked, cJSON *parameters, Error *err)
{
    const size_t candidates = size_max(asked->n, asked->best_of);
    const bool asks_beams = asked->use_beam_search || asked->num_beams > 1;
    const bool trims_tail = asked->top_p < 1 || asked->min_p > 0;
    const bool asks_samples =
        asked->temperature > 0 || (asked->temperature < 0 && (trims_tail || candidates > 1));
    bool samples = asks_samples && !asks_beams;
    const cJSON *told = json_get(parameters, "do_sample");
    if (!json_read_bool(told, &samples, err))
        return false;

    size_t beams = asked->num_beams;
    if (beams == 0 && samples && !asks_beams)
        beams = 1;
    else if (beams == 0 && (asks_beams || candidates > 1))
        beams = candidates;
    const bool has_a_say = samples || asks_beams;
    /* Samples come sorted by score, so the first n of them are the best. */
    const size_t returned = samples && beams == 1 ? candidates : asked->n;
    return (!has_a_say ||
            parameters_set(parameters, "do_sample", cJSON_CreateBool(samples), err)) &&
           (beams == 0 || set_count(parameters, "num_beams", beams, err)) &&
           set_count(parameters, "num_return_sequences", returned, err);
}

static bool read_stream(Exchange *exchange, const cJSON *root, Completion *out, Error *err)
{
    const cJSON *options = json_get(root, "stream_options");
    if (options && !cJSON_IsObject(options))
        return error_set(err, ERR_INVALID, "'stream_options' must be an object, not %s",
                         json_type_name(options));
    return json_read_bool(json_get(root, "stream"), &exchange->streams, err) &&
           json_read_bool(json_get(options, "include_usage"), &out->streams_usage, err);
}

static bool read_logprobs(const cJSON *root, cJSON *parameters, Completion *out, Error *err)
{
    const cJSON *logprobs = json_get(root, "logprobs");
    if (!logprobs)
        logprobs = json_get(parameters, "top_logprobs");
    out->has_logprobs = logprobs && !cJSON_IsFalse(logprobs);
    if (!out->has_logprobs)
        return true;
    size_t top = 0;
    return (cJSON_IsTrue(logprobs) || json_read_size(logprobs, 0, MAX_TOP_LOGPROBS, &top, err)) &&
           (top == 0 || set_count(parameters, "top_logprobs", top, err)) &&
           parameters_set(parameters, "details", cJSON_CreateTrue(), err);
}

static bool read_response_format(const cJSON *root, cJSON *parameters, Error *err)
{
    const cJSON *format = json_get(root, "response_format");
    const cJSON *type = json_get(format, "type");
    if (!format || json_is_text(type, "text"))
        return true;
    const bool has_schema = json_is_text(type, "json_schema");
    if (!has_schema && !json_is_text(type, "json_object"))
        return error_set(err, ERR_INVALID,
                         "'response_format' must be an object whose 'type' is \"text\", "
                         "\"json_object\" or \"json_schema\"");
    if (json_get(parameters, "json_schema"))
        return error_set(err, ERR_INVALID, "give only one of 'response_format' and 'json_schema'");
    /* llama.cpp's clients put a schema beside the type. */
    const cJSON *schema = json_get(has_schema ? json_get(format, "json_schema") : format, "schema");
    if (has_schema && !schema)
        return error_set(err, ERR_INVALID,
                         "'response_format' needs a 'json_schema' object, with the 'schema' in it");
    return parameters_set(
        parameters, "json_schema",
        schema ? cJSON_Duplicate(schema, true) : cJSON_Parse("{\"type\": \"object\"}"), err);
}

cJSON *completion_read(Exchange *exchange, const CompletionShape *shape,
                       const char *const *own_keys, Error *err)
{
    Completion *out = exchange->state;
    out->shape = shape;
    out->created = time(NULL);
    if (getentropy(&out->id, sizeof out->id) != 0) {
        error_format(err, ERR_SYSTEM, "the system gave no random id");
        return NULL;
    }
    if (!exchange->dialect->read_body(exchange, err))
        return NULL;
    cJSON *root = exchange->json.root;
    cJSON *parameters = generate_gather_parameters(exchange, root, own_keys, err);
    SearchRequest asked;
    if (!parameters || !find_model(exchange, root, err) ||
        !read_search(root, parameters, &asked, err) || !choose_search(&asked, parameters, err) ||
        !read_stream(exchange, root, out, err) || !read_logprobs(root, parameters, out, err) ||
        !read_response_format(root, parameters, err))
        return NULL;
    out->n = asked.n;
    return parameters;
}

bool completion_start(Exchange *exchange, const GenerateInputs *prompts, const cJSON *parameters,
                      Error *err)
{
    Completion *out = exchange->state;
    if (!generate_create_job(exchange, prompts, parameters, err))
        return false;
    out->prompt_count = prompts->count;
    out->streamed = arena_alloc(&exchange->arena, prompts->count, sizeof *out->streamed, err);
    for (size_t i = 0; out->streamed && i < prompts->count; i++)
        out->streamed[i].prompt = i;
    return out->streamed != NULL;
}
