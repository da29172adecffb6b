/* anekit probe classes. A listing, this machine's or a saved one, is handled in its JSON form. */
#include "probe.h"

#include <errno.h>
#include <string.h>

#define FORMAT "anekit-classes"
#define VERSION 1
#define DECLARATION_BYTES 4096

CLI_RELEASER(release_listing, anekit_probe_listing_destroy)

static json_t *member_json(const anekit_probe_member *member)
{
    char text[DECLARATION_BYTES];
    bool is_decoded = anekit_probe_declare(member, text, sizeof text);
    return json_pack("{ss# so so so}", "kind", &member->kind, 1, "name",
                     cli_json_string(member->name), "encoding", cli_json_string(member->encoding),
                     "declaration", cli_json_string(is_decoded ? text : NULL));
}

static int list_this_machine(cli_context *cli, json_t **out)
{
    json_t *origin;
    anekit_probe_listing *listing;
    CLI_TRY(probe_origin(cli, &origin));
    CLI_TRY(cli_status(anekit_probe_list_classes(&listing, cli->diags)));
    cli_defer(cli, release_listing, listing);
    json_t *classes = json_array();
    for (size_t i = 0; i < listing->class_count; i++) {
        const anekit_probe_class *owner = &listing->classes[i];
        json_t *members = json_array();
        for (size_t m = 0; m < owner->member_count; m++)
            cli_json_append(&members, member_json(&owner->members[m]));
        cli_json_append(&classes,
                        json_pack("{so so so}", "name", cli_json_string(owner->name), "superclass",
                                  cli_json_string(owner->superclass), "members", members));
    }
    *out = probe_hold(cli, json_pack("{ss si}", "format", FORMAT, "version", VERSION));
    json_t *body =
        json_pack("{so so}", "image", cli_json_string(listing->image), "classes", classes);
    json_object_update(*out, origin);
    return json_object_update_new(*out, body) == 0 ? CLI_OK : cli_fail(cli, "out of memory");
}

static int check_class(cli_context *cli, const char *path, size_t index, json_t *owner)
{
    const char *name, *parent;
    json_t *members;
    json_error_t error;
    if (json_unpack_ex(owner, &error, 0, "{ss ss so}", "name", &name, "superclass", &parent,
                       "members", &members) != 0)
        return cli_fail(cli, "%s: classes[%zu] is damaged: %s", path, index, error.text);
    if (!json_is_array(members))
        return cli_fail(cli, "%s: classes[%zu].members is not a list", path, index);
    for (size_t i = 0; i < json_array_size(members); i++) {
        const char *kind, *encoding;
        if (json_unpack_ex(json_array_get(members, i), &error, 0, "{ss ss ss}", "kind", &kind,
                           "name", &name, "encoding", &encoding) != 0)
            return cli_fail(cli, "%s: classes[%zu].members[%zu] is damaged: %s", path, index, i,
                            error.text);
        if (strlen(kind) != 1 || !strchr("+-@", *kind))
            return cli_fail(cli, "%s: classes[%zu].members[%zu] has the kind '%s', not +, - or @",
                            path, index, i, kind);
    }
    return CLI_OK;
}

static int read_json(cli_context *cli, const char *path, json_t **out)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return cli_fail(cli, "%s: cannot be read: %s", path, strerror(errno));
    /* No JSON starts with this byte of a byte order mark. */
    int first = getc(file);
    if (first != 0xef || getc(file) != 0xbb || getc(file) != 0xbf)
        ungetc(first, file);
    json_error_t error;
    *out = probe_hold(cli, json_loadf(file, 0, &error));
    int read_error = ferror(file) ? errno : 0;
    fclose(file);
    if (read_error)
        return cli_fail(cli, "%s: cannot be read: %s", path, strerror(read_error));
    if (!*out)
        return cli_fail(cli, "%s:%d:%d: this is not JSON: %s", path, error.line, error.column,
                        error.text);
    return CLI_OK;
}

