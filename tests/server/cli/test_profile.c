/* beamd run --profile. */
#include <stdio.h>

#include "tests/support/program.h"
#include "tests/support/testing.h"

/* The tiny T5 is 24 wide, with 20 for attention, 36 for feed-forward, 142 tokens and two layers in
 * each stack. */
static void counts_the_products_of_a_step(void **state)
{
    (void)state;
    const double layer = 24 * 3 * 20 + 20 * 24 + 2 * 24 * 36;
    const double reading = 3 * 2 * (layer + 24 * 2 * 20);
    const double stepping = 2 * (layer + 2 * 24 * 20) + 24 * 142;

    Finished finished = program_run(
        ARGS("run", "--profile", TINY_T5, "--input", "input_ids=[[5, 6, 1]]", "--max-tokens=1"),
        "");
    assert_int_equal(finished.status, 0);
    assert_null(strstr(buffer_text(&finished.out), "Linear"));
    assert_non_null(strstr(buffer_text(&finished.err), "\nRoofline: "));
    char *field = strstr(buffer_text(&finished.err), "\nLinear ");
    assert_non_null(field);
    assert_int_equal(strtol(field + strlen("\nLinear"), &field, 10), 2 * (4 + 1) + 2 * 6 + 1);
    const double millions = strtod(strchr(field, '%') + 1, NULL);
    assert_float_equal(millions, 2 * (reading + stepping) / 1e6, 0.001);
    finished_free(&finished);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(counts_the_products_of_a_step)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
