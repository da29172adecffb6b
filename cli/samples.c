/* A model's inputs: from .npy files, from folders of them, or seeded. */
#include "model.h"

#include <anekit/description.h>

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

const cli_flag cli_input_flags[] = {
    {"input", "NAME=FILE.npy", "an input's or a state's values; may be repeated", 'i'},
    {"random-inputs", "SEED", "fill the other inputs: floats from 0 to 1, integers 0 or 1"},
    {0},
};

const cli_flag cli_sample_flags[] = {
    {"samples", "DIR", "sample inputs: a folder with NAME.npy per input, or a folder of such"},
    {0},
};

CLI_RELEASER(release_npy, anekit_array_destroy)
CLI_RELEASER(release_description, anekit_description_destroy)

typedef struct sample_maker {
    cli_context *cli;
    cli_model *model;
    anekit_description *description;
    anekit_sample_input *inputs; /* of the sample being made */
    size_t input_count;
} sample_maker;

bool cli_has_samples(const cli_context *cli)
{
    return cli_has(cli, "input") || cli_has(cli, "random-inputs") || cli_has(cli, "samples");
}

static const anekit_type *fixed_shape(const cli_model *model, const char *name)
{
    for (size_t i = model->shape_count; i-- > 0;)
        if (strcmp(model->shapes[i].name, name) == 0)
            return &model->shapes[i].type;
    return NULL;
}

static bool fits(const anekit_type *given, const anekit_type *wanted)
{
    bool same = given->rank == wanted->rank;
    for (int axis = 0; same && axis < wanted->rank; axis++)
        same = wanted->dims[axis] < 0 || wanted->dims[axis] == given->dims[axis];
    return same;
}

static bool has_input(const sample_maker *sampler, size_t among, const char *name)
{
    for (size_t i = 0; i < among; i++)
        if (strcmp(sampler->inputs[i].name, name) == 0)
            return true;
    return false;
}

static int add_file(sample_maker *sampler, const anekit_port *port, const char *path)
{
    cli_context *cli = sampler->cli;
    anekit_array *file, converted;
    CLI_TRY(cli_status(anekit_npy_load(path, &file, cli->diags)));
    cli_defer(cli, release_npy, file);
    const anekit_type *fixed = fixed_shape(sampler->model, port->name);
    const anekit_type *wanted = fixed && fits(&file->type, &port->type) ? fixed : &port->type;
    if (!fits(&file->type, wanted))
        return cli_fail(cli, "%s has the shape %s, but input '%s' of %s needs %s", path,
                        cli_shape_text(cli, &file->type), port->name, sampler->model->path,
                        cli_shape_text(cli, wanted));
    anekit_type type = file->type;
    type.dtype = port->type.dtype;
    CLI_TRY(cli_new_array(cli, &type, &converted));
    cli_flush_diags(cli);
    if (anekit_array_copy(&converted, file, cli->diags) != ANEKIT_OK) {
        const anekit_diag *cause = anekit_diags_at(cli->diags, 0);
        const char *reason = cli_format(cli, "%s", cause ? cause->message : "out of memory");
        anekit_diags_clear(cli->diags);
        return cli_fail(cli, "%s does not suit input '%s': %s", path, port->name, reason);
    }
    sampler->inputs[sampler->input_count++] = (anekit_sample_input){port->name, converted};
    return CLI_OK;
}

static bool exists(const char *path, bool as_folder)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode) == as_folder;
}

