#include "support/workspace.h"

#include "base/random.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

int workspace_open(void **state)
{
    workspace *space = *state = calloc(1, sizeof *space);
    if (!space)
        return -1;
    const char *parent = getenv("TMPDIR");
    char *folder = ak_path_join(&space->arena, parent ? parent : "/tmp", "anekit-test-XXXXXX");
    space->folder = folder ? mkdtemp(folder) : NULL;
    space->diags = anekit_diags_create();
    return space->folder && space->diags ? 0 : -1;
}

int workspace_close(void **state)
{
    workspace *space = *state;
    bool is_gone = ak_path_remove(space->folder);
    anekit_diags_destroy(space->diags);
    ak_arena_free(&space->arena);
    free(space);
    return is_gone ? 0 : -1;
}

const char *workspace_path(workspace *space, const char *name)
{
    return ak_path_join(&space->arena, space->folder, name);
}

char *workspace_read(workspace *space, const char *name, size_t *size_bytes)
{
    ak_storage *file;
    assert_int_equal(ak_storage_map_file(workspace_path(space, name), &file, NULL), ANEKIT_OK);
    char *copy =
        memcpy(AK_NEW(&space->arena, char, file->size_bytes + 1), file->data, file->size_bytes);
    if (size_bytes)
        *size_bytes = file->size_bytes;
    ak_storage_release(file);
    return copy;
}

size_t workspace_entry_count(const workspace *space)
{
    size_t count = 0;
    DIR *folder = opendir(space->folder);
    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count - 2;
}

void workspace_expect(workspace *space, anekit_status status, anekit_status expected,
                      const char *words)
{
    const char *text = anekit_diags_text(space->diags);
    if (status != expected || !strstr(text, words))
        fail_msg("expected %s with '%s', got %s: %s", anekit_status_name(expected), words,
                 anekit_status_name(status), text);
    anekit_diags_clear(space->diags);
}

static bool is_refused(workspace *space, anekit_status (*load)(workspace *space))
{
    anekit_status status = load(space);
    workspace_expect(space, status, status, status == ANEKIT_OK ? "" : space->folder);
    return status != ANEKIT_OK;
}

void workspace_damage(workspace *space, const char *name, size_t mutation_count,
                      anekit_status (*load)(workspace *space))
{
    size_t size_bytes;
    const char *whole = workspace_read(space, name, &size_bytes);
    int file = open(workspace_path(space, name), O_WRONLY);
    for (size_t length = size_bytes; length-- > 0;) {
        assert_int_equal(ftruncate(file, (off_t)length), 0);
        assert_true(is_refused(space, load));
    }
    uint64_t seed = 1;
    size_t refused = 0;
    for (size_t i = 0; size_bytes > 0 && i < mutation_count; i++) {
        assert_int_equal(pwrite(file, whole, size_bytes, 0), size_bytes);
        for (size_t changes = 1 + i % 3; changes > 0; changes--) {
            size_t at = ak_random_next(&seed) % size_bytes;
            uint64_t bits = ak_random_next(&seed);
            uint8_t byte = (uint8_t)(i % 2 ? bits : (uint8_t)whole[at] ^ 1U << bits % 8);
            assert_int_equal(pwrite(file, &byte, 1, (off_t)at), 1);
        }
        refused += is_refused(space, load);
    }
    close(file);
    assert_in_range(refused, 1, mutation_count - 1);
}
