/* anekit inspect: a FlatBuffer that was read without a schema. */
#include "inspect.h"

#include <inttypes.h>

static const char *const kind_names[] = {"scalar", "string", "table", "vector", "nested", "data"};

json_t *inspect_dump_json(const anekit_flat_node *node)
{
    json_t *item =
        json_pack("{sI ss sI sI}", "index", (json_int_t)node->index, "kind", kind_names[node->kind],
                  "offset", (json_int_t)node->file_offset, "size", (json_int_t)node->size);
    if (node->kind == ANEKIT_FLAT_SCALAR || node->value)
        json_object_set_new(item, "value", json_integer((json_int_t)node->value));
    if (node->text) {
        json_object_set_new(item, node->kind == ANEKIT_FLAT_DATA ? "hex" : "text",
                            cli_json_string(node->text));
    } else if (node->kind != ANEKIT_FLAT_SCALAR) {
        json_t *children = json_array();
        for (size_t i = 0; i < node->child_count; i++)
            json_array_append_new(children, inspect_dump_json(&node->children[i]));
        json_object_set_new(item, "children", children);
    }
    return item;
}

void inspect_print_dump(cli_context *cli, const anekit_flat_node *node, int depth)
{
    printf("%*s%" PRIu32 ": ", 2 * depth + 2, "", node->index);
    if (node->kind == ANEKIT_FLAT_SCALAR)
        printf("%" PRIu64 " (0x%" PRIx64 ")", node->value, node->value);
    else if (node->kind == ANEKIT_FLAT_STRING)
        printf("\"%s\"", cli_printable(cli_format(cli, "%s", node->text)));
    else if (node->kind == ANEKIT_FLAT_TABLE)
        printf("table at 0x%" PRIx64, node->file_offset);
    else if (node->kind == ANEKIT_FLAT_NESTED)
        printf("%" PRIu64 " bytes of FlatBuffers at 0x%" PRIx64, node->size, node->file_offset);
    else
        printf("vector of %" PRIu64 " at 0x%" PRIx64 "%s%s", node->size, node->file_offset,
               node->text ? ", from " : "", node->text ? node->text : "");
    if (node->kind != ANEKIT_FLAT_SCALAR && node->value)
        printf(" (or the number %" PRIu64 ")", node->value);
    putchar('\n');
    for (size_t i = 0; i < node->child_count; i++)
        inspect_print_dump(cli, &node->children[i], depth + 1);
}
