/* Gives each file in findings/TARGET/ to that target. It needs no libFuzzer. */
#include "fuzz.h"

#include "base/file.h"
#include "base/storage.h"

#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

static void replay(const char *pattern, void (*target)(const uint8_t *, size_t, anekit_diags *))
{
    glob_t found = {0};
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    fuzz_require(count > 0, "each target has an input", NULL);
    for (size_t i = 0; i < count; i++) {
        (void)fprintf(stderr, "%s\n", found.gl_pathv[i]);
        ak_storage *file = NULL;
        fuzz_require(ak_storage_map_file(found.gl_pathv[i], &file, NULL) == ANEKIT_OK,
                     "a finding can be read", NULL);
        fuzz_try(target, file->size_bytes ? file->data : "", file->size_bytes);
        ak_storage_release(file);
    }
    globfree(&found);
}

int main(void)
{
    char folder[] = "replay-XXXXXX";
    fuzz_require(mkdtemp(folder) && chdir(folder) == 0 &&
                     symlink(FUZZ_ROOT "/fuzz/findings", "findings") == 0,
                 "the current folder is writable", NULL);
#define TARGET(name, mutator) replay("findings/" #name "/*", fuzz_##name);
#include "targets.inc"
#undef TARGET
    return chdir("..") != 0 || !ak_path_remove(folder);
}