static int load_listing(cli_context *cli, const char *path, json_t **out)
{
    CLI_TRY(read_json(cli, path, out));
    const json_t *classes = json_object_get(*out, "classes");
    json_int_t version = json_integer_value(json_object_get(*out, "version"));
    if (strcmp(probe_text(*out, "format"), FORMAT) != 0)
        return cli_fail(cli, "%s: this is not a listing; 'anekit probe classes --json' writes one",
                        path);
    if (version != VERSION)
        return cli_fail(cli,
                        "%s: the listing's version is %" JSON_INTEGER_FORMAT
                        ", but this anekit reads version %d",
                        path, version, VERSION);
    if (!json_is_array(classes) || !json_is_boolean(json_object_get(*out, "hardware")))
        return cli_fail(cli, "%s: the listing lacks its 'classes' or its 'hardware'", path);
    for (size_t i = 0; i < json_array_size(classes); i++)
        CLI_TRY(check_class(cli, path, i, json_array_get(classes, i)));
    return CLI_OK;
}

/* Decoded afresh, since an older anekit may have saved it. */
static char *declare(cli_context *cli, const json_t *member)
{
    char text[DECLARATION_BYTES];
    anekit_probe_member parts = {*probe_text(member, "kind"), probe_text(member, "name"),
                                 probe_text(member, "encoding")};
    if (anekit_probe_declare(&parts, text, sizeof text))
        return cli_format(cli, "%s", text);
    return cli_format(cli, "%c %s (not decoded: %s)", parts.kind, parts.name, parts.encoding);
}

static char *declare_class(cli_context *cli, const json_t *owner)
{
    const char *parent = probe_text(owner, "superclass");
    return cli_format(cli, "@interface %s%s%s", probe_text(owner, "name"), *parent ? " : " : "",
                      parent);
}

static const char *source_of(cli_context *cli, const json_t *listing)
{
    const char *source = probe_text(listing, "source");
    bool is_plain =
        json_is_true(json_object_get(listing, "hardware")) || strstr(source, PROBE_DOUBLE_LABEL);
    return cli_printable(cli_format(cli, "%s%s", is_plain ? "" : PROBE_DOUBLE_LABEL "; ", source));
}

static void print_listing(cli_context *cli, const json_t *listing)
{
    const json_t *classes = json_object_get(listing, "classes");
    printf("%s\n%zu classes\n", source_of(cli, listing), json_array_size(classes));
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const json_t *owner = json_array_get(classes, i);
        const json_t *members = json_object_get(owner, "members");
        printf("\n%s\n", cli_printable(declare_class(cli, owner)));
        for (size_t m = 0; m < json_array_size(members); m++)
            printf("  %s\n", cli_printable(declare(cli, json_array_get(members, m))));
    }
}

static bool add_entry(json_t *index, const char *key, const char *owner, const char *encoding,
                      const char *declaration)
{
    json_t *entry = json_pack("{ss ss so}", "class", owner, "encoding", encoding, "declaration",
                              cli_json_string(declaration));
    return json_object_set_new(index, key, entry) == 0;
}

/* Every class and member by its full name. A class's superclass stands as its encoding. */
static int index_listing(cli_context *cli, const json_t *listing, json_t **out)
{
    const json_t *classes = json_object_get(listing, "classes");
    *out = probe_hold(cli, json_object());
    bool is_whole = true;
    for (size_t i = 0; is_whole && i < json_array_size(classes); i++) {
        const json_t *owner = json_array_get(classes, i);
        const json_t *members = json_object_get(owner, "members");
        const char *name = probe_text(owner, "name");
        is_whole =
            add_entry(*out, name, name, probe_text(owner, "superclass"), declare_class(cli, owner));
        for (size_t m = 0; is_whole && m < json_array_size(members); m++) {
            const json_t *member = json_array_get(members, m);
            const char *kind = probe_text(member, "kind"), *own = probe_text(member, "name");
            const char *key = *kind == '@' ? cli_format(cli, "%s.%s", name, own)
                                           : cli_format(cli, "%s[%s %s]", kind, name, own);
            is_whole =
                add_entry(*out, key, name, probe_text(member, "encoding"), declare(cli, member));
        }
    }
    return is_whole ? CLI_OK : cli_fail(cli, "out of memory");
}

