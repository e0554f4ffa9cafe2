/* Fails the Nth of beamd's own allocations, for each N through a load and through a request. The
 * linker sends them here. Leaks show under SANITIZE=address. */
#include <stdio.h>

#include "config/triton_config.h"
#include "server/models/from_settings.h"
#include "tests/support/generating.h"
#include "tests/support/local_api.h"
#include "tests/support/local_table.h"
#include "tests/support/piping.h"
#include "tests/support/program.h"
#include "tests/support/scratch.h"
#include "tests/support/speech.h"
#include "tests/support/testing.h"

/* ThreadSanitizer would take minutes over them all, and the other builds leave none out. */
#ifdef __SANITIZE_THREAD__
#define STRIDE 11
#else
#define STRIDE 1
#endif

static atomic_size_t allocations;
static atomic_size_t first_failure = SIZE_MAX;
static atomic_bool failure_lasts;

static bool fails(void)
{
    const size_t index = allocations++;
    return failure_lasts ? index >= first_failure : index == first_failure;
}

static void fail_at(size_t index, bool lasts)
{
    allocations = 0;
    failure_lasts = lasts;
    first_failure = index;
}

/* Gives whether the failure came. */
static bool stop_failing(void)
{
    return allocations > atomic_exchange(&first_failure, SIZE_MAX);
}

// NOLINTBEGIN(bugprone-reserved-identifier)
#define WRAP(type, name, parameters, arguments, failure)                                           \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return fails() ? (failure) : __real_##name arguments;                                      \
    }

WRAP(void *, malloc, (size_t size), (size), NULL)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), NULL)
WRAP(void *, realloc, (void *old, size_t size), (old, size), NULL)
WRAP(int, posix_memalign, (void **out, size_t alignment, size_t size), (out, alignment, size), 1)
WRAP(int, vasprintf, (char **out, const char *format, va_list list), (out, format, list), -1)
// NOLINTEND(bugprone-reserved-identifier)

typedef struct {
    const char *path;
    const char *json;
    const char *const *headers;
    Buffer form; /* follows `json` */
} Request;

typedef struct {
    unsigned status;
    ErrorCode failure;
    Buffer body;
} Answered;

/* OpenAI's replies have an id and a time of their own. */
static void blank_after(Buffer *body, const char *key)
{
    for (char *at = body->data; body->size > 0 && (at = strstr(at, key));) {
        at += strlen(key);
        memset(at, '0', strcspn(at, ",}"));
    }
}

static Answered ask(LocalApi *local, const Request *request)
{
    Exchange exchange;
    local_open(local, &exchange, request->path, request->headers, request->json);
    if (request->form.size > 0)
        exchange_receive(&exchange, request->form.data, request->form.size);
    local_advance(&exchange, STAGE_ANSWERED);
    Answered answered = {exchange.reply.status, exchange.failure, exchange.reply.body};
    exchange.reply.body = (Buffer){0};
    exchange_close(&exchange);
    blank_after(&answered.body, "\"id\":\"cmpl-");
    blank_after(&answered.body, "\"id\":\"chatcmpl-");
    blank_after(&answered.body, "\"created\":");
    /* A reply ends with how much of its prompt had been read before. */
    const char *cached = strstr(buffer_text(&answered.body), "\"cached_tokens\"");
    if (cached)
        buffer_resize(&answered.body, (size_t)(cached - answered.body.data));
    return answered;
}

static void assert_same(Answered got, const Answered *expected, const Request *request, size_t n)
{
    const bool changes = strcmp(request->path, "/metrics") == 0;
    require(got.status == expected->status &&
                (changes || (got.body.size == expected->body.size &&
                             memcmp(got.body.data, expected->body.data, got.body.size) == 0)),
            "%s, allocation %zu: %u %s", request->path, n, got.status, buffer_text(&got.body));
    buffer_free(&got.body);
}

/* Each try has a new scheduler, so that opening a batch fails too. */
static size_t fail_through_request(LocalApi *local, const Request *request,
                                   const Answered *expected, bool lasts)
{
    for (size_t n = 0;; n += STRIDE) {
        Error err;
        scheduler_stop(local->api.scheduler);
        local->api.scheduler = scheduler_from_settings(&local->settings, &err);
        assert_ok(local->api.scheduler, err);
        fail_at(n, lasts);
        Answered got = ask(local, request);
        const bool failed = stop_failing();
        if (got.failure == ERR_NO_MEMORY) {
            assert_true(failed);
            assert_true(got.status == 503 || lasts || strstr(got.body.data, "data: {\"error\""));
            buffer_free(&got.body);
        } else {
            assert_same(got, expected, request, n);
        }
        if (!failed)
            return n;
        assert_same(ask(local, request), expected, request, n);
    }
}

