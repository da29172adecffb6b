/* Core ML's public API. The constants are those of the SDK's MLMultiArray.h and
 * MLModelConfiguration.h; tests/apple/selectors.tsv has the evidence for each message. */
#include "backend/ane/objects.h"
#include "base/file.h"

#include <anekit/coreml.h>

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    CPU_AND_NEURAL_ENGINE = 3
};

static const struct element_type {
    anekit_dtype dtype;
    int64_t code;
} element_types[] = {
    {ANEKIT_FP16, 0x10000 | 16},
    {ANEKIT_FP32, 0x10000 | 32},
    {ANEKIT_INT32, 0x20000 | 32},
};

struct anekit_coreml {
    ak_arena arena;
    const char *folder, *compiled_path; /* ours to remove */
    MLModel *model;
    id inputs, outputs; /* feature providers */
};

static anekit_status save_package(anekit_coreml *self, const anekit_module *module,
                                  const char **path, anekit_diags *diags)
{
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    char *folder = ak_path_join(&self->arena, parent, "anekit-coreml-XXXXXX");
    if (folder && !mkdtemp(folder))
        return ak_fail(diags, ANEKIT_ERROR_IO, "cannot-write", NULL,
                       "cannot make a temporary folder in %s: %s", parent, strerror(errno));
    self->folder = folder;
    if (!folder)
        return ak_fail_memory(diags);
    /* Core ML names what it compiles after the package, in a folder that all processes share. */
    char name[64];
    snprintf(name, sizeof name, "%s.mlpackage", strrchr(folder, '/') + 1);
    *path = ak_path_join(&self->arena, folder, name);
    return *path ? anekit_module_save(module, *path, NULL, diags) : ak_fail_memory(diags);
}

static anekit_status load(anekit_coreml *self, const char *package, anekit_diags *diags)
{
    NSError *error = NULL;
    NSURL *url = ak_apple.CFURLCreateFromFileSystemRepresentation(NULL, (const uint8_t *)package,
                                                                  (long)strlen(package), true);
    if (!url)
        return ak_fail_memory(diags);
    NSURL *compiled = AK_SEND(ml_compile, AK_CLASS(ml_compile), url, &error);
    ak_ns_release(url);
    if (!compiled)
        return ak_fail_send(diags, ANEKIT_ERROR_RUN, "coreml-failed", ml_compile, error);
    const char *path = ak_ns_text(AK_GET(url_path, compiled));
    if (path && ak_path_ends_with(path, ".mlmodelc"))
        self->compiled_path = ak_arena_strdup(&self->arena, path);
    MLModelConfiguration *settings = AK_GET(ml_configuration, AK_CLASS(ml_configuration));
    if (!settings)
        return ak_fail_nil(diags, ml_configuration);
    AK_SEND(ml_set_units, settings, CPU_AND_NEURAL_ENGINE);
    self->model = ak_objc_retain(AK_SEND(ml_load, AK_CLASS(ml_load), compiled, settings, &error));
    ak_objc_release(settings);
    return self->model ? ANEKIT_OK
                       : ak_fail_send(diags, ANEKIT_ERROR_RUN, "coreml-failed", ml_load, error);
}

/* A zeroed array for the port, ours to release. */
static anekit_status new_array(const anekit_port *port, MLMultiArray **out, anekit_diags *diags)
{
    int64_t code = 0;
    for (size_t i = 0; i < AK_COUNT(element_types); i++)
        code = element_types[i].dtype == port->type.dtype ? element_types[i].code : code;
    if (!code || port->kind != ANEKIT_PORT_INPUT || !port->type.rank ||
        !anekit_type_count(&port->type))
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "bad-port", NULL,
                       "'%s' is not an input of fp16, fp32 or int32 with a fixed shape",
                       port->name);
    id dims[ANEKIT_MAX_RANK];
    for (int axis = 0; axis < port->type.rank; axis++)
        dims[axis] = ak_ns_number(port->type.dims[axis]);
    NSArray *shape = ak_ns_array(dims, (size_t)port->type.rank);
    ak_ns_release_all(dims, (size_t)port->type.rank);
    NSError *error = NULL;
    id blank = shape ? AK_GET(ml_array_alloc, AK_CLASS(ml_array_alloc)) : NULL;
    *out = blank ? AK_SEND(ml_array_init, blank, shape, code, &error) : NULL;
    ak_ns_release(shape);
    if (!*out)
        return ak_fail_send(diags, ANEKIT_ERROR_RUN, "coreml-failed", ml_array_init, error);
    /* Apple documents that this initializer's layout is contiguous. */
    memset(AK_GET(ml_array_data, *out), 0, anekit_type_bytes(&port->type));
    return ANEKIT_OK;
}

static anekit_status make_inputs(anekit_coreml *self, const anekit_function_info *function,
                                 anekit_diags *diags)
{
    NSMutableDictionary *arrays = AK_GET(dictionary, AK_CLASS(dictionary));
    if (!arrays)
        return ak_fail_nil(diags, dictionary);
    for (size_t i = 0; i < function->input_count; i++) {
        MLMultiArray *array;
        AK_TRY(new_array(function->inputs[i], &array, diags));
        NSString *name = ak_ns_string(function->inputs[i]->name);
        if (name)
            AK_SEND(set_object, arrays, array, name);
        ak_ns_release(name);
        ak_objc_release(array);
        if (!name)
            return ak_fail_memory(diags);
    }
    NSError *error = NULL;
    id blank = AK_GET(ml_features_alloc, AK_CLASS(ml_features_alloc));
    self->inputs = blank ? AK_SEND(ml_features_init, blank, arrays, &error) : NULL;
    return self->inputs
               ? ANEKIT_OK
               : ak_fail_send(diags, ANEKIT_ERROR_RUN, "coreml-failed", ml_features_init, error);
}

