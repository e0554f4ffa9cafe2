#include "tests/engine/kernels/checks.h"
#include "tests/support/testing.h"

static void every_set_agrees_with_the_scalar_references(void **state)
{
    (void)state;
    for (size_t i = 0; kernels_available(i); i++) {
        const Check check = check_all(kernels_available(i));
        assert_true(check.comparisons > 0);
        assert_int_equal(check.failures, 0);
    }
}

static void a_set_is_chosen_by_name(void **state)
{
    (void)state;
    Error err;
    assert_ptr_equal(kernels_select("auto", &err), kernels_available(0));
    assert_string_equal(kernels_select("Portable", &err)->name, "portable");
    assert_refused(kernels_select("mmx", &err), err, ERR_INVALID, "portable");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_set_agrees_with_the_scalar_references),
        cmocka_unit_test(a_set_is_chosen_by_name),
    };
    return cmocka_run_group_tests_name("kernels", tests, NULL, NULL);
}
