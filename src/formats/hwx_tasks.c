/* The task descriptors of an HWX file: a chain on H13, and reportedly an array from H14 on. */
#include "formats/hwx.h"

#include <inttypes.h>

enum {
    CHAIN_HEADER_BYTES = 0x28,
    ARRAY_ALIGNMENT = 16,
    FIRST_WITH_NINE_WORDS = 7, /* H16's cpusubtype */
};

/* Words of H13's common block. */
enum {
    INPUT_SIZE = 0,
    INPUT_CHANNELS = 3,
    OUTPUT_CHANNELS = 4,
    OUTPUT_SIZE = 5,
    COMMON_WORDS = 6,
    NEEDED_WORDS = 1 << INPUT_SIZE | 1 << INPUT_CHANNELS | 1 << OUTPUT_CHANNELS | 1 << OUTPUT_SIZE,
};

anekit_status ak_hwx_spend(ak_hwx_parser *parser, size_t offset, uint64_t size_bytes,
                           const char *what)
{
    if (size_bytes > parser->budget_bytes)
        return ak_hwx_fail(parser, offset, "%s overlap or form a cycle", what);
    parser->budget_bytes -= size_bytes;
    return ANEKIT_OK;
}

const anekit_hwx_section *ak_hwx_section_at(const ak_hwx_parser *parser, uint64_t address)
{
    size_t begin = 0, end = parser->hwx->section_count;
    while (begin < end) {
        size_t middle = begin + (end - begin) / 2;
        if (parser->sections[middle].address <= address)
            begin = middle + 1;
        else
            end = middle;
    }
    const anekit_hwx_section *section = begin > 0 ? &parser->sections[begin - 1] : NULL;
    return section && section->file_offset && address - section->address < section->size_bytes
               ? section
               : NULL;
}

static void set_shape(uint32_t shape[3], uint32_t channels, uint32_t size)
{
    shape[0] = channels;
    shape[1] = size >> 16 & 0x7fff;
    shape[2] = size & 0x7fff;
}

/* False where a run passes the end of the task. */
static bool read_chain_registers(ak_reader runs, anekit_hwx_task *task)
{
    uint32_t common[COMMON_WORDS] = {0}, seen = 0;
    while (ak_reader_left(&runs) > 0 && ak_peek_uint(runs, 0, 4) != 0) {
        uint32_t run = ak_read_u32(&runs), first = (run & 0x3ffffff) / 4, count = (run >> 26) + 1;
        ak_reader values = ak_read_slice(&runs, 4 * count);
        if (values.failed)
            return false;
        for (uint32_t word = first; word < first + count && word < COMMON_WORDS; word++) {
            common[word] = ak_read_u32(&values);
            seen |= 1U << word;
        }
        task->register_count += count;
    }
    task->has_shapes = (seen & NEEDED_WORDS) == NEEDED_WORDS;
    if (task->has_shapes) {
        set_shape(task->input, common[INPUT_CHANNELS], common[INPUT_SIZE]);
        set_shape(task->output, common[OUTPUT_CHANNELS], common[OUTPUT_SIZE]);
    }
    return true;
}

static bool read_array_registers(ak_reader runs, anekit_hwx_task *task)
{
    while (ak_reader_left(&runs) > 0) {
        uint32_t run = ak_read_u32(&runs);
        uint32_t count =
            1 + (run >> 31 ? (uint32_t)__builtin_popcount(run >> 15 & 0xffff) : run >> 15 & 0x3f);
        if (!ak_read_bytes(&runs, 4 * count))
            return false;
        task->register_count += count;
    }
    return true;
}

static anekit_status add_task(ak_hwx_parser *parser, const char *procedure, ak_reader bytes,
                              size_t header_bytes)
{
    anekit_hwx_task task = {procedure, (uint32_t)ak_peek_uint(bytes, 0, 2),
                            .file_offset = bytes.offset, .size_bytes = ak_reader_left(&bytes)};
    AK_TRY(ak_hwx_spend(parser, bytes.offset, task.size_bytes, "tasks"));
    ak_read_bytes(&bytes, header_bytes);
    bool is_whole = parser->hwx->cpu_subtype == AK_HWX_H13 ? read_chain_registers(bytes, &task)
                                                           : read_array_registers(bytes, &task);
    parser->unread_task_count += !is_whole;
    return AK_PUSH(parser->arena, parser->tasks, parser->hwx->task_count, task)
               ? ANEKIT_OK
               : ak_fail_memory(parser->diags);
}