static int add_flagged_files(sample_maker *sampler, const char *folder)
{
    cli_context *cli = sampler->cli;
    const anekit_function_info *function = sampler->model->function;
    const char *text;
    for (size_t i = 0; (text = cli_value_at(cli, "input", i)); i++) {
        const char *equals = strchr(text, '=');
        if (!equals && function->input_count != 1)
            return cli_usage(cli, "--input is '%s', but must look like NAME=FILE.npy", text);
        const char *name = equals ? cli_format(cli, "%.*s", (int)(equals - text), text)
                                  : function->inputs[0]->name;
        const anekit_port *port = NULL;
        CLI_TRY(cli_find_input(cli, sampler->model, name, &port));
        if (has_input(sampler, sampler->input_count, name))
            return cli_usage(cli, "input '%s' is given twice", name);
        if (!folder || !exists(cli_npy_path(cli, folder, name), false))
            CLI_TRY(add_file(sampler, port, equals ? equals + 1 : text));
    }
    return CLI_OK;
}

static uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (*state ^ *state >> 29) * 0xbf58476d1ce4e5b9U;
}

/* Floats are not negative, since models take roots and logarithms of magnitudes. The stream depends
 * on the name, so that the order of the inputs does not matter. */
static int fill_randomly(cli_context *cli, const anekit_array *array, const char *name,
                         bool is_image)
{
    uint64_t state = 0;
    CLI_TRY(cli_integer(cli, "random-inputs", 0, UINT64_MAX, &state));
    for (const char *at = name; *at; at++)
        state = next_random(&state) + (unsigned char)*at;
    enum {
        CHUNK = 4096
    };
    float values[CHUNK];
    size_t count = anekit_type_count(&array->type), bits = anekit_dtype_bits(array->type.dtype);
    bool is_float = anekit_dtype_is_float(array->type.dtype);
    for (size_t done = 0; done < count; done += CHUNK) {
        int64_t length = (int64_t)(count - done < CHUNK ? count - done : CHUNK);
        for (int64_t i = 0; i < length; i++) {
            uint32_t top = (uint32_t)(next_random(&state) >> 40);
            values[i] = is_image   ? (float)(top >> 16)
                        : is_float ? (float)top * 0x1p-24F
                                   : (float)(top >> 23);
        }
        anekit_array to = {{array->type.dtype, 1, {length}}, (char *)array->data + done * bits / 8};
        anekit_array from = {{ANEKIT_FP32, 1, {length}}, values};
        CLI_TRY(cli_status(anekit_array_copy(&to, &from, cli->diags)));
    }
    return CLI_OK;
}

static int add_random(sample_maker *sampler, const anekit_port *port)
{
    cli_context *cli = sampler->cli;
    const char *path = sampler->model->path;
    if (!cli_has(cli, "random-inputs") && !sampler->model->fills_inputs)
        return cli_fail(cli,
                        "input '%s' of %s has no values; give --input %s=FILE.npy or "
                        "--random-inputs SEED",
                        port->name, path, port->name);
    const anekit_feature *feature = anekit_description_find(sampler->description, port->name);
    const anekit_type *shape = fixed_shape(sampler->model, port->name);
    shape = shape ? shape : feature ? feature->default_shape : NULL;
    if (!shape)
        return cli_fail(cli, "input '%s' of %s has the flexible shape %s; fix it with --shape",
                        port->name, path, cli_shape_text(cli, &port->type));
    if (!fits(shape, &port->type))
        return cli_fail(cli, "the shape %s is given, but input '%s' of %s needs %s",
                        cli_shape_text(cli, shape), port->name, path,
                        cli_shape_text(cli, &port->type));
    anekit_type type = *shape;
    type.dtype = port->type.dtype;
    anekit_sample_input *input = &sampler->inputs[sampler->input_count++];
    input->name = port->name;
    if (cli_new_array(cli, &type, &input->array) != CLI_OK)
        return cli_fail(cli, "cannot make input '%s' of %s", port->name, path);
    return fill_randomly(cli, &input->array, port->name,
                         feature && feature->color_space != ANEKIT_COLOR_NONE);
}

