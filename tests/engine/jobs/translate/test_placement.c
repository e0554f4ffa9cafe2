/* Marks are written here as brackets, and points as bars. A run of Qs is an anchor for the run
 * of that length on the other side. */
#include <ctype.h>
#include <math.h>

#include "engine/jobs/translate/alignment/placement.h"
#include "tests/support/testing.h"

#define PREFIX "translate English to German: "
#define OPENERS "[{<"
#define CLOSERS "]}>"

enum {
    MOST_MARKS = 64,
    MOST_ANCHORS = 4,
    ROUNDS = 3000,
};

static Tokenizer *tokenizer;

typedef struct {
    Buffer text;
    Mark marks[MOST_MARKS];
    char signs[MOST_MARKS]; /* by id */
    size_t count;
} Marked;

static Marked read_marked(const char *text)
{
    Marked marked = {0};
    for (; *text; text++) {
        if (!strchr(OPENERS CLOSERS "|", *text)) {
            buffer_append(&marked.text, text, 1);
            continue;
        }
        const InlineKind kind = *text == '|'             ? INLINE_POINT
                                : strchr(OPENERS, *text) ? INLINE_OPEN
                                                         : INLINE_CLOSE;
        marked.signs[marked.count] = *text;
        marked.marks[marked.count] = (Mark){kind, marked.text.size, marked.count};
        marked.count++;
    }
    return marked;
}

static Span text_of(const Buffer *buffer)
{
    return (Span){buffer_text(buffer), buffer->size};
}

static Buffer write_marked(Span text, const Marked *marked)
{
    Buffer out = {0};
    size_t at = 0;
    for (const Mark *mark = marked->marks; mark < marked->marks + marked->count; mark++) {
        assert_in_range(mark->at, at, text.size);
        buffer_append(&out, text.data + at, mark->at - at);
        buffer_append(&out, &marked->signs[mark->id], 1);
        at = mark->at;
    }
    buffer_append(&out, text.data + at, text.size - at);
    return out;
}

static size_t find_run(Span text, size_t count)
{
    size_t at = strcspn(text.data, "Q");
    while (at < text.size && strspn(text.data + at, "Q") != count) {
        at += strspn(text.data + at, "Q");
        at += strcspn(text.data + at, "Q");
    }
    return at;
}

static size_t find_anchors(Span source, Span target, Anchor *anchors)
{
    size_t count = 0;
    for (size_t size = 1; size <= MOST_ANCHORS; size++) {
        const size_t from = find_run(source, size), to = find_run(target, size);
        if (from < source.size && to < target.size)
            anchors[count++] = (Anchor){from, from + size, to, to + size};
    }
    return count;
}

/* Tokens, with the number of each one's word, as spaces part them; -1 for those of no word. */
typedef struct {
    TokenList tokens;
    TokenList words;
} Encoded;

/* In lower case, as a job may have a model read a text. */
static void encode_as(Encoded *out, Span text, Token word, bool bare)
{
    Error err;
    char lower[64];
    assert_true(text.size < sizeof lower);
    for (size_t i = 0; i < text.size; i++)
        lower[i] = (char)tolower((unsigned char)text.data[i]);
    assert_ok(tokenizer_encode(tokenizer, lower, text.size, &(EncodeOptions){.bare = bare},
                               &out->tokens, NULL, &err),
              err);
    while (out->words.count < out->tokens.count)
        assert_ok(token_list_append(&out->words, &word, 1, &err), err);
}

static Encoded encode(const char *prefix, Span text)
{
    Encoded out = {0};
    encode_as(&out, span_of(prefix), -1, true);
    Token word = 0;
    for (size_t at = 0; at < text.size; at = spaces_end(text, word_end(text, at)))
        encode_as(&out, span_slice(text, at, word_end(text, at)), word++, true);
    encode_as(&out, span_of(""), -1, false);
    return out;
}

/* `origins` has a digit for each target word: the source word that it comes from. As in a real
 * model, most of the attention goes to the prefix and the end. */
