#include "api/routes.h"

#include "api/http/exchange.h"
#include "api/incbin.h"
#include "engine/base/sizes.h"

extern const Dialect dialect_v2, dialect_openai, dialect_libretranslate, dialect_deepl;
extern const Handler handler_live, handler_ready, handler_server, handler_metrics, handler_index,
    handler_model, handler_model_ready, handler_model_config, handler_model_stats, handler_generate,
    handler_infer, handler_load, handler_unload;
extern const Handler handler_openai_models, handler_openai_model, handler_openai_completions,
    handler_openai_chat;
extern const Handler handler_openai_transcriptions, handler_openai_translations;
extern const Handler handler_libretranslate, handler_libretranslate_languages, handler_deepl,
    handler_deepl_languages;
extern const Handler handler_predict, handler_openai_embeddings, handler_rerank;
extern const Handler handler_playground, handler_playground_file;

INCBIN_TEXT(openapi_json, "api/openapi.json");

static void answer_openapi(Exchange *exchange)
{
    buffer_append_text(&exchange->reply.body, openapi_json);
}

static const Handler handler_openapi = {.answer = answer_openapi};

const Route api_routes[] = {
    {"POST", MODEL_PATH "/infer", &dialect_v2, &handler_infer, ROUTE_COMPRESSES},
    {"POST", MODEL_PATH "/infer_stream", &dialect_v2, &handler_infer, ROUTE_STREAMS},
    {"POST", MODEL_PATH "/generate", &dialect_v2, &handler_generate, 0},
    {"POST", MODEL_PATH "/generate_stream", &dialect_v2, &handler_generate, ROUTE_STREAMS},
    {"POST", MODEL_PATH "/predict", &dialect_v2, &handler_predict, 0},
    {"GET", MODEL_PATH, &dialect_v2, &handler_model, 0},
    {"GET", MODEL_PATH "/ready", &dialect_v2, &handler_model_ready, ROUTE_ANY_STATE},
    {"GET", MODEL_PATH "/config", &dialect_v2, &handler_model_config, 0},
    {"GET", MODEL_PATH "/stats", &dialect_v2, &handler_model_stats, 0},
    {"GET", "/v2/health/live", &dialect_v2, &handler_live, ROUTE_PUBLIC},
    {"GET", "/v2/health/ready", &dialect_v2, &handler_ready, ROUTE_PUBLIC},
    {"GET", "/health", &dialect_v2, &handler_ready, ROUTE_PUBLIC},
    {"GET", "/v2", &dialect_v2, &handler_server, 0},
    {"POST", "/v2/repository/index", &dialect_v2, &handler_index, 0},
    {"POST", "/v2/repository/models/" MODEL_PATH "/load", &dialect_v2, &handler_load, ROUTE_ORDERS},
    {"POST", "/v2/repository/models/" MODEL_PATH "/unload", &dialect_v2, &handler_unload,
     ROUTE_ORDERS},
    {"GET", "/metrics", &dialect_v2, &handler_metrics, 0},
    {"GET", "/openapi.json", &dialect_v2, &handler_openapi, 0},
    {"GET", "/v1/models", &dialect_openai, &handler_openai_models, 0},
    {"GET", "/v1/models/" MODEL_PATH, &dialect_openai, &handler_openai_model, 0},
    {"POST", "/v1/completions", &dialect_openai, &handler_openai_completions, 0},
    {"POST", "/v1/chat/completions", &dialect_openai, &handler_openai_chat, ROUTE_OFF_LOOP},
    {"POST", "/v1/embeddings", &dialect_openai, &handler_openai_embeddings, 0},
    {"POST", "/v1/rerank", &dialect_openai, &handler_rerank, 0},
    {"POST", "/v2/rerank", &dialect_v2, &handler_rerank, 0},
    {"POST", "/v1/audio/transcriptions", &dialect_openai, &handler_openai_transcriptions,
     ROUTE_OFF_LOOP | ROUTE_UPLOADS},
    {"POST", "/v1/audio/translations", &dialect_openai, &handler_openai_translations,
     ROUTE_OFF_LOOP | ROUTE_UPLOADS},
    {"POST", "/translate", &dialect_libretranslate, &handler_libretranslate, ROUTE_OFF_LOOP},
    {"GET", "/languages", &dialect_libretranslate, &handler_libretranslate_languages,
     ROUTE_OFF_LOOP | ROUTE_READS_BODY},
    {"POST", "/v2/translate", &dialect_deepl, &handler_deepl, ROUTE_OFF_LOOP},
    {"GET", "/v2/languages", &dialect_deepl, &handler_deepl_languages,
     ROUTE_OFF_LOOP | ROUTE_READS_BODY},
    {"GET", "/", &dialect_v2, &handler_playground, ROUTE_PUBLIC},
    {"GET", "/playground/" FILE_PATH, &dialect_v2, &handler_playground_file, ROUTE_PUBLIC},
    {0},
};

_Static_assert(COUNT_OF(api_routes) - 1 <= MOST_ROUTES, "the metrics have a row for each route");
