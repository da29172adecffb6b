/* What the parts of the HWX reader share. docs/formats.md has the format. */
#ifndef AK_FORMATS_HWX_H
#define AK_FORMATS_HWX_H

#include "base/arena.h"
#include "base/diag.h"
#include "base/map.h"
#include "base/reader.h"

#include <anekit/hwx.h>

enum {
    AK_HWX_H13 = 4 /* its cpusubtype */
};

typedef struct ak_hwx_procedure {
    const char *name;
    size_t offset; /* of its command */
    uint64_t first_address, first_bytes;
    uint32_t task_count;
} ak_hwx_procedure;

typedef struct ak_hwx_parser {
    const char *path;
    ak_reader file;
    ak_arena *arena;
    anekit_diags *diags;
    anekit_hwx *hwx; /* has the counts of the four arrays below */
    anekit_hwx_section *sections;
    anekit_hwx_port *ports;
    anekit_hwx_task *tasks;
    anekit_hwx_tile *tiles;
    ak_hwx_procedure *procedures;
    size_t procedure_count;
    ak_map addresses; /* of ports, by name */
    ak_reader symbols, strings;
    /* Tasks and names may point at the same bytes again and again, so reading them is rationed. */
    uint64_t budget_bytes;
    size_t unread_task_count;
} ak_hwx_parser;

/* Parses bytes that the result does not refer to. */
anekit_status ak_hwx_parse(const char *path, const void *data, size_t size_bytes, anekit_hwx **out,
                           anekit_diags *diags);

#define ak_hwx_fail(parser, offset, format, ...)                                                   \
    ak_fail((parser)->diags, ANEKIT_ERROR_INVALID, "bad-hwx", AK_IN_FILE((parser)->path),          \
            "at byte 0x%zx: " format, (size_t)(offset), __VA_ARGS__)

/* Takes from the budget. `what` names the repeated things, in the plural. */
anekit_status ak_hwx_spend(ak_hwx_parser *parser, size_t offset, uint64_t size_bytes,
                           const char *what);
/* The section with this address whose bytes are in the file, or NULL. Sections must be sorted. */
const anekit_hwx_section *ak_hwx_section_at(const ak_hwx_parser *parser, uint64_t address);

/* Once every load command has been read. */
anekit_status ak_hwx_read_tasks(ak_hwx_parser *parser);

#endif