/* A load that gets by without the allocation must still give a model that answers rightly. */
static size_t fail_through_load(const char *const *arguments, const Request *request,
                                const Answered *expected)
{
    for (size_t n = 0;; n += STRIDE) {
        Error err;
        LocalApi local;
        fail_at(n, false);
        const bool loaded = local_api_start(&local, arguments, &err);
        const bool failed = stop_failing();
        if (loaded)
            assert_same(ask(&local, request), expected, request, n);
        else
            require(err.code == ERR_NO_MEMORY, "allocation %zu: %s", n, err.message);
        local_api_stop(&local);
        if (!failed)
            return n;
    }
}

/* The first request checks the loads. */
static void fail_throughout(const char *source, const Request *requests, size_t count)
{
    char named[PATH_MAX + 2];
    snprintf(named, sizeof named, "m=%s", source);
    const char *const *arguments = ARGS(named, "--threads=1", "--memory-budget=1M");
    Error err;
    LocalApi local;
    assert_ok(local_api_start(&local, arguments, &err), err);
    size_t in_load = 0, in_requests = 0;
    for (const Request *request = requests; request < requests + count; request++) {
        Answered expected = ask(&local, request);
        require(expected.failure == ERR_NONE, "%s", expected.body.data);
        if (request == requests)
            in_load = fail_through_load(arguments, request, &expected);
        in_requests += fail_through_request(&local, request, &expected, false);
        fail_through_request(&local, request, &expected, true);
        buffer_free(&expected.body);
    }
    local_api_stop(&local);
    assert_true(in_load > 0 && in_requests > 0);
    print_message("%zu allocations in the load, and %zu in the requests\n", in_load, in_requests);
}

#define MODEL "/v2/models/m"
#define TENSOR(name, datatype, shape, data)                                                        \
    "{'name':'" name "','datatype':'" datatype "','shape':" shape ",'data':" data "}"

static void a_checkpoint_with_an_encoder(void **state)
{
    (void)state;
    const Request requests[] = {
        {.path = MODEL "/generate",
         "{'id':'a','text_input':'The house is old.','max_tokens':4,"
         "'num_beams':2,'num_return_sequences':2,'no_repeat_ngram_size':2}"},
        {.path = MODEL "/generate",
         "{'text_input':['a','b'],'max_tokens':3,'do_sample':true,'seed':1,"
         "'top_p':0.9,'bad_words':['the'],'stop':['x'],'details':true}"},
        {.path = MODEL "/generate",
         "{'text_input':'a','max_tokens':8,'num_beams':2,'force_words':['old']}"},
        {.path = MODEL "/generate", "{'text_input':'a','num_beams':2,'choices':['the','old']}"},
        {.path = MODEL "/generate",
         "{'text_input':'It is. So be it.','max_tokens':2,'split':'sentences'}"},
        {.path = MODEL "/generate_stream",
         "{'text_input':'a','max_tokens':4,'num_beams':2,'draft':true,'target_prefix':'the'}"},
        {.path = MODEL "/infer",
         "{'inputs':[" TENSOR("text_input", "BYTES", "[2]",
                              "['a','b']") "],"
                                           "'parameters':{'max_tokens':2}}"},
        {.path = "/v1/completions", "{'model':'m','prompt':['a','b'],'max_tokens':2,'seed':1}"},
        {.path = "/v1/completions",
         "{'model':'m','prompt':'a','max_tokens':3,'seed':1,'stream':true}"},
        {.path = "/v1/models"},
        {.path = MODEL},
        {.path = MODEL "/config"},
        {.path = "/v2/repository/index", "{'ready':true}"},
        {.path = "/openapi.json"},
        {.path = "/metrics"},
    };
    fail_throughout(TINY_T5, requests, COUNT_OF(requests));
}

/* With this seed one sentence is translated, and so has its tags placed. A lone term is replaced
 * with no search, which is enough to have the other formats written. */
#define TRANSLATION(format, text)                                                                  \
    "{'q':'" text "','format':'" format "','source':'fr','target':'de',"                           \
    "'glossary':{'house':'garden'},'parameters':{'max_new_tokens':5,'do_sample':true,'seed':1}}"