static anekit_status find_task(ak_hwx_parser *parser, const anekit_hwx_section *section,
                               uint64_t offset, uint64_t size_bytes, size_t header_bytes,
                               ak_reader *out)
{
    ak_reader text = ak_reader_part(parser->file, section->file_offset, section->size_bytes);
    *out = ak_reader_part(text, offset, size_bytes);
    if (size_bytes < header_bytes)
        return ak_hwx_fail(parser, text.offset + offset,
                           "a task of %" PRIu64 " bytes is shorter than its header of %zu",
                           size_bytes, header_bytes);
    if (out->failed)
        return ak_hwx_fail(parser, text.offset + offset,
                           "a task of %" PRIu64 " bytes passes the end of its section, at 0x%zx",
                           size_bytes, text.end);
    return ANEKIT_OK;
}

static anekit_status read_chain(ak_hwx_parser *parser, const ak_hwx_procedure *procedure)
{
    if (procedure->task_count == 0)
        return ANEKIT_OK;
    const anekit_hwx_section *section = ak_hwx_section_at(parser, procedure->first_address);
    if (!section)
        return ak_hwx_fail(parser, procedure->offset,
                           "procedure '%s' starts at the address 0x%" PRIx64
                           ", which no section of the file holds",
                           procedure->name, procedure->first_address);
    uint64_t offset = procedure->first_address - section->address;
    uint64_t size_bytes = procedure->first_bytes;
    for (uint32_t count = 1;; count++) {
        ak_reader task;
        AK_TRY(find_task(parser, section, offset, size_bytes, CHAIN_HEADER_BYTES, &task));
        AK_TRY(add_task(parser, procedure->name, task, CHAIN_HEADER_BYTES));
        offset = ak_peek_uint(task, 0x1c, 4);
        if ((offset == 0) != (count == procedure->task_count))
            return ak_hwx_fail(parser, task.offset,
                               "procedure '%s' has a task count of %" PRIu32
                               ", but its chain %s after task %" PRIu32,
                               procedure->name, procedure->task_count,
                               offset ? "goes on, perhaps in a cycle," : "ends", count);
        if (offset == 0)
            return ANEKIT_OK;
        /* A task gives the next one's length in words, minus 1. Failing that, take this one's. */
        uint64_t next_words = ak_peek_uint(task, 6, 2) & 0x1ff;
        size_bytes = next_words ? 4 * (next_words + 1) : size_bytes;
    }
}

static anekit_status read_array(ak_hwx_parser *parser, const anekit_hwx_section *section)
{
    size_t header_bytes = parser->hwx->cpu_subtype >= FIRST_WITH_NINE_WORDS ? 36 : 32;
    for (uint64_t offset = 0; offset + 4 <= section->size_bytes;) {
        uint64_t words = ak_peek_uint(parser->file, section->file_offset + offset + 2, 2) & 0x7ff;
        if (words > 0) {
            ak_reader task;
            AK_TRY(find_task(parser, section, offset, 4 * words, header_bytes, &task));
            AK_TRY(add_task(parser, NULL, task, header_bytes));
        }
        offset += words ? ak_align_up(4 * words, ARRAY_ALIGNMENT) : ARRAY_ALIGNMENT;
    }
    return ANEKIT_OK;
}

anekit_status ak_hwx_read_tasks(ak_hwx_parser *parser)
{
    const anekit_hwx *hwx = parser->hwx;
    for (size_t i = 0; i < parser->procedure_count; i++)
        AK_TRY(read_chain(parser, &parser->procedures[i]));
    for (size_t i = 0; hwx->cpu_subtype > AK_HWX_H13 && i < hwx->section_count; i++)
        if (parser->sections[i].file_offset && ak_streq(parser->sections[i].name, "__text"))
            AK_TRY(read_array(parser, &parser->sections[i]));
    if (hwx->cpu_subtype < AK_HWX_H13)
        ak_report(parser->diags, ANEKIT_SEVERITY_WARNING, "hwx-tasks", AK_IN_FILE(parser->path),
                  "the tasks are not listed, as their format before H13 is unknown");
    if (parser->unread_task_count > 0)
        ak_report(parser->diags, ANEKIT_SEVERITY_WARNING, "hwx-tasks", AK_IN_FILE(parser->path),
                  "in %zu of the %zu tasks the registers do not fit the known format",
                  parser->unread_task_count, hwx->task_count);
    return ANEKIT_OK;
}
