#include "tests/support/scratch.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>

#include "tests/support/testing.h"

static char root[] = "/tmp/beamd-test-XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_root(void)
{
    nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

Path scratch_folder(void)
{
    static bool has_root;
    if (!has_root) {
        assert_non_null(mkdtemp(root));
        atexit(remove_root);
        has_root = true;
    }
    Path folder = path_join(root, "XXXXXX");
    assert_non_null(mkdtemp(folder.text));
    return folder;
}

Path scratch_write(const char *folder, const char *name, const void *data, size_t size)
{
    const Path path = path_join(folder, name);
    FILE *file = fopen(path.text, "wb");
    require(file, "cannot write %s", path.text);
    assert_int_equal(fwrite(data, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return path;
}

Path scratch_copy(const char *source)
{
    const Path copy = scratch_folder();
    DIR *listing = opendir(source);
    require(listing, "cannot list %s", source);
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        const Path path = path_join(source, entry->d_name);
        if (!path_is_file(path.text))
            continue;
        FileBytes file;
        Error err;
        assert_ok(file_read(path.text, &file, &err), err);
        scratch_write(copy.text, entry->d_name, file.data, file.size);
        file_bytes_free(&file);
    }
    closedir(listing);
    return copy;
}
