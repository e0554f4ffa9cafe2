/* How the playground's files are served. check_playground.py tests the page in a browser. */
#include <dirent.h>
#include <stdio.h>

#include "tests/support/client.h"
#include "tests/support/testing.h"

#define SOURCES "api/playground"

static void serves_each_source_file_without_a_key(void **state)
{
    (void)state;
    TestServer *server = server_start(ARGS(TINY_T5, "--api-key=sesame"));
    DIR *folder = opendir(SOURCES);
    require(folder, "cannot list " SOURCES);
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (entry->d_name[0] == '.' || path_has_suffix(entry->d_name, ".c"))
            continue;
        char path[PATH_MAX];
        snprintf(path, sizeof path, SOURCES "/%s", entry->d_name);
        Buffer source = read_whole_file(path);
        const bool is_page = strcmp(entry->d_name, "index.html") == 0;
        const Answer *answer = http_get(server, is_page ? "/" : strchr(path, '/'));
        assert_string_equal(buffer_text(&answer->body), buffer_text(&source));
        assert_contains(http_header(server, "Content-Security-Policy"), "default-src 'none'");
        assert_string_equal(http_header(server, "X-Content-Type-Options"), "nosniff");
        buffer_free(&source);
        count++;
    }
    closedir(folder);
    assert_true(count > 1);
    assert_error(http_get(server, "/playground/absent.js"), 404, "no such file");

    Buffer printed = read_whole_file(server->program.out_path.text);
    char line[64];
    snprintf(line, sizeof line, "\nPlayground: http://127.0.0.1:%s/\n", server->port);
    assert_contains(buffer_text(&printed), line);
    buffer_free(&printed);
    server_stop(server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(serves_each_source_file_without_a_key)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