static void attend_to(const char *origins, const Encoded *source, const Encoded *target,
                      float *weights)
{
    for (size_t row = 1; row < target->tokens.count; row++) {
        const Token origin = origins[target->words.ids[row - 1]] - '0';
        for (size_t column = 0; column < source->tokens.count; column++) {
            const Token word = source->words.ids[column];
            weights[row * source->tokens.count + column] = word < 0         ? 0.1F
                                                           : word == origin ? 0.05F
                                                                            : 0.002F;
        }
    }
}

static void attend_wildly(Random *random, float *weights, size_t count)
{
    static const float values[] = {0, 0, 0, 1e-30F, 0.01F, 0.3F, 1, -1, NAN, INFINITY};
    for (size_t i = 0; i < count; i++)
        weights[i] = values[random_below(random, COUNT_OF(values))];
}

/* The attention follows `origins`, or is random, or with neither there is none. */
static Buffer place(Marked *marked, Span target, const char *origins, Random *random)
{
    const Span source = text_of(&marked->text);
    Encoded read = encode(PREFIX, source), written = encode("", target);
    float *weights = calloc(read.tokens.count * written.tokens.count, sizeof *weights);
    require(weights, "no memory");
    if (origins)
        attend_to(origins, &read, &written, weights);
    else if (random)
        attend_wildly(random, weights, read.tokens.count * written.tokens.count);
    Anchor anchors[MOST_ANCHORS];
    const SentencePair pair = {
        .source = {source, read.tokens.ids, read.tokens.count},
        .target = {target, written.tokens.ids, written.tokens.count},
        .tokenizer = tokenizer,
        .attention = {origins || random ? weights : NULL, written.tokens.count, read.tokens.count},
        .anchors = anchors,
        .anchor_count = find_anchors(source, target, anchors)};
    Error err;
    assert_ok(place_marks(&pair, marked->marks, marked->count, &err), err);
    free(weights);
    token_list_free(&read.tokens);
    token_list_free(&read.words);
    token_list_free(&written.tokens);
    token_list_free(&written.words);
    return write_marked(target, marked);
}

typedef struct {
    const char *source;
    const char *target;
    const char *origins;
} Example;

static void check_examples(const Example *examples, size_t count)
{
    for (const Example *example = examples; example < examples + count; example++) {
        Marked source = read_marked(example->source), target = read_marked(example->target);
        Buffer found = place(&source, text_of(&target.text), example->origins, NULL);
        assert_string_equal(buffer_text(&found), example->target);
        buffer_free(&found);
        buffer_free(&source.text);
        buffer_free(&target.text);
    }
}

static void marks_follow_the_attention(void **state)
{
    (void)state;
    static const Example examples[] = {
        {"we have [seen] the {old house}", "wir haben das {alte Haus} [gesehen]", "013452"},
        {"[the {red} <car>] stops", "[la <voiture> {rouge}] attend", "0213"},
        {"open the [file] system now", "jetzt das [Dateisystem] laden", "4120"},
        {"it is [good ]here.", "hier ist es \"[gut]\".", "3102"},
        {"see [part \"one\"].", "lies [Teil \"eins\"].", "012"},
        {"we have| seen the house| today", "wir haben| das Haus gesehen| heute", "013425"},
        {"we |sleep here", "nous allons |dormir ici", "0012"},
        {"see [one| two] three", "drei sieh [eins| zwei]", "3012"},
        /* These would change places, but for the points in them or a pair that is left open. */
        {"[red|] {car|}", "[voiture|] {rouge|}", "10"},
        {"[red] {car", "[voiture] {rouge", "10"},
        {"THE [OLD] HOUSE IS HERE", "HIER STEHT DAS [ALTE] HAUS", "43012"},
        {"\u00BD \u0141\u0141 [old] \uFB01ne house", "Haus fein \u0141 12 [alt]", "43102"},
    };
    check_examples(examples, COUNT_OF(examples));
}

