#include "ane/daemon.h"

#include "ane/source.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/sha256.h"
#include "core/ledger.h"

#include <libgen.h>
#include <stdlib.h>
#include <unistd.h>

#define COMPILER_RESTART_MS 15000
#define UNCAUGHT_EXCEPTION_EXIT 134 /* as a shell shows an abort, but without a core file */

/* The daemon compiles, loads and unloads on a serial queue. */
static pthread_mutex_t queue = PTHREAD_MUTEX_INITIALIZER;
static double restarted_at_ms;

dbl_path dbl_join(const char *folder, const char *name)
{
    dbl_path path;
    if (snprintf(path.text, sizeof path.text, "%s/%s", folder, name) >= (int)sizeof path.text)
        dbl_die("a path in %s is too long", folder);
    return path;
}

dbl_path dbl_folder(const char *name)
{
    char own[64];
    snprintf(own, sizeof own, "anekit-double-%d", (int)getuid());
    const char *chosen = dbl_text(DBL_FOLDER), *temporary = getenv("TMPDIR");
    dbl_path usual = dbl_join(temporary ? temporary : "/tmp", own);
    dbl_path path = dbl_join(*chosen ? chosen : usual.text, name);
    if (ak_folder_create(path.text, NULL) != ANEKIT_OK)
        dbl_die("cannot create %s", path.text);
    return path;
}

dbl_path dbl_compiled_path(dbl_route route, const char *name)
{
    const char *fields[] = {dbl_route_name(route), dbl_text(DBL_CHIP), dbl_text(DBL_OS_BUILD),
                            name};
    ak_sha256 hash;
    ak_sha256_begin(&hash);
    for (size_t i = 0; i < AK_COUNT(fields); i++)
        ak_sha256_add_field(&hash, fields[i], strlen(fields[i]));
    return dbl_join(dbl_folder("aned").text, ak_sha256_end(&hash).hex);
}

bool dbl_is_compiled(const char *compiled)
{
    return ak_path_kind_of(compiled) == AK_PATH_FOLDER;
}

static bool copy_out(const dbl_file *file, const char *folder)
{
    dbl_path path = dbl_join(folder, file->name), parent = path;
    FILE *stream =
        ak_folder_create(dirname(parent.text), NULL) == ANEKIT_OK ? fopen(path.text, "wb") : NULL;
    if (!stream)
        return false;
    bool is_written = fwrite(file->bytes, 1, file->size_bytes, stream) == file->size_bytes;
    return fclose(stream) == 0 && is_written;
}

/* By renaming, since another process may be baking the same program. */
static bool bake(const dbl_source *source, const char *compiled, dbl_failure *failure)
{
    dbl_path staging = dbl_join(dbl_folder("staging").text, "XXXXXX");
    bool is_written = mkdtemp(staging.text) && !dbl_strikes(DBL_DISK_FULL);
    for (size_t i = 0; is_written && i < source->file_count; i++)
        is_written = copy_out(&source->files[i], staging.text);
    if (!is_written || rename(staging.text, compiled) != 0)
        ak_path_remove(staging.text);
    if (is_written && dbl_is_compiled(compiled))
        return true;
    dbl_fail(failure, DBL_DOMAIN, 9, "The compiled model could not be saved");
    return dbl_fail_because(failure, "No space left on device");
}

static bool is_acceptable(const dbl_source *source, dbl_route route, dbl_failure *failure)
{
    const char *refused = dbl_text(DBL_REFUSE);
    if (dbl_strikes(DBL_COMPILE_SILENT))
        return dbl_fail(failure, NULL, 0, "");
    if (dbl_strikes(DBL_COMPILE_FAILS) || (*refused && strstr(source->files[0].bytes, refused)))
        return dbl_fail_because(failure, "CompilationFailure");
    if (route == DBL_MEMORY && source->file_count > 2 && dbl_number(DBL_OS_VERSION) >= 27)
        return dbl_fail(failure, DBL_DOMAIN, 10, "verifyBundleAtPath: invalid model");
    return dbl_program_check(source, route, failure);
}

static void check_reuse(const dbl_source *source, const char *compiled)
{
    dbl_source earlier;
    dbl_failure ignored;
    if (dbl_source_read(dbl_join(compiled, "model.mil").text, &earlier, &ignored) &&
        !dbl_source_equal(source, &earlier))
        dbl_violation("the name of the program in %s was used before for different bytes",
                      source->folder);
    dbl_source_free(&earlier);
}

bool dbl_compile(const char *mil_path, dbl_route route, const char *compiled, dbl_failure *failure)
{
    pthread_mutex_lock(&queue);
    dbl_count(DBL_COMPILES, 1);
    if (ak_now_ms() < restarted_at_ms)
        dbl_count(DBL_HASTY_COMPILES, 1);
    if (dbl_strikes(DBL_COMPILE_THROWS))
        _exit(UNCAUGHT_EXCEPTION_EXIT);
    if (dbl_strikes(DBL_COMPILE_SLOW))
        dbl_delay();
    dbl_source source;
    dbl_fail(failure, DBL_DOMAIN ".compiler", 1, "ANECCompile() FAILED");
    bool is_accepted =
        dbl_source_read(mil_path, &source, failure) && is_acceptable(&source, route, failure);
    if (is_accepted)
        check_reuse(&source, compiled);
    else
        restarted_at_ms = ak_now_ms() + COMPILER_RESTART_MS;
    bool is_done = is_accepted && bake(&source, compiled, failure);
    dbl_source_free(&source);
    pthread_mutex_unlock(&queue);
    return is_done;
}

void dbl_purge(const char *compiled)
{
    dbl_count(DBL_PURGES, 1);
    ak_path_remove(compiled);
}

static bool can_load(const char *compiled, dbl_failure *failure)
{
    if (!dbl_number(DBL_HAS_ANE))
        return dbl_fail(failure, DBL_DOMAIN, 22, "no ANE in this virtual machine");
    if (!dbl_is_compiled(compiled))
        return dbl_fail(failure, DBL_DOMAIN, 23, "program not found");
    if (dbl_strikes(DBL_LOAD_SILENT))
        return dbl_fail(failure, NULL, 0, "");
    if (dbl_strikes(DBL_LOAD_BUSY) || dbl_count(DBL_LOADED, 0) >= dbl_number(DBL_PROGRAM_LIMIT))
        return dbl_fail(failure, DBL_DOMAIN, 54, "no ANE resources (transient; retry)");
    dbl_fail(failure, DBL_DOMAIN, 6, "Program load failure");
    return !dbl_strikes(DBL_LOAD_FAILS);
}

dbl_program *dbl_load(const char *compiled, dbl_route route, dbl_failure *failure)
{
    pthread_mutex_lock(&queue);
    dbl_count(DBL_LOADS, 1);
    dbl_source source = {0};
    dbl_program *program = NULL;
    if (can_load(compiled, failure) &&
        dbl_source_read(dbl_join(compiled, "model.mil").text, &source, failure))
        program = dbl_program_create(&source, route, failure);
    if (program)
        dbl_raise(DBL_LOADED_PEAK, dbl_count(DBL_LOADED, 1));
    dbl_source_free(&source);
    pthread_mutex_unlock(&queue);
    return program;
}

void dbl_unload(dbl_program *program)
{
    pthread_mutex_lock(&queue);
    dbl_program_destroy(program);
    dbl_count(DBL_LOADED, -1);
    pthread_mutex_unlock(&queue);
}