static json_t *find_changes(json_t *before, json_t *after)
{
    json_t *added = json_array(), *removed = json_array(), *changed = json_array(), *entry;
    const char *key;
    json_object_foreach (after, key, entry) {
        json_t *old = json_object_get(before, key);
        if (!old)
            cli_json_append(&added, json_pack("{ss sO}", "name", key, "after", entry));
        else if (strcmp(probe_text(old, "encoding"), probe_text(entry, "encoding")) != 0)
            cli_json_append(&changed,
                            json_pack("{ss sO sO}", "name", key, "before", old, "after", entry));
    }
    json_object_foreach (before, key, entry) {
        if (!json_object_get(after, key))
            cli_json_append(&removed, json_pack("{ss sO}", "name", key, "before", entry));
    }
    return json_pack("{so so so}", "added", added, "removed", removed, "changed", changed);
}

static void print_changes(cli_context *cli, const char *heading, const json_t *changes)
{
    static const char *const sides[] = {"before", "after"};
    printf("\n%zu %s\n", json_array_size(changes), heading);
    cli_table table = {cli, "lll"};
    if (json_array_size(changes) > 0)
        cli_cells(&table, "class\t\tdeclaration");
    for (size_t i = 0; i < json_array_size(changes); i++) {
        const json_t *change = json_array_get(changes, i);
        bool has_both = json_object_get(change, sides[0]) && json_object_get(change, sides[1]);
        for (size_t side = 0; side < CLI_COUNT(sides); side++) {
            const json_t *entry = json_object_get(change, sides[side]);
            if (!entry)
                continue;
            cli_cell(&table, "%s", probe_text(entry, "class"));
            cli_cell(&table, "%s", has_both ? sides[side] : "");
            cli_cell(&table, "%s  %s", probe_text(entry, "declaration"),
                     has_both ? probe_text(entry, "encoding") : "");
        }
    }
    cli_print_table(&table);
}

static json_t *origin_of(cli_context *cli, const json_t *listing)
{
    return json_pack("{sO so}", "hardware", json_object_get(listing, "hardware"), "source",
                     cli_json_string(source_of(cli, listing)));
}

static int compare(cli_context *cli, const json_t *before, const json_t *after)
{
    static const char *const kinds[] = {"removed", "changed", "added"};
    json_t *old_index, *new_index;
    CLI_TRY(index_listing(cli, before, &old_index));
    CLI_TRY(index_listing(cli, after, &new_index));
    json_t *report = probe_hold(cli, json_pack("{so so}", "before", origin_of(cli, before), "after",
                                               origin_of(cli, after)));
    if (json_object_update_new(report, find_changes(old_index, new_index)) != 0)
        return cli_fail(cli, "out of memory");
    if (cli->json)
        return cli_print_json(cli, json_incref(report));
    printf("before: %s\nafter:  %s\n", source_of(cli, before), source_of(cli, after));
    for (size_t i = 0; i < CLI_COUNT(kinds); i++)
        print_changes(cli, kinds[i], json_object_get(report, kinds[i]));
    return CLI_OK;
}

int probe_classes(cli_context *cli)
{
    json_t *listing, *earlier = NULL;
    if (cli_has(cli, "compare"))
        CLI_TRY(load_listing(cli, cli_value(cli, "compare"), &earlier));
    CLI_TRY(cli->operand_count > 1 ? load_listing(cli, cli->operands[1], &listing)
                                   : list_this_machine(cli, &listing));
    if (earlier)
        return compare(cli, earlier, listing);
    if (cli->json)
        return cli_print_json(cli, json_incref(listing));
    print_listing(cli, listing);
    return CLI_OK;
}
