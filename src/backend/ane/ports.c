#include "backend/ane/ports.h"

#include "backend/ane/objects.h"
#include "base/map.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_PROCEDURE = 128
};

#define OUTPUT_SUFFIX "@output"
#define fail_port(diags, ...)                                                                      \
    ak_fail((diags), ANEKIT_ERROR_UNSUPPORTED, "ane-bad-ports", NULL, __VA_ARGS__)

static ak_layout without_unit_axes(const ak_layout *layout)
{
    ak_layout out = {{layout->type.dtype}};
    for (int axis = 0; axis < layout->type.rank; axis++) {
        if (layout->type.dims[axis] != 1) {
            out.strides_bytes[out.type.rank] = layout->strides_bytes[axis];
            out.type.dims[out.type.rank++] = layout->type.dims[axis];
        }
    }
    return out;
}

/* The bytes up to the end of the last element; 0 unless each axis steps over the ones inside it. */
static uint64_t extent_bytes(const ak_layout *layout)
{
    int64_t element = (int64_t)anekit_dtype_bits(layout->type.dtype) / 8;
    uint64_t extent = (uint64_t)element;
    for (int axis = layout->type.rank - 1; axis >= 0 && extent > 0; axis--) {
        int64_t stride = layout->strides_bytes[axis];
        uint64_t steps = (uint64_t)layout->type.dims[axis] - 1;
        if (stride < (int64_t)extent || stride % element ||
            (uint64_t)stride > ANEKIT_MAX_TENSOR_BYTES / steps)
            return 0;
        extent += steps * (uint64_t)stride;
    }
    return extent;
}

anekit_status ak_ane_fit_layout(const ak_ane_port *port, const ak_layout *reported, ak_layout *out,
                                anekit_diags *diags)
{
    size_t count = anekit_type_count(&reported->type);
    if (count == 0 || count != anekit_type_count(&port->type))
        return fail_port(diags, "the engine reports the shape %s for '%s', which is declared as %s",
                         ak_shape_text(&reported->type).text, port->name,
                         ak_shape_text(&port->type).text);
    *out = without_unit_axes(reported);
    uint64_t extent = extent_bytes(out);
    if (extent == 0 || reported->size_bytes > ANEKIT_MAX_TENSOR_BYTES)
        return fail_port(diags, "the engine reports strides for '%s' that are not row-major",
                         port->name);
    out->size_bytes = AK_MAX(reported->size_bytes, extent);
    ak_layout declared = {port->type, .size_bytes = out->size_bytes};
    ak_layout squeezed = without_unit_axes(&declared);
    if (!ak_shape_equal(&squeezed.type, &out->type))
        return ANEKIT_OK;
    declared.type.dtype = out->type.dtype;
    int64_t inner = (int64_t)anekit_dtype_bits(out->type.dtype) / 8;
    for (int axis = declared.type.rank - 1, from = out->type.rank; axis >= 0; axis--) {
        int64_t size = declared.type.dims[axis];
        declared.strides_bytes[axis] = size == 1 ? inner : out->strides_bytes[--from];
        inner = declared.strides_bytes[axis] * size;
    }
    *out = declared;
    return ANEKIT_OK;
}

/* "Float16" is fp16, and "UInt8" uint8. */
static anekit_dtype read_dtype(const char *name)
{
    static const struct {
        const char *name;
        anekit_dtype dtype;
    } known[] = {{"Float16", ANEKIT_FP16}, {"Float32", ANEKIT_FP32}, {"Int8", ANEKIT_INT8},
                 {"UInt8", ANEKIT_UINT8},  {"Int16", ANEKIT_INT16},  {"UInt16", ANEKIT_UINT16},
                 {"Int32", ANEKIT_INT32},  {"UInt32", ANEKIT_UINT32}};
    for (size_t i = 0; name && i < AK_COUNT(known); i++) {
        if (ak_streq(name, known[i].name))
            return known[i].dtype;
    }
    return ANEKIT_DTYPE_INVALID;
}

