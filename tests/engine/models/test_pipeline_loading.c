/* A mistake in pipeline.json is found at load, and the message has the place and the fix. */
#include "tests/support/client.h"
#include "tests/support/piping.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

/* In the documents here, each ' stands for ". */
static const char sound[] =
    "{'inputs': [{'name': 'ids', 'datatype': 'INT64', 'shape': [-1, -1]}],\n"
    " 'constants': [{'name': 'heat', 'datatype': 'FP32', 'shape': [], 'data': [1.5]}],\n"
    " 'steps': [\n"
    "  {'run': 'encoder.onnx', 'inputs': {'ids': 'ids'},\n"
    "   'outputs': {'states': 'memory', 'hidden': 'h0'}},\n"
    "  {'unroll': 'decoder.onnx', 'inputs': {'memory': 'memory', 't': 'heat'},\n"
    "   'token': 'previous', 'state': [{'input': 'h_in', 'output': 'h_out', 'initial': 'h0'}],\n"
    "   'scores': 'next', 'scores_are': 'probabilities',\n"
    "   'parameters': {'decoder_start_token_id': 0, 'eos_token_id': 1, 'pad_token_id': 0},\n"
    "   'outputs': {'sequences': 'tokens', 'h_out': 'final'}},\n"
    "  {'run': 'summary.onnx', 'inputs': {'sequences': 'tokens', 'final': 'final'},\n"
    "   'outputs': {'gist': 'gist'}}],\n"
    " 'outputs': ['gist'], 'tokenizer': 'words.json'}\n";

#define ENCODER "step 1 (encoder.onnx): "
#define DECODER "step 2 (decoder.onnx): "

static const struct {
    const char *old;
    const char *new;
    const char *message;
} mistakes[] = {
    {"'steps'", "'step'", "unknown key 'step'; the keys are format_version, inputs"},
    {"'steps'", "'format_version': 2, 'stages'", "reads up to 1; upgrade beamd"},
    {"'steps': [", "'steps': [,", "line 3"},
    {"'token': 'previous'", "'token': 'previous', 'token': 'previous'", "'token'"},
    {"'INT64'", "'LONG'", "input 'ids': unknown datatype 'LONG'"},
    {"[-1, -1]", "[-2, -1]", "input 'ids': 'shape' must list"},
    {"'shape': [-1, -1]", "'dims': [-1, -1]", "input 'ids': unknown key 'dims'"},
    {"[1.5]", "[1.5, 2]", "constant 'heat': 'data' has 2 numbers, but shape [] needs 1"},
    {"[1.5]", "['warm']", "constant 'heat': 'data' holds a string"},
    {"[1.5]", "[1e60]", "which FP32 cannot be given"},
    {"'FP32'", "'INT8'", "'data' has 1.5, which INT8 cannot be given"},
    {"'name': 'heat'", "'name': 'ids'", "already has a tensor 'ids'; choose another name"},

    {"'run': 'encoder.onnx'", "'walk': 'encoder.onnx'", "step 1: it names no network"},
    {"encoder.onnx", "missing.onnx", "step 1 (missing.onnx): there is no file 'missing.onnx'"},
    {"encoder.onnx", "../encoder.onnx", "lies outside the pipeline's folder"},
    {"encoder.onnx", "words.json", "step 1 (words.json): "},
    {"{'ids': 'ids'}", "{'id': 'ids'}", ENCODER "the network has no input 'id'; use one of: ids"},
    {"{'ids': 'ids'}", "{'ids': 'h0'}",
     ENCODER "no input, constant or earlier step gives 'h0'; use one of: ids, heat"},
    {"{'ids': 'ids'}", "{}", ENCODER "nothing feeds the network's input 'ids'; add it to 'inputs'"},
    {"{'ids': 'ids'}", "['ids']", ENCODER "'inputs' must be an object"},
    {"'INT64'", "'INT32'", ENCODER "'ids' is INT32, but input 'ids' takes INT64"},
    {"[-1, -1]", "[-1]", ENCODER "'ids' has shape [-1], but input 'ids' takes [-1, -1]"},
    {"'hidden'", "'hiden'",
     ENCODER "the network has no output 'hiden'; use one of: states, hidden, layered"},

    {"'scores_are'", "'score_are'", DECODER "unknown key 'score_are'"},
    {"'probabilities'", "'odds'", DECODER "'scores_are' cannot be 'odds'; set it to \"logits\""},
    {"'scores': 'next', ", "", DECODER "'scores' is missing"},
    {"'scores': 'next'", "'scores': 'focus'", DECODER "the scores 'focus' are INT64 [-1]"},
    {"'token': 'previous'", "'token': 'h_in'", DECODER "the token input 'h_in' is FP32 [-1, 6]"},
    {"'token': 'previous'", "'token': 't'", DECODER "input 't' is fed twice"},
    {"'initial': 'h0'", "'initial': 'memory'",
     DECODER "state 1: 'memory' has shape [-1, -1, 6], but input 'h_in' takes [-1, 6]"},
    {"'output': 'h_out'", "'output': 'next'",
     DECODER "state 1: 'next' has shape [-1, 4], but input 'h_in' takes [-1, 6]"},
    {"'initial': 'h0'", "'batch_axis': 2", "with no axis 2 for the hypotheses; lower 'batch_axis'"},
    {"'initial': 'h0'", "'batch_axis': 1",
     DECODER "input 'h_in' has shape [-1, 6], but axis 1 holds the hypotheses"},
    {"'eos_token_id': 1", "'eos_token_id': 4",
     DECODER "'eos_token_id' has the id 4, but ids run from 0 to 3"},
    {"'eos_token_id'", "'eos'", DECODER "unknown parameter 'eos'"},
    {"'decoder_start_token_id': 0, ", "", DECODER "'parameters' lacks 'decoder_start_token_id'"},
    {"'h_out': 'final'", "'h': 'final'", DECODER "'outputs' takes sequences, lengths, scores"},

    {"'h_out': 'final'", "'next': 'final'",
     "step 3 (summary.onnx): 'final' has shape [-1, -1, -1, 4]"},
    {", 'pad_token_id': 0", "",
     "step 3 (summary.onnx): it reads sequences that are padded with -1; set 'pad_token_id'"},
    {"['gist']", "['jist']", "'outputs': no input, constant or earlier step gives 'jist'"},
    {"['gist']", "['gist', 'gist']", "'outputs': 'gist' is there twice"},
    {"['gist']", "[]", "'outputs' is empty"},
    {"words.json", "summary.onnx", "'tokenizer': "},
    {"'tokenizer'", "'output_tokenizer'", "'output_tokenizer' needs a 'tokenizer'"},
    {"[-1, -1]", "[-1, 5]", "to take text it must be INT64 [-1, -1]"},
};

