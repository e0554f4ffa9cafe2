#include <fcntl.h>
#include <unistd.h>

#include "server/hub/progress.h"
#include "tests/support/testing.h"

static void show_download(FILE *stream)
{
    require(stream, "cannot open a stream");
    Progress progress = progress_start(stream, "weights", 0, 200000000);
    for (int64_t done = 0; done <= 200000000; done += 1000000)
        progress_update(&progress, done);
    progress_end(&progress);
    fflush(stream);
}

static void shows_progress(void **state)
{
    (void)state;
    char text[4096] = "";
    FILE *stream = fmemopen(text, sizeof text, "w");
    show_download(stream);
    fclose(stream);
    assert_string_equal(text, "Downloading weights (200.0 MB)\n  25% of weights\n  50% of weights\n"
                              "  75% of weights\n  100% of weights\n");

    const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    require(terminal >= 0 && unlockpt(terminal) == 0, "cannot open a terminal");
    stream = fdopen(open(ptsname(terminal), O_WRONLY | O_NOCTTY), "w");
    show_download(stream);
    memset(text, 0, sizeof text);
    for (size_t size = 0; !strchr(text, '\n'); size = strlen(text))
        assert_true(read(terminal, text + size, sizeof text - 1 - size) > 0);
    assert_contains(text, "[####################] 100% of 200.0 MB");
    fclose(stream);
    close(terminal);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shows_progress),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
