#include "sample_folder.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

bool cli_path_exists(const char *path, bool as_folder)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode) == as_folder;
}

static const char *const endings[] = {"npy", "png", "jpg", "jpeg", "PNG", "JPG", "JPEG"};

static bool has_ending(const char *name)
{
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; dot && i < CLI_COUNT(endings); i++)
        if (strcasecmp(dot + 1, endings[i]) == 0)
            return true;
    return false;
}

const anekit_port *cli_sole_input(const anekit_function_info *function)
{
    const anekit_port *sole = NULL;
    for (size_t i = 0; i < function->input_count; i++) {
        if (function->inputs[i]->kind == ANEKIT_PORT_INPUT && sole)
            return NULL;
        sole = function->inputs[i]->kind == ANEKIT_PORT_INPUT ? function->inputs[i] : sole;
    }
    return sole;
}

const char *cli_find_sample_file(cli_context *cli, const char *folder, const char *name)
{
    for (size_t i = 0; i < CLI_COUNT(endings); i++) {
        const char *path = cli_port_path(cli, folder, name, endings[i]);
        if (cli_path_exists(path, false))
            return path;
    }
    return NULL;
}

/* Runs of digits compare as numbers, so that frame 2 comes before frame 10. */
static int compare_entries(const struct dirent **left, const struct dirent **right)
{
    const char *a = (*left)->d_name, *b = (*right)->d_name;
    while (*a && *b) {
        size_t length = 1;
        if (isdigit((unsigned char)*a) && isdigit((unsigned char)*b)) {
            a += strspn(a, "0");
            b += strspn(b, "0");
            length = strspn(a, "0123456789");
            size_t other_length = strspn(b, "0123456789");
            if (length != other_length)
                return length < other_length ? -1 : 1;
        }
        int order = memcmp(a, b, length);
        if (order != 0)
            return order;
        a += length;
        b += length;
    }
    return *a || *b ? (unsigned char)*a - (unsigned char)*b
                    : strcmp((*left)->d_name, (*right)->d_name);
}

int cli_list_samples(cli_context *cli, const anekit_function_info *function, const char *folder,
                     const char ***out, size_t *count)
{
    struct dirent **entries;
    int entry_count = scandir(folder, &entries, NULL, compare_entries);
    if (entry_count < 0)
        return cli_fail(cli, "cannot read the samples in %s: %s", folder, strerror(errno));
    bool is_sample = false;
    for (size_t i = 0; i < function->input_count && !is_sample; i++)
        is_sample = cli_find_sample_file(cli, folder, function->inputs[i]->name) != NULL;
    *out = cli_alloc(cli, (size_t)entry_count + 1, sizeof **out);
    *count = 0;
    for (int takes_files = 0; takes_files <= (cli_sole_input(function) != NULL); takes_files++) {
        for (int i = 0; i < entry_count && !is_sample; i++) {
            const char *name = entries[i]->d_name, *path = cli_format(cli, "%s/%s", folder, name);
            if (name[0] != '.' && cli_path_exists(path, !takes_files) &&
                (!takes_files || has_ending(name)))
                (*out)[(*count)++] = cli_format(cli, "%s", name);
        }
        is_sample |= *count > 0;
    }
    for (int i = 0; i < entry_count; i++)
        free(entries[i]);
    free(entries);
    *count += *count == 0;
    return CLI_OK;
}