static int make_sample(sample_maker *sampler, const char *folder, anekit_sample *out)
{
    cli_context *cli = sampler->cli;
    const anekit_function_info *function = sampler->model->function;
    sampler->inputs = cli_alloc(cli, function->input_count, sizeof *sampler->inputs);
    sampler->input_count = 0;
    CLI_TRY(add_flagged_files(sampler, sampler->model->prefers_folders ? folder : NULL));
    size_t flagged = sampler->input_count;
    for (size_t i = 0; i < function->input_count; i++) {
        const anekit_port *port = function->inputs[i];
        if (has_input(sampler, flagged, port->name))
            continue;
        const char *path = folder ? cli_npy_path(cli, folder, port->name) : NULL;
        bool is_needed = port->kind == ANEKIT_PORT_INPUT;
        if (path && (exists(path, false) || (is_needed && !cli_has(cli, "random-inputs"))))
            CLI_TRY(add_file(sampler, port, path));
        else if (is_needed)
            CLI_TRY(add_random(sampler, port));
    }
    *out = (anekit_sample){sampler->inputs, sampler->input_count};
    return CLI_OK;
}

/* The folders within `folder`, by name; itself if it has none or holds the first input. */
static int list_sample_folders(const sample_maker *sampler, const char *folder, const char ***out,
                               size_t *count)
{
    cli_context *cli = sampler->cli;
    const anekit_function_info *function = sampler->model->function;
    struct dirent **entries;
    int entry_count = scandir(folder, &entries, NULL, alphasort);
    if (entry_count < 0)
        return cli_fail(cli, "cannot read the samples in %s: %s", folder, strerror(errno));
    bool is_sample = function->input_count > 0 &&
                     exists(cli_npy_path(cli, folder, function->inputs[0]->name), false);
    *out = cli_alloc(cli, (size_t)entry_count + 1, sizeof **out);
    *count = 0;
    for (int i = 0; i < entry_count; i++) {
        const char *path = cli_format(cli, "%s/%s", folder, entries[i]->d_name);
        if (!is_sample && entries[i]->d_name[0] != '.' && exists(path, true))
            (*out)[(*count)++] = path;
        free(entries[i]);
    }
    free(entries);
    if (*count == 0)
        (*out)[(*count)++] = folder;
    return CLI_OK;
}

static void adopt_shapes(cli_context *cli, cli_model *model, const anekit_sample *sample)
{
    anekit_shape *shapes = cli_alloc(cli, model->shape_count + sample->input_count, sizeof *shapes);
    size_t count = model->shape_count;
    memcpy(shapes, model->shapes, count * sizeof *shapes);
    for (size_t i = 0; i < sample->input_count; i++)
        if (!fixed_shape(model, sample->inputs[i].name))
            shapes[count++] = (anekit_shape){sample->inputs[i].name, sample->inputs[i].array.type};
    model->shapes = shapes;
    model->shape_count = count;
}

int cli_load_samples(cli_context *cli, cli_model *model, anekit_sample **samples, size_t *count)
{
    sample_maker sampler = {cli, model};
    CLI_TRY(cli_status(anekit_module_describe(model->module, model->function->name,
                                              &sampler.description, cli->diags)));
    cli_defer(cli, release_description, sampler.description);
    const char **folders = (const char *[]){NULL};
    *count = 1;
    if (cli_has(cli, "samples"))
        CLI_TRY(list_sample_folders(&sampler, cli_value(cli, "samples"), &folders, count));
    *samples = cli_alloc(cli, *count, sizeof **samples);
    for (size_t i = 0; i < *count; i++)
        CLI_TRY(make_sample(&sampler, folders[i], &(*samples)[i]));
    adopt_shapes(cli, model, *samples);
    return CLI_OK;
}

const char *cli_npy_path(cli_context *cli, const char *folder, const char *name)
{
    char *escaped = cli_alloc(cli, 3 * strlen(name) + 1, 1), *end = escaped;
    for (; *name; name++) {
        if (*name == '/' || *name == '%' || (unsigned char)*name < ' ')
            end += snprintf(end, 4, "%%%02X", (unsigned char)*name);
        else
            *end++ = *name;
    }
    return cli_format(cli, "%s/%s.npy", folder, escaped);
}