static Model *load_edited(const char *old, const char *new, Error *err)
{
    static Path folder;
    if (!folder.text[0])
        folder = pipeline_folder_of_text("");
    const char *at = strstr(sound, old);
    require(at, "the document lacks %s", old);
    Buffer edited = {0};
    buffer_printf(&edited, "%.*s%s%s", (int)(at - sound), sound, new, at + strlen(old));
    Buffer document = with_double_quotes(buffer_text(&edited));
    scratch_write(folder.text, "pipeline.json", document.data, document.size);
    buffer_free(&edited);
    buffer_free(&document);
    return model_load(folder.text, &(ModelOptions){.kernels = kernels_available(0)}, err);
}

static void each_mistake_is_named(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        Error err;
        require(!load_edited(mistakes[i].old, mistakes[i].new, &err), "%s loaded", mistakes[i].new);
        assert_contains(err.message, "pipeline.json: ");
        assert_contains(err.message, mistakes[i].message);
    }
}

static void harmless_variations_load(void **state)
{
    (void)state;
    static const char *const edits[][2] = {
        {"{", "\xEF\xBB\xBF\r\n\r\n{'format_version': 1,\r\n"},
        {"'INT64'", "'int64'"},
        {"'probabilities'", "'Probabilities'"},
        {"[1.5]", "1.5"},
        {"[1.5]", "['Infinity']"},
        {"encoder.onnx", "./encoder.onnx"},
        {", 'pad_token_id': 0}", "}, 'pad_token_id': 7"},
        {", 'eos_token_id': 1, 'pad_token_id': 0", ""},
    };
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        Error err;
        Model *model = load_edited(edits[i][0], edits[i][1], &err);
        assert_ok(model, err);
        model_release(model);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_mistake_is_named),
        cmocka_unit_test(harmless_variations_load),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