static void translations(void **state)
{
    (void)state;
    const Request requests[] = {
        {.path = "/languages"},
        {.path = "/translate", "q=a&q=b&source=fr&target=de&parameters={'max_new_tokens':2}"},
        {.path = "/translate", TRANSLATION("html", "<p>the <b>old</b> dog<p>the house")},
        {.path = "/translate", TRANSLATION("markdown", "> *house* `a`\\n")},
        {.path = "/translate", TRANSLATION("srt", "1\\n0:01,0 --> 0:02,0\\n<i>house</i> 1\\n")},
        {.path = "/translate", TRANSLATION("po", "msgid \\'house\\'\\nmsgstr \\'\\'\\n")},
        {.path = "/v2/translate", "{'text':['a'],'source_lang':'DE','target_lang':'DE'}"},
    };
    fail_throughout(CHECKPOINTS "/mbart50", requests, COUNT_OF(requests));
}

static void a_checkpoint_with_only_a_decoder(void **state)
{
    (void)state;
#define CHAT "{'model':'m','messages':[{'role':'user','content':'a'}],'max_tokens':2"
    const Request requests[] = {
        {.path = "/v1/chat/completions", CHAT ",'logprobs':true,'reasoning_effort':'low'}"},
        {.path = "/v1/chat/completions", CHAT ",'stream':true}"},
        {.path = "/v1/completions",
         "{'model':'m','prompt':'The house','max_tokens':0,'echo':true,'logprobs':1}"},
        {.path = MODEL "/generate", "{'text_input':'The house','max_tokens':3}"},
    };
    fail_throughout(CHECKPOINTS "/qwen2", requests, COUNT_OF(requests));
}

static void encoders(void **state)
{
    (void)state;
#define ENCODERS "tests/fixtures/encoder_jobs"
    const Request embeddings[] = {
        {.path = "/v1/embeddings", "{'model':'m','input':['É','a'],'prompt':'a '}"},
        {.path = "/v1/embeddings", "{'model':'m','input':'a','encoding_format':'base64'}"},
        {.path = MODEL "/predict", "{'inputs':{'source_sentence':'a','sentences':['b']}}"},
        {.path = MODEL "/infer", "{'inputs':[" TENSOR("text_input", "BYTES", "[1]", "['a']") "]}"},
        {.path = MODEL},
    };
    fail_throughout(ENCODERS "/embedder", embeddings, COUNT_OF(embeddings));
    const Request pairs[] = {
        {.path = MODEL "/predict", "{'inputs':[['a','b']]}"},
        {.path = "/v1/rerank",
         "{'model':'m','query':'a','documents':['b','c'],'return_documents':true}",
         ARGS("X-Request-Id", "a")},
    };
    fail_throughout(ENCODERS "/ranker", pairs, COUNT_OF(pairs));
    const Request entities = {.path = MODEL "/predict", "{'inputs':'É dog','ignore_labels':['X']}"};
    fail_throughout(ENCODERS "/tagger", &entities, 1);
}

/* Whisper loads as the other checkpoints do, so only its requests are failed. */
static void transcriptions(void **state)
{
    (void)state;
#define BRIEF "num_beams=1", "max_new_tokens=3", "keywords[]=a"
    Buffer wav = buzz_wav(4000);
    Buffer forms[] = {
        form_of(&wav, ARGS(BRIEF, "safeguards=false", "language=en", "response_format=srt")),
        form_of(&wav, ARGS(BRIEF, "temperature=0.5", "include[]=logprobs", "stream=true")),
    };
    Error err;
    LocalApi local;
    assert_ok(
        local_api_start(&local, ARGS(TINY_WHISPER, "--threads=1", "--memory-budget=6M"), &err),
        err);
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        const Request request = {"/v1/audio/transcriptions", "", ARGS("Content-Type", FORM_TYPE),
                                 forms[i]};
        Answered expected = ask(&local, &request);
        require(expected.failure == ERR_NONE, "%s", expected.body.data);
        assert_true(fail_through_request(&local, &request, &expected, false) > 0);
        fail_through_request(&local, &request, &expected, true);
        buffer_free(&expected.body);
        buffer_free(&forms[i]);
    }
    local_api_stop(&local);
    buffer_free(&wav);
}

static void onnx_models(void **state)
{
    (void)state;
#define FEATURES "{'inputs':[" TENSOR("features", "FP32", "[1,4]", "[1,2,3,4]") "]"
    const Request requests[] = {
        {.path = MODEL "/infer", FEATURES "}"},
        {.path = MODEL "/infer",
         FEATURES ",'parameters':{'binary_data_output':true}}",
         ARGS("Accept-Encoding", "gzip")},
        {.path = MODEL "/infer_stream",
         FEATURES ",'outputs':[{'name':'logits','parameters':{'classification':2}}]}"},
    };
    fail_throughout(ONNX_MODELS "/classifier.onnx", requests, COUNT_OF(requests));

    const Request pair = {
        .path = MODEL "/infer",
        "{'inputs':[" TENSOR("a", "INT64", "[]", "[2]") "," TENSOR("b", "INT64", "[]", "[3]") "]}"};
    fail_throughout(ONNX_MODELS "/product.onnx", &pair, 1);
}

