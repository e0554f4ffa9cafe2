/* Reads a SentencePiece model, and encodes with it if it is accepted. */
#include "engine/text/tokenizer/sentencepiece.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SentencePiece model = {0};
    Chain chain = {0};
    TokenList ids = {0};
    Error err;
    if (sentencepiece_read(&model, data, size, &err) &&
        sentencepiece_add_steps(&model, &model.vocab, 0, &chain, &err))
        promise(chain_encode(&chain, span_of(FUZZ_TEXT), (ChainOutput){.ids = &ids}, &err),
                "a model encodes any text");
    for (size_t i = 0; i < ids.count; i++)
        promise((size_t)ids.ids[i] < model.vocab.count, "ids are in the vocabulary");
    token_list_free(&ids);
    chain_free(&chain);
    sentencepiece_free(&model);
    return 0;
}
