#include "engine/ops/text/texts.h"
#include "engine/graph/passes/passes.h"

void keep_texts_apart(Rewriter *rw, Node *node)
{
    if (!node_is(node, "TfIdfVectorizer"))
        return;
    const Node *flatten = match_sole(rw, node->inputs[0], "Flatten");
    const ValueId tokens = flatten ? flatten->inputs[0] : node->inputs[0];
    Node *tokenizer = match_sole(rw, tokens, "com.microsoft.Tokenizer");
    if (!tokenizer || (flatten && node_int(flatten, "axis", 1) != 1))
        return;

    Bytes no_word = {"\xFF", 1}; /* which is not UTF-8 */
    rewrite_set_attribute(rw, tokenizer, "pad_value", &(Tensor){DTYPE_BYTES, .data = &no_word});
    rewrite_set_int(rw, tokenizer, TEXTS_STAY_APART, 1);
    Node *normalizer = match_sole(rw, tokenizer->inputs[0], "StringNormalizer");
    if (normalizer)
        rewrite_set_int(rw, normalizer, TEXTS_STAY_APART, 1);
}
