/* Errors and logs name folders, and folders name people. */
#include "doctor.h"

#include <ctype.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

/* What ends a path in a message. A space inside a folder that we know does not. */
#define PATH_ENDS " \t\r\n\"'`,;()<>[]{}"

enum {
    MOST_SECRETS = 24,
    MOST_GROWTH = 8, /* the longest label, for a secret of one character */
    HOST_BYTES = 256,
};

typedef struct secret {
    const char *text, *label;
    size_t length;
} secret;

typedef struct secrets {
    secret items[MOST_SECRETS];
    size_t count;
} secrets;

static void add(cli_context *cli, secrets *all, const char *text, size_t length, const char *label)
{
    while (length > 0 && text[length - 1] == '/')
        length--;
    if (length > 0 && all->count < MOST_SECRETS)
        all->items[all->count++] =
            (secret){cli_format(cli, "%.*s", (int)length, text), label, length};
}

static void add_name(cli_context *cli, secrets *all, const char *name, const char *ends,
                     const char *label)
{
    if (name)
        add(cli, all, name, strcspn(name, ends), label);
}

static void add_folder(cli_context *cli, secrets *all, const char *path, const char *label)
{
    char real[PATH_MAX];
    add_name(cli, all, path, "", label);
    if (path && realpath(path, real))
        add_name(cli, all, real, "", label);
}

static void gather(cli_context *cli, secrets *folders, secrets *names)
{
    const struct passwd *user = getpwuid(getuid());
    char host[HOST_BYTES] = "", here[PATH_MAX];
    add_folder(cli, folders, cli_value(cli, "cache-dir"), "<cache>");
    add_folder(cli, folders, getenv("ANEKIT_CACHE_DIR"), "<cache>");
    add_folder(cli, folders, getenv("XDG_CACHE_HOME"), "<cache>");
    add_folder(cli, folders, getenv("TMPDIR"), "<temp>");
    add_folder(cli, folders, getenv("HOME"), "<home>");
    add_folder(cli, folders, user ? user->pw_dir : NULL, "<home>");
    add_folder(cli, folders, getcwd(here, sizeof here), "<here>");
    add_name(cli, names, getenv("USER"), "", "<user>");
    add_name(cli, names, getenv("LOGNAME"), "", "<user>");
    add_name(cli, names, user ? user->pw_name : NULL, "", "<user>");
    add_name(cli, names, user ? user->pw_gecos : NULL, ",", "<user>");
    if (gethostname(host, sizeof host - 1) == 0) {
        add_name(cli, names, host, "", "<host>");
        add_name(cli, names, host, ".", "<host>");
    }
}

/* The longest that stands at `at` and does not run on into a longer word. */
static const secret *match(const secrets *all, const char *at)
{
    const secret *best = NULL;
    for (const secret *s = all->items; s < all->items + all->count; s++)
        if (strncasecmp(at, s->text, s->length) == 0 && !isalnum((unsigned char)at[s->length]) &&
            (!best || s->length > best->length))
            best = s;
    return best;
}

static bool is_system_path(const char *at)
{
    static const char *const starts[] = {"/System/Library/", "/usr/lib/",
                                         "/Library/Caches/com.apple."};
    for (size_t i = 0; i < CLI_COUNT(starts); i++)
        if (strncmp(at, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

/* The end of the path that goes on at `at`. It runs over a space if a slash soon follows. */
static const char *path_end(const char *at)
{
    for (;;) {
        at += strcspn(at, PATH_ENDS);
        if (*at != ' ' || at[-1] == ':' || at[1] == '/' ||
            at[1 + strcspn(at + 1, PATH_ENDS "/")] != '/')
            return at;
        at++;
    }
}

/* Writes a label for the folders, and returns where to go on: at the file's own name if it has an
 * ending, since that says what failed. */
static const char *hide_path(const char *at, const secret *folder, char **out)
{
    const char *rest = at + (folder ? folder->length : 0), *end = path_end(rest), *name = end;
    while (end > rest && (end[-1] == ':' || end[-1] == '.'))
        name = --end;
    size_t depth = 0;
    for (const char *c = rest; c < end; c++) {
        name = *c == '/' ? c : name;
        depth += *c == '/';
    }
    *out = stpcpy(*out, folder ? folder->label : "<path>");
    /* The second part of a path that we do not know may be a user's name, with a dot in it. */
    bool is_file = memchr(name, '.', (size_t)(end - name)) && (folder || depth > 2);
    if (!is_file)
        return end;
    *out = stpcpy(*out, depth > 1 ? "/..." : "");
    return name;
}

static size_t uuid_length(const char *at)
{
    static const char shape[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    for (size_t i = 0; shape[i]; i++)
        if (shape[i] == '-' ? at[i] != '-' : !isxdigit((unsigned char)at[i]))
            return 0;
    return sizeof shape - 1;
}

const char *doctor_scrub(cli_context *cli, const char *text)
{
    secrets folders = {0}, names = {0};
    if (*text)
        gather(cli, &folders, &names);
    char *clean = cli_alloc(cli, strlen(text) + 1, MOST_GROWTH), *out = clean;
    const char *kept_until = text; /* a system path or a file's name is being copied */
    for (const char *at = text; *at;) {
        bool starts_word = at == text || !isalnum((unsigned char)at[-1]);
        bool is_free = starts_word && at >= kept_until;
        const secret *folder = is_free ? match(&folders, at) : NULL;
        const secret *name = starts_word ? match(&names, at) : NULL;
        bool starts_path = is_free && *at == '/' && !strchr(PATH_ENDS "/", at[1]);
        if (starts_path && !folder && is_system_path(at)) {
            kept_until = at + strcspn(at, PATH_ENDS);
        } else if (folder || starts_path) {
            at = hide_path(at, folder, &out);
            kept_until = *at == '/' ? at + 1 : at;
        } else if (name || uuid_length(at)) {
            out = stpcpy(out, name ? name->label : "<uuid>");
            at += name ? name->length : uuid_length(at);
        } else {
            *out++ = *at++;
        }
    }
    return clean;
}