static void copies_anchors_and_position_serve_without_attention(void **state)
{
    (void)state;
    static const Example examples[] = {
        {"[Anna] has paid for it with {42} coins", "Mit {42} Talern hat es [Anna] bezahlt", NULL},
        {"[Q] comes before {QQ}", "Nach {QQ} kommt erst [Q]", NULL},
        {"it emits CO[2] daily", "CO[2] wird oft frei", NULL},
        {"one [two three] four", "eins [zwei drei] vier", NULL},
        {"one [two] three", "\u4E00[\u4E8C]\u4E09", NULL},
        {"one| two", "\u4E00|\u4E8C", NULL},
        {"take [3.5] of it", "[3,5] davon", NULL},
        {"[file] {system}", "[A]{B}", NULL},
        {"one two three| four", "Alles|", NULL},
        {"|<>one two|", "|<>eins zwei|", NULL},
        {"[one] two|", "[]|", NULL},
    };
    check_examples(examples, COUNT_OF(examples));
}

static void a_crowd_of_marks_keeps_its_order(void **state)
{
    (void)state;
    enum {
        CROWD = 100000
    };
    static Mark marks[CROWD];
    for (size_t i = 0; i < CROWD; i++)
        marks[i] = (Mark){i < CROWD / 2 ? INLINE_OPEN : INLINE_CLOSE, i < CROWD / 2 ? 0 : 3, i};
    const SentencePair pair = {.source.text = span_of("one"), .target.text = span_of("eins")};
    Error err;
    assert_ok(place_marks(&pair, marks, CROWD, &err), err);
    for (size_t i = 0; i < CROWD; i++) {
        assert_int_equal(marks[i].id, i);
        assert_int_equal(marks[i].at, i < CROWD / 2 ? 0 : 4);
    }
}

static void append_word(Random *random, Buffer *out)
{
    static const char *const words[] = {
        "house",           "Haus",  "the", "42", "a", "garden", "gr\u00FC\u00DFe",
        "e\u0301te\u0301", "\u5BB6"};
    buffer_append_text(out, words[random_below(random, COUNT_OF(words))]);
}

static void append_gap(Random *random, Buffer *out)
{
    static const char *const gaps[] = {" ", " ", " ", ", ", " (", "\" ", "\u00A0", " \U0001F60A "};
    buffer_append_text(out, gaps[random_below(random, COUNT_OF(gaps))]);
}

/* Words with marks between them. Pairs start and end at words; some have no partner. */
static Marked random_source(Random *random)
{
    Buffer text = {0};
    for (size_t word = 0, count = 1 + random_below(random, 8); word < count; word++) {
        for (size_t i = 0; i < 3 && random_below(random, 3) == 0; i++)
            buffer_append_text(&text, random_below(random, 4) ? "[" : "|");
        if (word == 2)
            buffer_append_text(&text, "QQQ");
        else
            append_word(random, &text);
        for (size_t i = 0; i < 3 && random_below(random, 3) == 0; i++)
            buffer_append_text(&text, random_below(random, 4) ? "]" : "|");
        append_gap(random, &text);
    }
    const Marked marked = read_marked(buffer_text(&text));
    buffer_free(&text);
    return marked;
}

static Buffer random_target(Random *random, size_t words)
{
    Buffer text = {0};
    for (size_t word = 0, anchor = random_below(random, 20); word < words; word++) {
        if (word == anchor)
            buffer_append_text(&text, "QQQ");
        else
            append_word(random, &text);
        append_gap(random, &text);
    }
    return text;
}

/* By id: where a mark is, its partner, and the innermost pair around it. */
typedef struct {
    size_t at[MOST_MARKS];
    size_t partner[MOST_MARKS]; /* itself, if it has none */
    size_t parent[MOST_MARKS];
    size_t ordered[MOST_MARKS]; /* the ids of those with no partner */
    size_t ordered_count;
} Structure;

