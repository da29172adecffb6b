#include "formats/bundle.h"

#include "base/reader.h"
#include "base/text.h"
#include "formats/coreml_schema.h"
#include "formats/protobuf.h"

#include <anekit/description.h>
#include <jansson.h>

/* The layout of coremldata.bin. docs/formats.md has it as a table. */
#define KIND_PROGRAM 502
#define TARGET_OFFSET 0x1c
#define TARGET "\7\0\0\0\0\0\0\0generic"
#define VERSION_OFFSET 0x2b
#define LENGTH_OFFSET 0x4b
#define DESCRIPTION_OFFSET 0x53

static bool read_description(ak_builder *builder, const ak_storage *file)
{
    ak_reader reader = ak_reader_make(file->data, file->size_bytes);
    uint32_t kind = ak_read_u32(&reader);
    ak_reader_seek(&reader, TARGET_OFFSET);
    const uint8_t *target = ak_read_bytes(&reader, sizeof TARGET - 1);
    int version = ak_read_u8(&reader);
    ak_reader_seek(&reader, LENGTH_OFFSET);
    uint64_t size_bytes = ak_read_u64(&reader);
    const uint8_t *description = ak_read_bytes(&reader, size_bytes);
    if (!description || !target || kind != KIND_PROGRAM ||
        memcmp(target, TARGET, sizeof TARGET - 1) != 0)
        return false;
    void *copy = ak_builder_alloc(builder, size_bytes + 1, 1);
    if (copy) {
        builder->module->description = memcpy(copy, description, size_bytes);
        builder->module->description_bytes = size_bytes;
        builder->module->specification_version = version;
        ak_proto_fault fault = {0};
        const char *name = ak_proto_string(ak_proto_open(copy, size_bytes, &fault),
                                           PB_DESCRIPTION_DEFAULT, &builder->module->arena);
        if (ak_map_get_name(&builder->functions, name))
            builder->module->default_function = name;
    }
    return true;
}

void ak_bundle_read_description(ak_builder *builder, const char *folder, anekit_diags *diags)
{
    ak_arena arena = {0};
    ak_storage *file = NULL;
    const char *path = ak_path_join(&arena, folder, AK_BUNDLE_DESCRIPTION);
    if (!path) {
        ak_builder_fail_memory(builder);
    } else if (ak_storage_map_file(path, &file, NULL) != ANEKIT_OK ||
               !read_description(builder, file)) {
        ak_report(diags, ANEKIT_SEVERITY_WARNING, "bad-description", AK_IN_FILE(path),
                  "the model's description is damaged or in an unknown layout, and is left out");
    }
    ak_storage_release(file);
    ak_arena_free(&arena);
}

/* Specification version 6 came with ios15, and each opset since has added one. */
static int specification_version(const ak_module *module)
{
    int version = module->specification_version;
    for (size_t i = 0; i < module->func_count; i++)
        version = AK_MAX(version, module->funcs[i]->opset - 9);
    return version;
}

static anekit_status write_description(const ak_module *module, ak_draft *draft,
                                       anekit_diags *diags)
{
    int version = specification_version(module);
    uint8_t head[DESCRIPTION_OFFSET] = {KIND_PROGRAM & 0xff, KIND_PROGRAM >> 8};
    const uint8_t tail[16] = {KIND_PROGRAM & 0xff, KIND_PROGRAM >> 8};
    head[4] = (uint8_t)(version < 8 ? 5 : version);
    memcpy(head + TARGET_OFFSET, TARGET, sizeof TARGET - 1);
    head[VERSION_OFFSET] = (uint8_t)version;
    for (int i = 0; i < 8; i++)
        head[LENGTH_OFFSET + i] = (uint8_t)((uint64_t)module->description_bytes >> 8 * i);
    ak_file file;
    AK_TRY(ak_draft_open(draft, AK_BUNDLE_DESCRIPTION, &file, diags));
    ak_file_write(&file, head, sizeof head);
    ak_file_write(&file, module->description, module->description_bytes);
    ak_file_write(&file, tail, sizeof tail);
    return ak_file_close(&file, diags);
}

