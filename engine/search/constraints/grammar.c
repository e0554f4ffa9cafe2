#include "engine/search/constraints/grammar.h"

enum {
    /* How far into a token the listing looks. A regular expression reads all its text at each try.
     */
    JSON_DEPTH = 8,
    REGEX_DEPTH = 3,

    MOST_WORK = 50000000, /* which takes up to about half a second */
};

static bool read_schema(Grammar *grammar, const cJSON *schema, Arena *arena, Error *err)
{
    cJSON *parsed = NULL;
    if (cJSON_IsString(schema))
        schema = parsed = json_parse(schema->valuestring, strlen(schema->valuestring), err);
    grammar->shape = schema ? json_schema_compile(schema, arena, err) : NULL;
    cJSON_Delete(parsed);
    return grammar->shape;
}

static const char *find_clash(const GenerationOptions *options)
{
    if (options->regex && options->json_schema)
        return "regex";
    if (options->choices.count > 0)
        return "choices";
    return options->stop.count > 0 ? "stop" : NULL;
}

bool grammar_read(Grammar *grammar, const GenerationOptions *options, const Tokenizer *tokenizer,
                  Arena *arena, Error *err)
{
    if (!options->regex && !options->json_schema)
        return true;
    const char *name = grammar->parameter = options->json_schema ? "json_schema" : "regex";
    const char *clash = find_clash(options);
    if (clash)
        return error_set(err, ERR_INVALID, "'%s' decides the whole output, so leave out '%s'", name,
                         clash);
    if (options->eos_token_id.count == 0)
        return error_set(err, ERR_INVALID, "'%s' needs an 'eos_token_id' to end the output", name);
    const bool ok = options->json_schema
                        ? read_schema(grammar, options->json_schema, arena, err)
                        : whole_regex_compile(&grammar->regex, options->regex, err);
    if (!ok)
        return error_prefix(err, "'%s'", name);
    grammar->spellings = tokenizer_spellings(tokenizer, err);
    return grammar->spellings;
}

void grammar_free(Grammar *grammar)
{
    whole_regex_free(&grammar->regex);
}

void parse_start(const Grammar *grammar, Parse *parse)
{
    parse->is_begun = false;
    parse->work = 0;
    parse->regex = (RegexPrefix){0};
    json_prefix_start(&parse->json, grammar->shape);
}

void parse_copy(const Grammar *grammar, Parse *to, const Parse *from)
{
    to->is_begun = from->is_begun;
    if (grammar->shape)
        json_prefix_copy(&to->json, &from->json);
    else
        regex_prefix_copy(&to->regex, &from->regex);
}

void parse_free(Parse *parse)
{
    regex_prefix_free(&parse->regex);
}

bool parse_is_spent(const Parse *parse)
{
    return parse->work > MOST_WORK;
}

static void collect_work(Parse *parse)
{
    parse->work += parse->json.work + parse->regex.work;
    parse->json.work = parse->regex.work = 0;
}

bool parse_read(const Grammar *grammar, Parse *parse, Span bytes)
{
    if (parse_is_spent(parse))
        return false;
    const bool is_first = !parse->is_begun && bytes.size > 0;
    parse->is_begun |= is_first;
    if (is_first && grammar->skips_first_space && bytes.data[0] == ' ')
        bytes = span_from(bytes, 1);
    const bool fits = grammar->shape ? json_prefix_read(&parse->json, bytes)
                                     : regex_prefix_read(&grammar->regex, &parse->regex, bytes);
    collect_work(parse);
    return fits;
}

bool parse_is_whole(const Grammar *grammar, Parse *parse)
{
    const bool is_whole = grammar->shape ? json_prefix_is_whole(&parse->json)
                                         : regex_prefix_is_whole(&grammar->regex, &parse->regex);
    collect_work(parse);
    return is_whole;
}

/* A walk through the spellings as a tree, which leaves each branch where the text would fail. */
typedef struct {
    const Grammar *grammar;
    bool drops_space;
    size_t vocabulary;
    Token *out;
    size_t count;
    size_t work;
    Parse parses[JSON_DEPTH]; /* by the depth of the byte that was last read */
} Listing;

/* The end of those that have the same byte at `depth` as the first has. */
static const Spelling *branch_end(const Spelling *begin, const Spelling *end, size_t depth)
{
    const char byte = begin->bytes.data[depth];
    while (end - begin > 1) {
        const Spelling *middle = begin + (end - begin) / 2;
        if (middle->bytes.data[depth] == byte)
            begin = middle;
        else
            end = middle;
    }
    return end;
}

static void list_branch(Listing *listing, const Parse *parse, const Spelling *begin,
                        const Spelling *end, size_t depth)
{
    const Grammar *grammar = listing->grammar;
    const bool is_deepest = depth == (grammar->shape ? JSON_DEPTH : REGEX_DEPTH);
    for (; begin < end && (is_deepest || begin->bytes.size == depth); begin++) {
        if ((size_t)begin->token < listing->vocabulary)
            listing->out[listing->count++] = begin->token;
    }
    for (const Spelling *next; begin < end; begin = next) {
        next = branch_end(begin, end, depth);
        const Span byte = span_slice(begin->bytes, depth, depth + 1);
        const bool is_dropped = listing->drops_space && depth == 0 && *byte.data == ' ';
        Parse *after = &listing->parses[depth];
        parse_copy(grammar, after, parse);
        after->work = listing->work;
        const bool fits = is_dropped || parse_read(grammar, after, byte);
        listing->work = after->work;
        if (fits)
            list_branch(listing, after, begin, next, depth + 1);
    }
}

size_t parse_list_next(const Grammar *grammar, Parse *parse, bool drops_space, size_t vocabulary,
                       Token *out)
{
    Listing listing; /* too large to zero at each step */
    listing.grammar = grammar;
    listing.drops_space = drops_space;
    listing.vocabulary = vocabulary;
    listing.out = out;
    listing.count = 0;
    listing.work = parse->work;
    for (size_t i = 0; i < JSON_DEPTH; i++)
        parse_start(grammar, &listing.parses[i]);
    const Spellings *all = grammar->spellings;
    list_branch(&listing, parse, all->items, all->items + all->count, 0);
    parse->work = listing.work;
    bool has_failed = false;
    for (size_t i = 0; i < JSON_DEPTH; i++) {
        has_failed |= parse_has_failed(&listing.parses[i]);
        parse_free(&listing.parses[i]);
    }
    return has_failed ? SIZE_MAX : listing.count;
}