static anekit_status read_layout(id entry, const ak_ane_port *port, ak_layout *out,
                                 anekit_diags *diags)
{
    enum {
        BATCH,
        DEPTH,
        CHANNEL,
        ROW,
        COLUMN,
        RANK
    };
    static const char *const sizes[] = {"Batches", "Depth", "Channels", "Height", "Width"};
    static const char *const strides[] = {"BatchStride", "DepthStride", "PlaneStride", "RowStride"};
    ak_layout found = {{read_dtype(ak_ns_text(ak_ns_get(entry, "Type"))), RANK}};
    if (found.type.dtype == ANEKIT_DTYPE_INVALID)
        return fail_port(diags, "the engine stores '%s' as the unknown type %s", port->name,
                         ak_ns_describe(ak_ns_get(entry, "Type")));
    int64_t interleave = 1;
    if (ak_ns_integer(ak_ns_get(entry, "Interleave"), &interleave) && interleave > 1)
        return fail_port(diags, "'%s' has an interleave of %" PRId64 ", and only 1 is supported",
                         port->name, interleave);
    found.type.dims[DEPTH] = 1;
    found.strides_bytes[COLUMN] = (int64_t)anekit_dtype_bits(found.type.dtype) / 8;
    for (int axis = 0; axis < RANK; axis++) {
        bool has_size = ak_ns_integer(ak_ns_get(entry, sizes[axis]), &found.type.dims[axis]);
        bool has_stride = axis == COLUMN || ak_ns_integer(ak_ns_get(entry, strides[axis]),
                                                          &found.strides_bytes[axis]);
        if ((!has_size || !has_stride) && (axis != DEPTH || found.type.dims[DEPTH] != 1))
            return fail_port(diags, "the engine reports no %s for '%s'",
                             has_size && axis != COLUMN ? strides[axis] : sizes[axis], port->name);
    }
    if (found.strides_bytes[DEPTH] < found.strides_bytes[CHANNEL]) {
        ak_layout copy = found;
        for (int axis = DEPTH; axis <= CHANNEL; axis++) {
            found.type.dims[axis] = copy.type.dims[DEPTH + CHANNEL - axis];
            found.strides_bytes[axis] = copy.strides_bytes[DEPTH + CHANNEL - axis];
        }
    }
    if (__builtin_mul_overflow(found.type.dims[BATCH], found.strides_bytes[BATCH],
                               &found.size_bytes))
        found.size_bytes = SIZE_MAX;
    return ak_ane_fit_layout(port, &found, out, diags);
}

/* The inputs or the outputs of the function. */
typedef struct side {
    bool is_output;
    id symbols, indices, entries;
    ak_map ports_by_name;
} side;

static const ak_ane_port *find_port(const side *from, id string)
{
    const char *name = ak_ns_text(string);
    if (!name)
        return NULL;
    size_t length = strlen(name), suffix = strlen(OUTPUT_SUFFIX);
    if (length > suffix && ak_streq(name + length - suffix, OUTPUT_SUFFIX))
        length -= suffix;
    return ak_map_get(&from->ports_by_name, name, length);
}

static anekit_status read_side(const side *from, const ak_ane_port *ports, ak_ane_slot *slots,
                               anekit_diags *diags)
{
    const char *what = from->is_output ? "output" : "input";
    size_t count = ak_ns_count(from->indices);
    if (count == 0 || count > AK_ANE_MAX_PORTS)
        return fail_port(diags, "the loaded program has %zu %ss, and a request takes 1 to %d",
                         count, what, AK_ANE_MAX_PORTS);
    for (size_t i = 0; i < count; i++) {
        int64_t symbol = -1;
        ak_ns_integer(ak_ns_at(from->indices, i), &symbol);
        id name = ak_ns_at(from->symbols, (size_t)symbol);
        const ak_ane_port *port = symbol < AK_ANE_MAX_PORTS ? find_port(from, name) : NULL;
        if (!port || slots[port - ports].symbol >= 0)
            return fail_port(diags,
                             "the loaded program's %s %" PRId64 ", '%s', matches no declared port",
                             what, symbol, ak_ns_describe(name));
        slots[port - ports].symbol = (int)symbol;
    }
    for (size_t i = 0; i < ak_ns_count(from->entries); i++) {
        id entry = ak_ns_at(from->entries, i);
        const ak_ane_port *port = find_port(from, ak_ns_get(entry, "Symbol"));
        port = port ? port : find_port(from, ak_ns_get(entry, "Name"));
        if (port)
            AK_TRY(read_layout(entry, port, &slots[port - ports].layout, diags));
    }
    return ANEKIT_OK;
}