static const char *data_type_name(anekit_dtype dtype)
{
    switch (dtype) {
    case ANEKIT_FP16:
        return "Float16";
    case ANEKIT_FP32:
        return "Float32";
    case ANEKIT_INT32:
        return "Int32";
    default:
        return anekit_dtype_name(dtype);
    }
}

static json_t *port_schema(const anekit_feature *feature)
{
    const anekit_port *port = feature->port;
    const anekit_type *shape = feature->default_shape;
    /* In Apple's files an output whose shape follows the inputs does not count as flexible. */
    bool is_flexible = port->kind == ANEKIT_PORT_INPUT && !ak_type_is_static(&port->type);
    return json_pack("{ss ss ss ss ss ss}", "name", port->name, "type",
                     port->kind == ANEKIT_PORT_STATE ? "State" : "MultiArray", "dataType",
                     data_type_name(port->type.dtype), "shape",
                     shape ? ak_shape_text(shape).text : "[]", "hasShapeFlexibility",
                     is_flexible ? "1" : "0", "isOptional", feature->is_optional ? "1" : "0");
}

static json_t *schema(const anekit_description *description, anekit_port_kind kind)
{
    json_t *list = json_array();
    for (size_t i = 0; list && i < description->feature_count; i++) {
        const anekit_feature *feature = description->features[i];
        if (feature->port->kind == kind && json_array_append_new(list, port_schema(feature)) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

/* Apple's keys are in camel case after the opset that last changed the op: "Ios16.reduceMax". That
 * history is not public, so ours carry the opset in use. */
static anekit_status count_op(void *histogram, const ak_op *op)
{
    if (op->def->op_class == AK_CLASS_CONST)
        return ANEKIT_OK;
    char key[96] = {0};
    size_t length = (size_t)snprintf(key, sizeof key, "Ios%d.", op->opset);
    for (const char *at = op->def->name; *at && length + 1 < sizeof key; at++) {
        bool raise = at > op->def->name && at[-1] == '_' && *at >= 'a';
        if (*at != '_')
            key[length++] = (char)(raise ? *at - 'a' + 'A' : *at);
    }
    json_int_t count = json_integer_value(json_object_get(histogram, key));
    return json_object_set_new(histogram, key, json_integer(count + 1)) == 0 ? ANEKIT_OK
                                                                             : ANEKIT_ERROR_MEMORY;
}

static json_t *metadata(const ak_module *module, const ak_func *func,
                        const anekit_description *description)
{
    json_t *histogram = json_object();
    if (ak_block_walk(func->body, count_op, histogram) != ANEKIT_OK) {
        json_decref(histogram);
        return NULL;
    }
    return json_pack(
        "[{ss si s{ss} ss so so so so}]", "metadataOutputVersion", "3.0", "specificationVersion",
        specification_version(module), "modelType", "name", "MLModelType_mlProgram", "method",
        "predict", "inputSchema", schema(description, ANEKIT_PORT_INPUT), "outputSchema",
        schema(description, ANEKIT_PORT_OUTPUT), "stateSchema",
        schema(description, ANEKIT_PORT_STATE), "mlProgramOperationTypeHistogram", histogram);
}

static int append_json(const char *bytes, size_t length, void *text)
{
    ak_text_append(text, bytes, length);
    return 0;
}

anekit_status ak_bundle_write_description(const ak_module *module, ak_draft *draft,
                                          anekit_diags *diags)
{
    const ak_func *func = NULL;
    AK_TRY(ak_module_find(module, NULL, &func, diags));
    if (module->description)
        AK_TRY(write_description(module, draft, diags));
    anekit_description *description = NULL;
    AK_TRY(anekit_module_describe(module, NULL, &description, diags));
    json_t *root = metadata(module, func, description);
    anekit_description_destroy(description);
    ak_text text = {0};
    bool failed = !root || json_dump_callback(root, append_json, &text, JSON_INDENT(2)) != 0;
    ak_text_puts(&text, "\n");
    anekit_status status =
        failed || text.failed ? ak_fail_memory(diags)
                              : ak_draft_put(draft, "metadata.json", text.data, text.length, diags);
    ak_text_free(&text);
    json_decref(root);
    return status;
}
