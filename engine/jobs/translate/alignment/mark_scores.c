#include "engine/jobs/translate/alignment/mark_scores.h"

#include <math.h>

#define SIGN_WEIGHT 0.3
#define ANCHOR_WEIGHT 100.0
#define COPIED_CUT_GAIN 2.0
#define OTHER_SIGNS_COST 0.5 /* for each more or fewer at a pair's edge than in the source */
#define OTHER_SIDE_COST 0.01 /* of a space, for a point */
#define NO_SPACE_COST 1.0    /* beside a point, where the script or the source has none either */

enum {
    MOST_EDGE_SIGNS = 4
};

/* Of a glyph on a pair's side of a cut, counted from there. */
static GlyphKind inner_kind(const Words *words, size_t cut, MarkRole role, size_t depth)
{
    return role == ROLE_START ? words->glyphs[cut + depth].kind : kind_before(words, cut - depth);
}

static size_t count_edge_signs(const Words *words, size_t cut, MarkRole role)
{
    size_t count = 0;
    while (count < MOST_EDGE_SIGNS && inner_kind(words, cut, role, count) == GLYPH_SIGN)
        count++;
    return count;
}

static double edge_cost(const Words *target, size_t cut, MarkRole role, size_t source_signs)
{
    const GlyphKind inner = inner_kind(target, cut, role, 0);
    if (inner == GLYPH_SPACE || (inner == GLYPH_SIGN && source_signs == 0))
        return RAGGED_COST;
    return OTHER_SIGNS_COST *
           fabs((double)count_edge_signs(target, cut, role) - (double)source_signs);
}

static bool touches_space(const Words *words, size_t cut)
{
    return kind_before(words, cut) == GLYPH_SPACE || words->glyphs[cut].kind == GLYPH_SPACE;
}

static double point_cost(const WordLinks *links, size_t cut, size_t source_cut)
{
    const Words *target = &links->target;
    if (touches_space(target, cut)) {
        const bool followed_space = kind_before(&links->source, source_cut) == GLYPH_SPACE;
        return followed_space == (kind_before(target, cut) == GLYPH_SPACE) ? 0 : OTHER_SIDE_COST;
    }
    const GlyphKind next = target->glyphs[cut].kind;
    const bool starts_word = next == GLYPH_UNSPACED ||
                             (next == GLYPH_LETTER && kind_before(target, cut) == GLYPH_UNSPACED);
    if (starts_word)
        return NO_SPACE_COST;
    const bool is_like_source = !touches_space(&links->source, source_cut) &&
                                next == links->source.glyphs[source_cut].kind &&
                                kind_before(target, cut) == kind_before(&links->source, source_cut);
    return is_like_source ? 0 : RAGGED_COST;
}

/* For a cut inside a source word, as in "CO<sub>2</sub>": the same one in that word's likeliest
 * copy. Otherwise SIZE_MAX. */
static size_t find_copied_cut(const WordLinks *links, size_t source_cut)
{
    const Glyph glyph = links->source.glyphs[source_cut];
    if (!glyph.continues_word)
        return SIZE_MAX;
    const WordRange range = words_within(&links->source, glyph.at, glyph.at + 1);
    const Word *word = &links->source.words[range.first];
    size_t cut = SIZE_MAX;
    float best = 0;
    for (size_t i = 0; i < links->target.word_count; i++) {
        const Word *copy = &links->target.words[i];
        if (word_links_share(links, i, range) > best && word_is_copy(copy, word)) {
            best = word_links_share(links, i, range);
            cut = copy->first_glyph + source_cut - word->first_glyph;
        }
    }
    return cut;
}

/* A pair's marks are taken to be inside any spaces that it has at its edges. */
static size_t source_cut_of(const Words *source, MarkPlace place)
{
    if (place.role == ROLE_START)
        return words_cut_at(source, spaces_end(source->text, place.start));
    const bool trims = place.role == ROLE_END;
    return words_cut_at(source, trims ? spaces_start(source->text, 0, place.end) : place.end);
}

/* Above zero for a word that comes more from these source words than from the rest. */
static double gain_of(const WordLinks *links, size_t target, WordRange sources)
{
    const Word *word = &links->target.words[target];
    const double weight = word->anchor ? ANCHOR_WEIGHT : word->is_sign ? SIGN_WEIGHT : 1;
    return weight * (word_links_share(links, target, sources) - 0.5);
}

void mark_scores(const WordLinks *links, MarkPlace place, double *scores)
{
    const Words *target = &links->target;
    const WordRange sources = words_within(&links->source, place.start, place.end);
    const size_t source_cut = source_cut_of(&links->source, place);
    const size_t source_signs = count_edge_signs(&links->source, source_cut, place.role);
    const size_t copied_cut = find_copied_cut(links, source_cut);
    double gain_before = 0;
    for (size_t cut = 0, word = 0; cut <= target->glyph_count; cut++) {
        if (word < target->word_count && target->words[word].first_glyph < cut)
            gain_before += gain_of(links, word++, sources);
        scores[cut] = place.role == ROLE_START ? -gain_before : gain_before;
        if (cut == copied_cut)
            scores[cut] += COPIED_CUT_GAIN;
        else if (target->glyphs[cut].continues_word)
            scores[cut] -= SPLIT_WORD_COST;
        else if (place.role == ROLE_POINT)
            scores[cut] -= point_cost(links, cut, source_cut);
        else
            scores[cut] -= edge_cost(target, cut, place.role, source_signs);
    }
}