anekit_status anekit_coreml_open(const anekit_module *module, anekit_coreml **out,
                                 anekit_diags *diags)
{
    if (!out)
        return ak_fail_argument(diags, "there is no place for the model");
    *out = NULL;
    const anekit_function_info *function = anekit_module_find_function(module, NULL);
    if (!function)
        return ak_fail_argument(diags, "the module is NULL");
    AK_TRY(ak_apple_require(AK_PART_COREML, diags));
    anekit_coreml *self = calloc(1, sizeof *self);
    if (!self)
        return ak_fail_memory(diags);
    const char *package = NULL;
    void *pool = ak_pool_push();
    anekit_status status = make_inputs(self, function, diags);
    if (status == ANEKIT_OK)
        status = save_package(self, module, &package, diags);
    if (status == ANEKIT_OK)
        status = load(self, package, diags);
    ak_pool_pop(pool);
    if (status == ANEKIT_OK)
        *out = self;
    else
        anekit_coreml_destroy(self);
    return status;
}

void anekit_coreml_destroy(anekit_coreml *model)
{
    if (!model)
        return;
    void *pool = ak_pool_push();
    ak_objc_release(model->outputs);
    ak_objc_release(model->inputs);
    ak_objc_release(model->model);
    ak_pool_pop(pool);
    if (model->compiled_path)
        ak_path_remove(model->compiled_path);
    if (model->folder)
        ak_path_remove(model->folder);
    ak_arena_free(&model->arena);
    free(model);
}

anekit_status anekit_coreml_predict(anekit_coreml *model, anekit_diags *diags)
{
    if (!model)
        return ak_fail_argument(diags, "the model is NULL");
    NSError *error = NULL;
    void *pool = ak_pool_push();
    ak_objc_release(model->outputs);
    model->outputs = ak_objc_retain(AK_SEND(ml_predict, model->model, model->inputs, &error));
    anekit_status status =
        model->outputs ? ANEKIT_OK
                       : ak_fail_send(diags, ANEKIT_ERROR_RUN, "coreml-failed", ml_predict, error);
    ak_pool_pop(pool);
    return status;
}

/* An output from the engine has padded rows, so its strides count. They are in elements. */
static bool view_array(MLMultiArray *array, anekit_array *view, int64_t *strides_bytes)
{
    *view = (anekit_array){.data = AK_GET(ml_array_data, array), .strides_bytes = strides_bytes};
    for (size_t i = 0; i < AK_COUNT(element_types); i++)
        if (element_types[i].code == AK_GET(ml_array_type, array))
            view->type.dtype = element_types[i].dtype;
    NSArray *shape = AK_GET(ml_array_shape, array), *strides = AK_GET(ml_array_strides, array);
    size_t rank = ak_ns_count(shape);
    if (!view->data || !view->type.dtype || rank > ANEKIT_MAX_RANK)
        return false;
    view->type.rank = (int32_t)rank;
    for (size_t axis = 0; axis < rank; axis++) {
        if (!ak_ns_integer(ak_ns_at(shape, axis), &view->type.dims[axis]) ||
            !ak_ns_integer(ak_ns_at(strides, axis), &strides_bytes[axis]))
            return false;
        strides_bytes[axis] *= (int64_t)anekit_dtype_bits(view->type.dtype) / 8;
    }
    return true;
}

static anekit_status copy_feature(id features, const char *name, const anekit_array *other,
                                  bool is_input, anekit_diags *diags)
{
    void *pool = ak_pool_push();
    NSString *key = ak_ns_string(name);
    MLFeatureValue *value =
        key && AK_ANSWERS(ml_feature, features) ? AK_SEND(ml_feature, features, key) : NULL;
    ak_ns_release(key);
    MLMultiArray *array = ak_ns_is(value, "MLFeatureValue") ? AK_GET(ml_value_array, value) : NULL;
    anekit_array view;
    int64_t strides_bytes[ANEKIT_MAX_RANK];
    anekit_status status;
    if (!ak_ns_is(array, "MLMultiArray") || !view_array(array, &view, strides_bytes))
        status = ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "no-such-port", NULL,
                         "Core ML has no %s '%s' of fp16, fp32 or int32",
                         is_input ? "input" : "output", name);
    else
        status = anekit_array_copy(is_input ? &view : other, is_input ? other : &view, diags);
    ak_pool_pop(pool);
    return status;
}

anekit_status anekit_coreml_write(anekit_coreml *model, const char *input, const anekit_array *from,
                                  anekit_diags *diags)
{
    if (!model || !input || !from)
        return ak_fail_argument(diags, "the model, the name or the array is NULL");
    return copy_feature(model->inputs, input, from, true, diags);
}

anekit_status anekit_coreml_read(anekit_coreml *model, const char *output, const anekit_array *to,
                                 anekit_diags *diags)
{
    if (!model || !output || !to)
        return ak_fail_argument(diags, "the model, the name or the array is NULL");
    if (!model->outputs)
        return ak_fail_argument(diags, "there is no output until a prediction has succeeded");
    return copy_feature(model->outputs, output, to, false, diags);
}
