#include <math.h>
#include <unistd.h>

#include "engine/base/random.h"
#include "engine/base/team.h"
#include "tests/support/testing.h"

enum {
    MOST_ITEMS = 200
};

static void count_visits(void *context, size_t begin, size_t end, size_t thread)
{
    (void)thread;
    int *visits = context;
    for (size_t i = begin; i < end; i++)
        visits[i]++;
}

static void each_item_is_done_exactly_once(void **state)
{
    (void)state;
    Random random = {1};
    for (size_t size = 1; size <= 5; size += 2) {
        Error err;
        Team *team = team_start(size, &err);
        assert_ok(team, err);
        for (int round = 0; round < 2000; round++) {
            int visits[MOST_ITEMS] = {0};
            const size_t items = random_below(&random, MOST_ITEMS);
            team_run(team, count_visits, visits, items, 1 + random_below(&random, 8));
            for (size_t i = 0; i < MOST_ITEMS; i++)
                require(visits[i] == (i < items), "item %zu was done %d times", i, visits[i]);
            if (round % 200 == 0)
                usleep(2000); /* long enough for the helpers to fall asleep */
        }
        team_stop(team);
    }
}

typedef struct {
    Team *team;
    int visits[MOST_ITEMS];
    int interrupts;
} Interrupter;

static void run_another_loop(void *context)
{
    Interrupter *interrupter = context;
    interrupter->interrupts++;
    team_set_deadline(interrupter->team, INFINITY);
    team_run(interrupter->team, count_visits, interrupter->visits, MOST_ITEMS, 3);
    team_set_deadline(interrupter->team, 0);
}

static void an_interrupted_loop_goes_on_where_it_was(void **state)
{
    (void)state;
    for (size_t size = 1; size <= 5; size += 2) {
        Error err;
        Interrupter interrupter = {.team = team_start(size, &err)};
        assert_ok(interrupter.team, err);
        team_on_deadline(interrupter.team, run_another_loop, &interrupter);
        team_set_deadline(interrupter.team, 0);
        int visits[MOST_ITEMS] = {0};
        team_run(interrupter.team, count_visits, visits, MOST_ITEMS, 1);
        assert_true(interrupter.interrupts > 0);
        for (size_t i = 0; i < MOST_ITEMS; i++) {
            assert_int_equal(visits[i], 1);
            assert_int_equal(interrupter.visits[i], interrupter.interrupts);
        }
        team_stop(interrupter.team);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_item_is_done_exactly_once),
        cmocka_unit_test(an_interrupted_loop_goes_on_where_it_was),
    };
    return cmocka_run_group_tests_name("team", tests, NULL, NULL);
}