static Structure structure_of(const Marked *marked)
{
    Structure found = {0};
    size_t open[MOST_MARKS + 1] = {MOST_MARKS}, depth = 0;
    for (const Mark *mark = marked->marks; mark < marked->marks + marked->count; mark++) {
        found.at[mark->id] = mark->at;
        found.partner[mark->id] = mark->id;
        found.parent[mark->id] = open[depth];
        if (mark->kind == INLINE_OPEN) {
            open[++depth] = mark->id;
        } else if (mark->kind == INLINE_CLOSE && depth > 0) {
            found.partner[mark->id] = open[depth];
            found.partner[open[depth--]] = mark->id;
        } else if (mark->kind == INLINE_CLOSE) {
            open[0] = MOST_MARKS + 1 + mark->id; /* all so far was inside it */
        }
    }
    for (const Mark *mark = marked->marks; mark < marked->marks + marked->count; mark++) {
        if (found.partner[mark->id] == mark->id)
            found.ordered[found.ordered_count++] = mark->id;
    }
    return found;
}

static bool is_word_char(Span text, size_t at)
{
    const int32_t code = at < text.size ? char_at(text, at) : ' ';
    return !char_is_space(code) && code != 0x1F60A && !(code < 0x80 && strchr(",(\"", code));
}

static bool follows_word_char(Span text, size_t at)
{
    return at > 0 && is_word_char(text, char_start(text, at));
}

static bool has_word(Span text, size_t start, size_t end)
{
    while (start < end && !is_word_char(text, start))
        start = char_end(text, start);
    return start < end;
}

static bool has_whole_words(const Marked *source, const Structure *before, Span target,
                            const Structure *after)
{
    bool ok = true;
    for (size_t id = 0; id < source->count; id++) {
        const size_t start = after->at[id], end = after->at[after->partner[id]];
        ok &= !is_word_char(target, start) || !follows_word_char(target, start);
        if (after->partner[id] > id)
            ok &= start < end && is_word_char(target, start) && follows_word_char(target, end);
    }
    const Span text = text_of(&source->text);
    for (size_t i = 0, from = 0, to = 0; i <= before->ordered_count; i++) {
        const bool is_end = i == before->ordered_count;
        const size_t source_at = is_end ? text.size : before->at[before->ordered[i]];
        const size_t target_at = is_end ? target.size : after->at[before->ordered[i]];
        ok &= !has_word(text, from, source_at) || has_word(target, to, target_at);
        from = source_at;
        to = target_at;
    }
    return ok;
}

static void any_attention_gives_a_valid_answer(void **state)
{
    (void)state;
    Random random = {15};
    for (size_t round = 0; round < ROUNDS; round++) {
        Marked source = random_source(&random);
        const Structure before = structure_of(&source);
        const size_t words = random_below(&random, 16);
        Buffer target = random_target(&random, words);
        Buffer shown = write_marked(text_of(&source.text), &source);
        Buffer found = place(&source, text_of(&target), NULL, round % 4 ? &random : NULL);
        const Structure after = structure_of(&source);

        assert_memory_equal(after.partner, before.partner, sizeof after.partner);
        assert_memory_equal(after.parent, before.parent, sizeof after.parent);
        assert_memory_equal(after.ordered, before.ordered, sizeof after.ordered);
        for (size_t id = 0; id < source.count; id++)
            assert_int_not_equal(buffer_text(&target)[after.at[id]] & 0xC0, 0x80);
        assert_true(!strchr(buffer_text(&found), 'Q') || strstr(buffer_text(&found), "QQQ"));
        require(words <= size_min(source.count, 8) ||
                    has_whole_words(&source, &before, text_of(&target), &after),
                "'%s' gave '%s'", buffer_text(&shown), buffer_text(&found));
        buffer_free(&source.text);
        buffer_free(&target);
        buffer_free(&shown);
        buffer_free(&found);
    }
}

static int open_tokenizer(void **state)
{
    (void)state;
    Error err;
    return !tokenizer_open("tests/fixtures/checkpoints/t5", "t5", &tokenizer, &err);
}

static int close_tokenizer(void **state)
{
    (void)state;
    tokenizer_close(tokenizer);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(marks_follow_the_attention),
        cmocka_unit_test(copies_anchors_and_position_serve_without_attention),
        cmocka_unit_test(a_crowd_of_marks_keeps_its_order),
        cmocka_unit_test(any_attention_gives_a_valid_answer),
    };
    return cmocka_run_group_tests_name("placement", tests, open_tokenizer, close_tokenizer);
}
