/* With BEAMD_TEST_UPDATE set, this rewrites the table in the docs. */
#include "engine/base/buffer.h"
#include "engine/ops/registry.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

enum {
    MOST_OPERATORS = 512
};

static int by_name(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* The length of what heads an operator's row: its domain, or else its first letter. */
static int heading_size(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? (int)(dot - name) : 1;
}

static void write_table(Buffer *table)
{
    const char *names[MOST_OPERATORS] = {"Constant"}; /* which the importer handles */
    size_t count = 1;
    for (; op_at(count - 1); count++) {
        require(count < MOST_OPERATORS, "raise MOST_OPERATORS");
        names[count] = op_at(count - 1)->name;
    }
    qsort(names, count, sizeof *names, by_name);
    buffer_printf(table, "| | The %zu operators |\n|---|---", count);
    for (size_t i = 0; i < count; i++) {
        const int size = heading_size(names[i]);
        const char *name = names[i] + (size > 1 ? size + 1 : 0);
        if (i == 0 || strncmp(names[i], names[i - 1], (size_t)size) != 0)
            buffer_printf(table, "%s|\n| %.*s | %s", i ? " " : "", size, names[i], name);
        else
            buffer_printf(table, ", %s", name);
    }
    buffer_append_text(table, " |");
}

static void test_each_name_finds_its_own_operator(void **state)
{
    (void)state;
    for (size_t i = 0; op_at(i); i++)
        require(op_find(op_at(i)->name) == op_at(i), "%s is defined twice", op_at(i)->name);
    assert_null(op_find("add"));
}

static void test_the_docs_list_every_operator(void **state)
{
    (void)state;
    Error err;
    FileBytes file;
    Buffer page = {0};
    assert_ok(file_read("docs/operators.md", &file, &err), err);
    buffer_append(&page, file.data, file.size);
    file_bytes_free(&file);
    const char *text = buffer_text(&page);
    const char *start = strstr(text, "| | The ");
    const char *end = start ? strstr(start, "\n\n") : NULL;
    require(end, "docs/operators.md has no table");

    Buffer wanted = {0};
    buffer_append(&wanted, text, (size_t)(start - text));
    write_table(&wanted);
    buffer_append_text(&wanted, end);
    if (getenv("BEAMD_TEST_UPDATE"))
        scratch_write("docs", "operators.md", wanted.data, wanted.size);
    else
        require(strcmp(text, buffer_text(&wanted)) == 0,
                "docs/operators.md is out of date; run BEAMD_TEST_UPDATE=1 make test ONLY=ops");
    buffer_free(&wanted);
    buffer_free(&page);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_name_finds_its_own_operator),
        cmocka_unit_test(test_the_docs_list_every_operator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