/* The programs have one function, so an only item is the right one under any name. */
static id find_item(id items, const char *key, id wanted)
{
    for (size_t i = 0; wanted && i < ak_ns_count(items); i++) {
        if (ak_streq(ak_ns_describe(ak_ns_get(ak_ns_at(items, i), key)), ak_ns_describe(wanted)))
            return ak_ns_at(items, i);
    }
    return ak_ns_count(items) == 1 ? ak_ns_at(items, 0) : NULL;
}

static anekit_status find_sides(id attributes, side sides[2], int64_t *procedure_id,
                                anekit_diags *diags)
{
    id description = ak_ns_get(attributes, "ANEFModelDescription");
    id numbers = ak_ns_get(description, "kANEFModelProcedureNameToIDMapKey");
    id procedure = find_item(ak_ns_get(description, "ANEFModelProcedures"), "ANEFModelProcedureID",
                             ak_ns_get(numbers, AK_ANE_FUNCTION));
    NSString *name = ak_ns_string(AK_ANE_FUNCTION);
    id network = find_item(ak_ns_get(attributes, "NetworkStatusList"), "Name", name);
    ak_ns_release(name);
    if (!network || !ak_ns_integer(ak_ns_get(procedure, "ANEFModelProcedureID"), procedure_id) ||
        *procedure_id < 0 || *procedure_id > MAX_PROCEDURE)
        return fail_port(diags, "the loaded program has no %s for its function",
                         network ? "entry in ANEFModelProcedures" : "entry in NetworkStatusList");
    sides[0].symbols = ak_ns_get(description, "kANEFModelInputSymbolsArrayKey");
    sides[0].indices = ak_ns_get(procedure, "ANEFModelInputSymbolIndexArray");
    sides[0].entries = ak_ns_get(network, "LiveInputList");
    sides[1].symbols = ak_ns_get(description, "kANEFModelOutputSymbolsArrayKey");
    sides[1].indices = ak_ns_get(procedure, "ANEFModelOutputSymbolIndexArray");
    sides[1].entries = ak_ns_get(network, "LiveOutputList");
    return ANEKIT_OK;
}

static anekit_status complete(const ak_ane_port *port, ak_ane_slot *slot, anekit_diags *diags)
{
    bool has_layout = slot->layout.size_bytes > 0;
    if (slot->symbol >= 0 && has_layout)
        return ANEKIT_OK;
    if (slot->symbol >= 0 || has_layout || port->kind != ANEKIT_PORT_INPUT)
        return fail_port(diags, "the loaded program reports no %s for '%s'",
                         slot->symbol < 0 ? "symbol" : "layout", port->name);
    slot->layout = ak_layout_dense(&port->type);
    return ANEKIT_OK;
}

anekit_status ak_ane_read_attributes(NSDictionary *attributes, const ak_ane_port *ports,
                                     size_t port_count, ak_ane_slot *slots, int64_t *procedure,
                                     anekit_diags *diags)
{
    side sides[2] = {{false}, {true}};
    anekit_status status = find_sides(attributes, sides, procedure, diags);
    for (size_t i = 0; i < port_count && status == ANEKIT_OK; i++) {
        slots[i] = (ak_ane_slot){.symbol = -1};
        side *of = &sides[ports[i].kind == ANEKIT_PORT_OUTPUT];
        if (!ak_map_put_name(&of->ports_by_name, ports[i].name, (void *)&ports[i]))
            status = ak_fail_memory(diags);
    }
    for (size_t i = 0; i < AK_COUNT(sides); i++) {
        if (status == ANEKIT_OK)
            status = read_side(&sides[i], ports, slots, diags);
        ak_map_free(&sides[i].ports_by_name);
    }
    for (size_t i = 0; i < port_count && status == ANEKIT_OK; i++)
        status = complete(&ports[i], &slots[i], diags);
    if (status == ANEKIT_ERROR_UNSUPPORTED)
        ak_report(diags, ANEKIT_SEVERITY_NOTE, "ane-attributes", NULL, "modelAttributes is %.8000s",
                  ak_ns_describe(attributes));
    return status;
}
