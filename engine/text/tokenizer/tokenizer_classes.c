#include "engine/text/tokenizer/tokenizer_classes.h"

#include <utf8proc.h>

#include "engine/base/sizes.h"

static const char *const no_tokens[ROLE_COUNT] = {0};
static const char *const t5_tokens[ROLE_COUNT] = {
    [ROLE_EOS] = "</s>", [ROLE_UNK] = "<unk>", [ROLE_PAD] = "<pad>"};
static const char *const pegasus_tokens[ROLE_COUNT] = {
    [ROLE_EOS] = "</s>", [ROLE_UNK] = "<unk>", [ROLE_PAD] = "<pad>", [ROLE_MASK] = "<mask_2>"};
static const char *const fairseq_tokens[ROLE_COUNT] = {
    [ROLE_BOS] = "<s>",   [ROLE_EOS] = "</s>", [ROLE_UNK] = "<unk>",  [ROLE_SEP] = "</s>",
    [ROLE_PAD] = "<pad>", [ROLE_CLS] = "<s>",  [ROLE_MASK] = "<mask>"};
static const char *const bert_tokens[ROLE_COUNT] = {[ROLE_UNK] = "[UNK]",
                                                    [ROLE_SEP] = "[SEP]",
                                                    [ROLE_PAD] = "[PAD]",
                                                    [ROLE_CLS] = "[CLS]",
                                                    [ROLE_MASK] = "[MASK]"};
static const char *const mpnet_tokens[ROLE_COUNT] = {
    [ROLE_BOS] = "<s>",   [ROLE_EOS] = "</s>", [ROLE_UNK] = "[UNK]",  [ROLE_SEP] = "</s>",
    [ROLE_PAD] = "<pad>", [ROLE_CLS] = "<s>",  [ROLE_MASK] = "<mask>"};
static const char *const m2m100_tokens[ROLE_COUNT] = {
    [ROLE_BOS] = "<s>", [ROLE_EOS] = "</s>", [ROLE_UNK] = "<unk>", [ROLE_PAD] = "<pad>"};
static const char *const llama_tokens[ROLE_COUNT] = {
    [ROLE_BOS] = "<s>", [ROLE_EOS] = "</s>", [ROLE_UNK] = "<unk>"};
static const char *const gpt2_tokens[ROLE_COUNT] = {
    [ROLE_BOS] = "<|endoftext|>", [ROLE_EOS] = "<|endoftext|>", [ROLE_UNK] = "<|endoftext|>"};
static const char *const qwen2_tokens[ROLE_COUNT] = {
    [ROLE_EOS] = "<|endoftext|>", [ROLE_UNK] = "<|endoftext|>", [ROLE_PAD] = "<|endoftext|>"};

#define MBART_LANGUAGES                                                                            \
    "ar_AR cs_CZ de_DE en_XX es_XX et_EE fi_FI fr_XX gu_IN hi_IN it_IT ja_XX kk_KZ ko_KR lt_LT "   \
    "lv_LV my_MM ne_NP nl_XX ro_RO ru_RU si_LK tr_TR vi_VN zh_CN"

static const char mbart50_languages[] = MBART_LANGUAGES
    " af_ZA az_AZ bn_IN fa_IR he_IL hr_HR id_ID ka_GE km_KH mk_MK ml_IN mn_MN mr_IN pl_PL ps_AF "
    "pt_XX sv_SE sw_KE ta_IN te_IN th_TH tl_XX uk_UA ur_PK xh_ZA gl_ES sl_SI";

static const char m2m100_languages[] =
    "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu "
    "ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms "
    "my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr uk ur "
    "uz vi wo xh yi yo zh zu";

static const char qwen2_pattern[] =
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}|"
    " ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+";

#define FAIRSEQ_VOCABULARY                                                                         \
    .model_file = "sentencepiece.bpe.model", .layout = LAYOUT_FAIRSEQ, .tokens = fairseq_tokens,   \
    .mask_takes_space = true

#define GPT2_STEPS                                                                                 \
    .pretokenizers = {{prefix_space, .content = " ", .prepend = PREPEND_CONFIGURED},               \
                      {split_pattern, .pattern = BYTE_LEVEL_PATTERN},                              \
                      {.run = spell_bytes}},                                                       \
    .decoding = {.bytes = BYTES_ALPHABET}

#define BERT_STEPS                                                                                 \
    .model = MODEL_WORDPIECE,                                                                      \
    .pretokenizers = {{split_pattern, .pattern = BERT_PATTERN, .options = SPLIT_DROP_GAPS}},       \
    .decoding = {.join_with_spaces = true,                                                         \
                 .joins_continuations = true,                                                      \
                 .joins_punctuation = true},                                                       \
    .frame = {ROLE_CLS, {ROLE_SEP}}

