#include "engine/text/match/phrases.h"
#include "tests/support/testing.h"

/* The list's items have bars between them. */
static size_t split_entries(const char *list, TrieEntry *out, bool numbered)
{
    const Span all = span_of(list);
    size_t count = 0;
    for (size_t at = 0, end; at < all.size; at = end + 1, count++) {
        end = span_find(all, at, span_of("|"));
        out[count] = (TrieEntry){span_slice(all, at, end), numbered ? (int32_t)count : 0};
    }
    return count;
}

static void phrases_are_found_as_whole_words(void **state)
{
    (void)state;
    static const struct {
        const char *phrases;
        const char *text;
        bool is_loose;
        size_t found;
    } cases[] = {
        {"cat", "cat", false, 1},
        {"cat", "(a cat's)", false, 1},
        {"cat", "concat cats cat2 caté", false, 0},
        {"cat", "Cat", false, 0},
        {"été|straße", "ÉTÉ, STRAẞE", true, 2},
        {"οδος", "ΟΔΟΣ", true, 1},
        {"New York", "new \n york", true, 1},
        {"New York", "New  York", false, 0},
        {"New York|York|New York City|New", "in New York Cit", false, 3},
        {"a a b", "a a a b", false, 1},
        {"C++|.NET", "C++11 and ASP.NET", false, 2},
        {"C++", "ObjC++", false, 0},
        {"服务|beamd", "用beamd的服务器", false, 2},
        {"서버", "서버를", false, 1},
        {"cafe", "cafe\xCC\x81", false, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Error err;
        Arena arena = {0};
        TrieEntry entries[4];
        Phrases phrases = {.is_loose = cases[i].is_loose};
        const size_t count = split_entries(cases[i].phrases, entries, true);
        assert_ok(phrases_build(&phrases, entries, count, &arena, &err), err);
        const size_t found = phrases_count_in(&phrases, span_of(cases[i].text));
        require(found == cases[i].found, "%zu found in '%s'", found, cases[i].text);
        arena_free(&arena);
    }
}

static void a_scan_holds_back_what_may_begin_a_key(void **state)
{
    (void)state;
    static const struct {
        const char *keys;
        const char *text;
        bool found;
        size_t clear;
    } cases[] = {
        {"abc", "xxab", false, 2},  {"abc", "xxabx", false, 5},  {"aab", "aaaa", false, 2},
        {"abc|b", "xabc", true, 1}, {"abcd|b", "xabc", true, 1}, {"b|c", "abcb", true, 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Error err;
        Arena arena = {0};
        TrieEntry entries[2];
        const Automaton *automaton =
            automaton_build(entries, split_entries(cases[i].keys, entries, false), &arena, &err);
        assert_ok(automaton, err);
        AutomatonScan scan = {0};
        for (const char *at = cases[i].text; *at; at++)
            automaton_scan(automaton, &scan, (Span){at, 1});
        assert_int_equal(scan.found, cases[i].found);
        assert_int_equal(automaton_clear_size(automaton, &scan), cases[i].clear);
        arena_free(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(phrases_are_found_as_whole_words),
        cmocka_unit_test(a_scan_holds_back_what_may_begin_a_key),
    };
    return cmocka_run_group_tests_name("phrases", tests, NULL, NULL);
}
