/* What Apple's compilers write. */
#include "fuzz.h"

#include "formats/e5.h"
#include "formats/hwx.h"
#include "ir/tensor.h"

void fuzz_hwx(const uint8_t *data, size_t size, anekit_diags *diags)
{
    anekit_hwx *hwx = NULL;
    if (!fuzz_succeeded(ak_hwx_parse("input", data, size, &hwx, diags), diags))
        return;
    fuzz_touch_text(hwx->target);
    fuzz_touch_text(hwx->compiler);
    for (size_t i = 0; i < hwx->option_count; i++)
        fuzz_touch_text(hwx->options[i]);
    for (size_t i = 0; i < hwx->section_count; i++) {
        fuzz_touch_text(hwx->sections[i].segment);
        fuzz_touch_text(hwx->sections[i].name);
    }
    for (size_t i = 0; i < hwx->port_count; i++) {
        fuzz_touch_text(hwx->ports[i].name);
        fuzz_touch_text(hwx->ports[i].procedure);
        fuzz_touch_text(ak_type_text(&hwx->ports[i].type).text);
    }
    for (size_t i = 0; i < hwx->task_count; i++) {
        const anekit_hwx_task *task = &hwx->tasks[i];
        fuzz_touch_text(task->procedure);
        fuzz_require(task->file_offset <= size && task->size_bytes <= size - task->file_offset,
                     "a task lies in the file", NULL);
    }
    for (size_t i = 0; i < hwx->tile_count; i++)
        fuzz_touch_text(hwx->tiles[i].name);
    anekit_hwx_destroy(hwx);
}

static void touch_ports(const anekit_e5_port *ports, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        fuzz_touch_text(ports[i].name);
        fuzz_touch_text(ak_type_text(&ports[i].type).text);
    }
}

static void touch_function(const anekit_e5_function *function)
{
    fuzz_touch_text(function->name);
    touch_ports(function->ports, function->port_count);
    for (size_t i = 0; i < function->operation_count; i++) {
        const anekit_e5_operation *operation = &function->operations[i];
        fuzz_touch_text(operation->name);
        fuzz_touch_text(operation->path);
        fuzz_touch_text(operation->entry);
        touch_ports(operation->ports, operation->port_count);
    }
}

static void touch_nodes(const anekit_flat_node *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        fuzz_touch_text(nodes[i].text);
        touch_nodes(nodes[i].children, nodes[i].child_count);
    }
}

void fuzz_e5(const uint8_t *data, size_t size, anekit_diags *diags)
{
    anekit_e5 *e5 = NULL;
    if (!fuzz_succeeded(ak_e5_parse("input", data, size, true, &e5, diags), diags))
        return;
    fuzz_touch_text(e5->misfit);
    for (size_t i = 0; i < e5->section_count; i++)
        fuzz_touch_text(e5->sections[i].name);
    for (size_t i = 0; i < e5->function_count; i++)
        touch_function(&e5->functions[i]);
    for (size_t i = 0; i < e5->build_info_count; i++) {
        fuzz_touch_text(e5->build_info[i].key);
        fuzz_touch_text(e5->build_info[i].value);
    }
    touch_nodes(e5->dump, e5->dump != NULL);
    anekit_e5_destroy(e5);
}
