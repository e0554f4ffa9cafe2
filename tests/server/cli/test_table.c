/* beamd run on CSV files, with the models of tests/fixtures/make_table_cases.py. */
#include "engine/base/sizes.h"
#include "tests/support/program.h"
#include "tests/support/testing.h"

#define RUN(model, ...)                                                                            \
    ARGS("run", "--threads=1", (ONNX_MODELS "/cases/table_" model ".onnx"), ##__VA_ARGS__)
#define HEADINGS "label,chance_007,chance_=yes\n"
#define NO "\"007\",0.75,0.25\n"
#define YES "\"'=yes\",0.25,0.75\n"

static void assert_fails(const char *const *arguments, const char *input, const char *output,
                         const char *message)
{
    Finished finished = program_run(arguments, input);
    assert_int_equal(finished.status, 1);
    assert_string_equal(buffer_text(&finished.out), output);
    assert_contains(buffer_text(&finished.err), message);
    finished_free(&finished);
}

static void reads_files_as_spreadsheets_save_them(void **state)
{
    (void)state;
    const char *const files[] = {
        "1000.5,2,0\n-0.25,0,1",
        "a,b,c\n1000.5,2,0\n-.25,0,1\n",
        "\xEF\xBB\xBFReport 2024;;\r\n;;\r\na;b;c\r\n1.000,5;2;0\r\n\r\n-0,25;0;1\r\n;;\r\n",
        "sep=;\ra;b;c\r1\u00A0000,50;2,0;FALSE\r\u22122,5E-01;0;true\r",
        "Title\n\"a\"\t\"b\"\t\"c\"\n1,000.5\t 2 \t0\n-0.25\t0\t+1\n",
        ",0,1,2\n0,1000.5,2,0\n1,-0.25,0,1\n",
        "\"1000,5\",2,0,\n\"-0,25\",0,1,\n",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_prints(RUN("sum"), files[i], "total\n1020.5\n99.75\n");
}

static void finds_columns_by_name_and_keeps_text_as_text(void **state)
{
    (void)state;
    const char *file = "People\nCITY;id;children;Age (years)\nOslo;@a;0;2,5\nKöln, DE;-1;2;\n";
    assert_prints(RUN("people"), file, HEADINGS NO YES);
    assert_prints(RUN("people", "--keep", "id,city"), file,
                  "id,city," HEADINGS "\"'@a\",Oslo," NO "\"-1\",\"Köln, DE\"," YES);
    assert_prints(RUN("people"), "3,1,Oslo\n", HEADINGS YES);
    assert_prints(RUN("sets"), "x\n1\n2\n3\n2.5\n", "y\n10.0\n20.0\n10.0\n30.0\n");
    assert_prints(RUN("map"), "b,a\n1,0.5\n", "total\n10.5\n");
    assert_prints(RUN("sum", "--columns", "z,y,x"), "x,y,z,id\n1,2,3.5,a\n", "total\n123.5\n");
    assert_prints(RUN("texts"), "text\nÉté, été\n", "counts_0,counts_1\n0.0,2.0\n");
}

static void a_row_that_fails_keeps_its_place(void **state)
{
    (void)state;
    assert_fails(RUN("people"), "1,0,Rome\n1,0,Oslo\n", HEADINGS ",,\n" NO,
                 "'Rome' is not a category");
    assert_fails(RUN("people"), "1,0,Oslo\n1,0.5,Oslo\n3,0,Oslo\n", HEADINGS NO ",,\n" YES,
                 "line 2: column 'children': '0.5' does not fit INT64");
    assert_fails(RUN("sum"), "1.2.3,0,0\n0.5,0,0\n", "total\n\"\"\n0.5\n",
                 "line 1: column 1: '1.2.3' is not a number");
    assert_fails(RUN("sum"), "0.5,0,0\n1,,0\n", "total\n0.5\n\"\"\n", "line 2: a value is missing");
    assert_fails(RUN("sum"), "0.5,0,0\n1,0\n", "total\n0.5\n\"\"\n", "line 2: it has only 2");
}

static void refuses_what_is_unclear(void **state)
{
    (void)state;
    assert_fails(RUN("sum"), "1.234;0;0\n", "", "'1.234' may be 1.234 or 1234");
    assert_prints(RUN("sum", "--decimal", ","), "1.234;0,5;0\n", "total\n1239.0\n");
    assert_fails(RUN("sum"), "id,a,b,c\n7,1,2,3\n", "",
                 "line 2 has 4 columns, but the model takes 3");
    assert_fails(RUN("people"), "city,age,children\nOslo,1,1\n", "",
                 "line 1 has no column named 'Age__years_'");
    assert_fails(RUN("map"), "a,b,a\n1,2,3\n", "", "2 columns are named 'a'");
    assert_fails(RUN("sum"), "a,b,c\n", "", "no rows of data");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_files_as_spreadsheets_save_them),
        cmocka_unit_test(finds_columns_by_name_and_keeps_text_as_text),
        cmocka_unit_test(a_row_that_fails_keeps_its_place),
        cmocka_unit_test(refuses_what_is_unclear),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
