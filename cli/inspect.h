/* The parts of `anekit inspect`, one for each kind of file. */
#ifndef ANEKIT_CLI_INSPECT_H
#define ANEKIT_CLI_INSPECT_H

#include "cli.h"

int inspect_model(cli_context *cli);
int inspect_hwx(cli_context *cli, const char *path);
/* A file or a bundle. */
int inspect_e5(cli_context *cli, const char *path);
/* NULL is the system's. */
int inspect_e5_cache(cli_context *cli, const char *folder);

/* inspect_summary.c */
void inspect_add_summary(json_t *function, const anekit_summary *summary);
void inspect_print_summary(cli_context *cli, const anekit_summary *summary);

/* inspect_dump.c */
json_t *inspect_dump_json(const anekit_flat_node *node);
void inspect_print_dump(cli_context *cli, const anekit_flat_node *node, int depth);

/* inspect.c */
const char *inspect_kind_name(anekit_port_kind kind);
/* One line, with the label in a column of its own. */
void inspect_field(cli_context *cli, const char *label, const char *format, ...) CLI_PRINTF(3, 4);
/* Such as "1.25 MB" for the unit "B". */
const char *inspect_amount(cli_context *cli, double amount, const char *unit);
const char *inspect_numbers_text(cli_context *cli, const uint64_t *numbers, size_t count);
json_t *inspect_numbers_json(const uint64_t *numbers, size_t count);

/* A port of a compiled program. */
typedef struct inspect_port {
    const char *name;
    anekit_port_kind kind;
    const anekit_type *type; /* NULL if it is no tensor */
    const uint64_t *strides_bytes;
    uint64_t size_bytes;
} inspect_port;
json_t *inspect_port_json(const inspect_port *port);
#define INSPECT_PORT_ALIGNMENT "lllllr"
#define INSPECT_PORT_HEADING "port\tname\ttype\tshape\tstrides in bytes\tbytes"
void inspect_port_cells(cli_table *table, const inspect_port *port);

#endif