static void trees_and_vectorisers(void **state)
{
    (void)state;
#define AGE TENSOR("Age__years_", "FP32", "[1,1]", "[3]")
#define CHILDREN TENSOR("children", "INT64", "[1,1]", "[0]")
#define CITY TENSOR("city", "BYTES", "[1,1]", "['Oslo']")
    const char *const cases[][2] = {
        {ONNX_MODELS "/cases/table_people.onnx", "{'inputs':[" AGE "," CHILDREN "," CITY "]}"},
        {ONNX_MODELS "/cases/table_sets.onnx",
         "{'inputs':[" TENSOR("x", "FP64", "[1,1]", "[3]") "]}"},
        {ONNX_MODELS "/cases/table_texts.onnx",
         "{'inputs':[" TENSOR("text", "BYTES", "[1,1]", "['Été']") "]}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        fail_throughout(cases[i][0], &(Request){.path = MODEL "/infer", cases[i][1]}, 1);
}

static void a_csv_file(void **state)
{
    (void)state;
    const Span file = span_of("Title\nid;city;children;Age (years)\na;Oslo;0;2,5\nb;Oslo;1;3\n");
    Error err;
    RunCommand command = {0};
    assert_ok(local_table_open(ONNX_MODELS "/cases/table_people.onnx", &command, &err), err);
    for (size_t n = 0, failed = true; failed; n++) {
        char *out;
        fail_at(n, false);
        const bool ok =
            local_table_score(&command, &(TableOptions){.keep = "id"}, file, &out, &err);
        failed = stop_failing();
        require(ok || (failed && (err.code == ERR_NO_MEMORY || strstr(err.message, "rows failed"))),
                "allocation %zu: %s", n, err.message);
        if (ok)
            assert_string_equal(out, "id,label,chance_007,chance_=yes\na,\"007\",0.75,0.25\n"
                                     "b,\"'=yes\",0.25,0.75\n");
        free(out);
    }
    run_command_close(&command);
}

/* Long values make the arena ask for memory at each kind of step. */
static void a_config_pbtxt(void **state)
{
    (void)state;
    const Path folder = scratch_folder();
    Buffer text = {0};
    buffer_printf(&text, "name: '%0*d' output { label_filename: 'a' reshape {} }", 100000, 0);
    buffer_append_text(&text, "version_policy { specific { versions: [");
    for (int i = 0; i < 5000; i++)
        buffer_printf(&text, "%d,", i);
    buffer_append_text(&text, "] } }");
    scratch_write(folder.text, "config.pbtxt", text.data, text.size);
    scratch_write(folder.text, "a", text.data, text.size);
    for (size_t n = 0, failed = true; failed; n++) {
        Error err;
        Arena arena = {0};
        TritonConfig config;
        fail_at(n, false);
        const bool ok = triton_config_read(folder.text, &arena, &config, &err);
        failed = stop_failing();
        require(ok ? config.version_count == 5000 && config.labels->count == 1
                   : failed && err.code == ERR_NO_MEMORY,
                "allocation %zu", n);
        arena_free(&arena);
    }
    buffer_free(&text);
}

static void pipelines(void **state)
{
    (void)state;
#define IDS                                                                                        \
    "{'inputs':[" TENSOR("ids", "INT64", "[1,2]", "[5,4]") "],'parameters':{'max_tokens':3}}"
    const Request tensors[] = {{.path = MODEL "/infer", IDS}, {.path = MODEL "/infer_stream", IDS}};
    fail_throughout(pipeline_folder("growing_traced").text, tensors, COUNT_OF(tensors));
    const Request text = {.path = MODEL "/generate", "{'text_input':'a b','max_tokens':3}"};
    fail_throughout(pipeline_folder("text").text, &text, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(encoders),
        cmocka_unit_test(onnx_models),
        cmocka_unit_test(trees_and_vectorisers),
        cmocka_unit_test(a_csv_file),
        cmocka_unit_test(a_config_pbtxt),
        cmocka_unit_test(pipelines),
        cmocka_unit_test(translations),
        cmocka_unit_test(transcriptions),
        cmocka_unit_test(a_checkpoint_with_an_encoder),
        cmocka_unit_test(a_checkpoint_with_only_a_decoder),
    };
    return cmocka_run_group_tests_name("failed allocations", tests, NULL, NULL);
}