#define XLM_ROBERTA_STEPS                                                                          \
    .model = MODEL_UNIGRAM, .model_file = "sentencepiece.bpe.model", .tokens = fairseq_tokens,     \
    .normalizers = {{.run = normalize_charsmap}},                                                  \
    .pretokenizers = {{.run = split_whitespace},                                                   \
                      {split_metaspace, .prepend = PREPEND_CONFIGURED,                             \
                       .options = METASPACE_SPLIT}},                                               \
    .prefix_space = true, .prefixes_all = true,                                                    \
    .decoding = {.marks_are_spaces = true, .drop_first_marks = true},                              \
    .frame = {ROLE_BOS, {ROLE_EOS}}, .pairs = PAIRS_ROBERTA

static const TokenizerClass classes[] = {
    {
        .names = "PreTrainedTokenizer TokenizersBackend PythonBackend BloomTokenizer MT5Tokenizer",
        .model = MODEL_OF_FILE,
        .tokens = no_tokens,
    },
    {
        .names = "T5Tokenizer",
        .model_types = "t5 mt5",
        .model = MODEL_UNIGRAM,
        .model_file = "spiece.model",
        .layout = LAYOUT_T5,
        .tokens = t5_tokens,
        .normalizers = {{.run = normalize_charsmap}},
        .pretokenizers = {{.run = split_whitespace}, {split_metaspace, .options = METASPACE_SPLIT}},
        .decoding = {.marks_are_spaces = true, .drop_first_marks = true},
        .frame = {.after = {ROLE_EOS}},
    },
    {
        .names = "ByT5Tokenizer",
        .model = MODEL_BYTES,
        .layout = LAYOUT_BYT5,
        .tokens = t5_tokens,
        .decoding = {.bytes = BYTES_VALID},
        .frame = {.after = {ROLE_EOS}},
    },
    {
        .names = "PegasusTokenizer",
        .model_types = "pegasus",
        .model = MODEL_UNIGRAM,
        .model_file = "spiece.model",
        .layout = LAYOUT_PEGASUS,
        .tokens = pegasus_tokens,
        .normalizers = {{.run = normalize_charsmap},
                        {normalize_replace, "[ \\n]{2,}|\\n", .content = " "}},
        .pretokenizers = {{split_metaspace, .options = METASPACE_SPLIT}},
        .decoding = {.marks_are_spaces = true, .drop_first_marks = true},
        .frame = {.after = {ROLE_EOS}},
    },
    {
        .names = "MBartTokenizer",
        .model_types = "mbart",
        .model = MODEL_UNIGRAM,
        FAIRSEQ_VOCABULARY,
        .pretokenizers = {{.run = split_whitespace}, {split_metaspace, .options = METASPACE_SPLIT}},
        .decoding = {.marks_are_spaces = true, .drop_first_marks = true},
        .frame = {.after = {ROLE_EOS, ROLE_LANGUAGE}},
        .language_shape = "[a-z][a-z]*_[A-Z][A-Z]",
        .languages = MBART_LANGUAGES,
    },
    {
        .names = "MBart50Tokenizer",
        .model = MODEL_UNIGRAM,
        FAIRSEQ_VOCABULARY,
        .normalizers = {{.run = normalize_charsmap}, {normalize_replace, " {2,}", .content = " "}},
        .pretokenizers = {{split_metaspace, .options = METASPACE_SPLIT}},
        .decoding = {.marks_are_spaces = true, .drop_first_marks = true},
        .frame = {ROLE_LANGUAGE, {ROLE_EOS}},
        .language_shape = "[a-z][a-z]*_[A-Z][A-Z]",
        .languages = mbart50_languages,
    },
    {
        .names = "NllbTokenizer",
        .model = MODEL_BPE,
        FAIRSEQ_VOCABULARY,
        .normalizers = {{.run = normalize_charsmap}, {normalize_replace, " {2,}", .content = " "}},
        .pretokenizers = {{split_metaspace, .options = METASPACE_SPLIT}},
        .mask_is_normalized = true,
        .has_unknown = true,
        .decoding = {.marks_are_spaces = true, .drop_first_marks = true},
        .frame = {ROLE_LANGUAGE, {ROLE_EOS}},
        .legacy_frame = {.after = {ROLE_EOS, ROLE_LANGUAGE}},
        .language_shape = "[a-z][a-z]*_[A-Z][a-z][a-z][a-z]",
    },
    {
        .names = "MarianTokenizer",
        .model_types = "marian",
        .model = MODEL_SENTENCEPIECE,
        .model_file = "source.spm",
        .target_file = "target.spm",
        .tokens = t5_tokens,
        .has_tags = true,
        .decoding = {.marks_are_spaces = true, .bytes = BYTES_SINGLE, .trim = true},
        .frame = {.after = {ROLE_EOS}},
        .max_length = 512,
    },
    {
        .names = "M2M100Tokenizer",
        .model_types = "m2m_100",
        .model = MODEL_SENTENCEPIECE,
        .model_file = "sentencepiece.bpe.model",
        .tokens = m2m100_tokens,
        .decoding = {.marks_are_spaces = true, .bytes = BYTES_SINGLE, .trim = true},
        .frame = {ROLE_LANGUAGE, {ROLE_EOS}},
        .language_shape = "__[a-z]*__",
        .languages = m2m100_languages,
        .wmt21_languages = "en ha is ja cs ru zh de",
    },
    {
        .names = "GPT2Tokenizer",
        .model_types = "gpt2",
        .model = MODEL_BPE,
        .tokens = gpt2_tokens,
        GPT2_STEPS,
    },
    {
        .names = "WhisperTokenizer",
        .model_types = "whisper",
        .model = MODEL_BPE,
        .tokens = gpt2_tokens,
        GPT2_STEPS,
        .silent_shape = "<|[0-9]*.[0-9]*|>",
    },
    {
        .names = "BartTokenizer RobertaTokenizer",
        .model_types = "bart roberta",
        .model = MODEL_BPE,
        .tokens = fairseq_tokens,
        GPT2_STEPS,
        .frame = {ROLE_CLS, {ROLE_SEP}},
        .pairs = PAIRS_ROBERTA,
        .trims_ranges = true,
    },
    {
        .names = "BertTokenizer",
        .model_types = "bert",
        .tokens = bert_tokens,
        BERT_STEPS,
        .pairs = PAIRS_BERT,
        .gives_types = true,
    },
    {
        .names = "DistilBertTokenizer",
        .model_types = "distilbert",
        .tokens = bert_tokens,
        BERT_STEPS,
        .pairs = PAIRS_BERT,
    },
    {
        .names = "MPNetTokenizer",
        .model_types = "mpnet",
        .tokens = mpnet_tokens,
        .mask_takes_space = true,
        BERT_STEPS,
        .pairs = PAIRS_ROBERTA,
    },
    {
        .names = "XLMRobertaTokenizer",
        .model_types = "xlm-roberta",
        .layout = LAYOUT_FAIRSEQ,
        XLM_ROBERTA_STEPS,
    },
    {
        .names = "CamembertTokenizer",
        .model_types = "camembert",
        .layout = LAYOUT_CAMEMBERT,
        .mask_takes_space = true,
        XLM_ROBERTA_STEPS,
    },
    {
        .names = "Qwen2Tokenizer",
        .model_types = "qwen2",
        .model = MODEL_BPE,
        .tokens = qwen2_tokens,
        .normalizers = {{normalize_unicode, .options = UTF8PROC_COMPOSE}},
        .pretokenizers = {{split_pattern, .pattern = qwen2_pattern},
                          {prefix_space, .content = " ", .prepend = PREPEND_CONFIGURED},
                          {.run = spell_bytes}},
        .decoding = {.bytes = BYTES_ALPHABET},
    },
    {
        .names = "LlamaTokenizer",
        .model = MODEL_BPE,
        .model_file = "tokenizer.model",
        .tokens = llama_tokens,
        .pretokenizers = {{split_metaspace, .prepend = PREPEND_CONFIGURED}},
        .prefix_space = true,
        .byte_fallback = true,
        .decoding = {.marks_are_spaces = true, .bytes = BYTES_RUNS, .drop_first_space = true},
    },
};

const TokenizerClass *const generic_tokenizer_class = &classes[0];

static bool is_listed(const char *list, Span word)
{
    const Span text = span_of(list);
    for (size_t at = spaces_end(text, 0), end; at < text.size; at = spaces_end(text, end)) {
        end = word_end(text, at);
        if (span_equals(span_slice(text, at, end), word))
            return true;
    }
    return false;
}

const TokenizerClass *tokenizer_class_find(const char *name, const char *model_type, Error *err)
{
    /* transformers does not trust the name in these checkpoints. */
    const bool by_type = !name || is_listed("qwen2 modernbert", span_of(model_type));
    Span wanted = span_of(by_type ? model_type : name);
    if (!by_type && wanted.size > 4 && strcmp(name + wanted.size - 4, "Fast") == 0)
        wanted.size -= 4;
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        const char *list = by_type ? classes[i].model_types : classes[i].names;
        if (list && is_listed(list, wanted))
            return &classes[i];
    }
    if (by_type)
        return generic_tokenizer_class;
    error_format(err, ERR_UNSUPPORTED, "the tokenizer class '%s' is not supported", name);
    return NULL;
}
