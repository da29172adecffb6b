#include "formats/package.h"

#include "base/file.h"
#include "formats/coreml_schema.h"
#include "formats/model_description.h"
#include "formats/program_write.h"

#define MODEL_ITEM "com.apple.CoreML/model.mlmodel"
#define WEIGHTS_ITEM "com.apple.CoreML/weights"
/* The identifiers only tell a package's items apart. Fixed ones make the output reproducible. */
#define MODEL_ID "0A4E4B17-5D1C-4C0A-9B63-6D6F64656C00"
#define WEIGHTS_ID "0A4E4B17-5D1C-4C0A-9B63-776569676874"

static const char manifest[] = "{\n"
                               "    \"fileFormatVersion\": \"1.0.0\",\n"
                               "    \"itemInfoEntries\": {\n"
                               "        \"" MODEL_ID "\": {\n"
                               "            \"author\": \"com.apple.CoreML\",\n"
                               "            \"description\": \"CoreML Model Specification\",\n"
                               "            \"name\": \"model.mlmodel\",\n"
                               "            \"path\": \"" MODEL_ITEM "\"\n"
                               "        },\n"
                               "        \"" WEIGHTS_ID "\": {\n"
                               "            \"author\": \"com.apple.CoreML\",\n"
                               "            \"description\": \"CoreML Model Weights\",\n"
                               "            \"name\": \"weights\",\n"
                               "            \"path\": \"" WEIGHTS_ITEM "\"\n"
                               "        }\n"
                               "    },\n"
                               "    \"rootModelIdentifier\": \"" MODEL_ID "\"\n"
                               "}\n";

/* The source's version, raised to what the opsets and the description need. */
static int specification_version(const ak_module *module, bool is_multifunction)
{
    int version =
        AK_MAX(module->specification_version, is_multifunction ? AK_SPECIFICATION_IOS18 : 0);
    for (size_t i = 0; i < module->func_count; i++)
        version = AK_MAX(version, module->funcs[i]->opset - AK_OPSET_MINUS_SPECIFICATION);
    return version;
}

static anekit_status write_model(ak_text *out, const ak_module *module, ak_blob_writer *blobs,
                                 const char *path, anekit_diags *diags)
{
    ak_text description = {0};
    bool is_multifunction = false;
    anekit_status status =
        ak_model_description_write(&description, module, &is_multifunction, diags);
    ak_proto_put_uint(out, PB_MODEL_VERSION,
                      (uint64_t)specification_version(module, is_multifunction));
    ak_proto_put_bytes(out, PB_MODEL_DESCRIPTION, description.data, description.length);
    out->failed |= description.failed;
    ak_text_free(&description);
    AK_TRY(status);
    size_t program = ak_proto_begin(out, PB_MODEL_PROGRAM);
    AK_TRY(ak_program_write(out, module, blobs, diags));
    ak_proto_end(out, program);
    if (out->length > INT32_MAX)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "unsupported", AK_IN_FILE(path),
                       "the program and its inline constants exceed protobuf's limit of 2 GB");
    return out->failed ? ak_fail_memory(diags) : ANEKIT_OK;
}

static anekit_status write_files(ak_draft *draft, const ak_text *model, const ak_blob_writer *blobs,
                                 anekit_diags *diags)
{
    AK_TRY(ak_draft_put(draft, "Manifest.json", manifest, strlen(manifest), diags));
    AK_TRY(ak_draft_put(draft, "Data/" MODEL_ITEM, model->data, model->length, diags));
    return ak_blob_writer_save(blobs, draft, "Data/" WEIGHTS_ITEM "/weight.bin", diags);
}

anekit_status ak_package_save(const ak_module *module, const char *path, bool overwrite,
                              anekit_diags *diags)
{
    ak_text model = {0};
    ak_blob_writer blobs = {0};
    ak_draft draft;
    anekit_status status = ak_draft_begin(&draft, path, overwrite, diags);
    if (status == ANEKIT_OK)
        status = write_model(&model, module, &blobs, path, diags);
    if (status == ANEKIT_OK)
        status = write_files(&draft, &model, &blobs, diags);
    ak_blob_writer_free(&blobs);
    ak_text_free(&model);
    return ak_draft_end(&draft, status, diags);
}
