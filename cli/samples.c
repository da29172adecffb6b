/* A model's inputs: from .npy files and pictures, from folders of them, or seeded. */
#include "pictures.h"
#include "sample_folder.h"

#include <math.h>
#include <string.h>

const cli_flag cli_input_flags[] = {
    {"input", "NAME=FILE", "an input or a state, from .npy, PNG or JPEG; may be repeated", 'i'},
    {"random-inputs", "SEED", "fill the other inputs: floats from 0 to 1, integers 0 or 1"},
    {"resize", "MODE", "how a picture gets an input's proportions: stretch (default) or crop"},
    {"normalize", "FORM", "a picture as a tensor: imagenet, unit, signed, none or MEAN/STD"},
    {0},
};

const cli_flag cli_sample_flags[] = {
    {"samples", "DIR", "a folder with NAME.npy per input, a folder of such, or one of pictures"},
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
    const anekit_sample *first; /* NULL while that is being made */
    const char *array_path;     /* of the latest file that was taken as it is */
    bool has_picture, has_noted_overflow;
} sample_maker;

bool cli_has_samples(const cli_context *cli)
{
    return cli_has(cli, "input") || cli_has(cli, "random-inputs") || cli_has(cli, "samples");
}

/* Among the model's first `count` shapes, which begin with those of --shape. */
static const anekit_type *shape_among(const cli_model *model, size_t count, const char *name)
{
    for (size_t i = count; i-- > 0;)
        if (strcmp(model->shapes[i].name, name) == 0)
            return &model->shapes[i].type;
    return NULL;
}

static const anekit_type *fixed_shape(const cli_model *model, const char *name)
{
    return shape_among(model, model->shape_count, name);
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

/* Later pictures take the first one's size, so that one program serves them all. */
static const anekit_type *picture_shape(const sample_maker *sampler, const anekit_port *port)
{
    const anekit_type *shape = fixed_shape(sampler->model, port->name);
    for (size_t i = 0; !shape && sampler->first && i < sampler->first->input_count; i++)
        if (strcmp(sampler->first->inputs[i].name, port->name) == 0)
            shape = &sampler->first->inputs[i].array.type;
    return shape && fits(shape, &port->type) ? shape : NULL;
}

static int read_file(sample_maker *sampler, const anekit_port *port, const char *path,
                     anekit_array *out)
{
    cli_context *cli = sampler->cli;
    const anekit_feature *feature = anekit_description_find(sampler->description, port->name);
    cli_picture_request request = {path, feature, picture_shape(sampler, port),
                                   sampler->first != NULL};
    bool is_picture = cli_is_picture_file(path);
    if (!is_picture) {
        anekit_array *file;
        CLI_TRY(cli_status(anekit_npy_load(path, &file, cli->diags)));
        cli_defer(cli, release_npy, file);
        *out = *file;
        sampler->array_path = path;
        cli_check_pixel_scale(cli, &request, file);
        if (feature->color_space == ANEKIT_COLOR_NONE || fits(&file->type, &port->type))
            return CLI_OK;
        anekit_array batched = {{file->type.dtype, 4, {1}}, file->data};
        memcpy(batched.type.dims + 1, file->type.dims, 3 * sizeof file->type.dims[0]);
        if (file->type.rank == 3 && !cli_is_picture_array(&file->type) && !file->strides_bytes &&
            fits(&batched.type, &port->type))
            *out = batched;
        if (!cli_is_picture_array(&file->type))
            return CLI_OK;
    }
    anekit_array array = *out;
    sampler->has_picture = true;
    return is_picture ? cli_load_picture(cli, &request, out)
                      : cli_picture_from_array(cli, &request, &array, out);
}

static size_t count_infinities(const anekit_array *array)
{
    anekit_type type = array->type;
    type.dtype = ANEKIT_FP32;
    anekit_array *copy = NULL;
    size_t found = 0;
    if (anekit_array_create(&type, &copy, NULL) == ANEKIT_OK &&
        anekit_array_copy(copy, array, NULL) == ANEKIT_OK)
        for (size_t i = 0, count = anekit_type_count(&type); i < count; i++)
            found += isinf(((const float *)copy->data)[i]) != 0;
    anekit_array_destroy(copy);
    return found;
}

/* The outputs would only show NaNs, and not that the file is their cause. */
static void note_overflow(sample_maker *sampler, const anekit_port *port, const char *path,
                          const anekit_array *file, const anekit_array *converted)
{
    if (sampler->has_noted_overflow || converted->type.dtype != ANEKIT_FP16)
        return;
    size_t after = count_infinities(converted), before = after ? count_infinities(file) : 0;
    sampler->has_noted_overflow = after > before;
    if (after > before)
        cli_note(sampler->cli,
                 "input '%s' is fp16, which ends at 65504, so %zu of the values in %s "
                 "became infinite",
                 port->name, after - before, path);
}

static int add_file(sample_maker *sampler, const anekit_port *port, const char *path)
{
    cli_context *cli = sampler->cli;
    anekit_array loaded = {0}, converted, *file = &loaded;
    CLI_TRY(read_file(sampler, port, path, file));
    const anekit_type *fixed =
        shape_among(sampler->model, cli_value_count(cli, "shape"), port->name);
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
    note_overflow(sampler, port, path, file, &converted);
    sampler->inputs[sampler->input_count++] = (anekit_sample_input){port->name, converted};
    return CLI_OK;
}

/* `place` is a sample's folder, the file of a sole input, or NULL. */
static const char *sample_file(const sample_maker *sampler, const char *place,
                               const anekit_port *port)
{
    if (place && cli_path_exists(place, false))
        return port->kind == ANEKIT_PORT_INPUT ? place : NULL;
    return place ? cli_find_sample_file(sampler->cli, place, port->name) : NULL;
}

static int add_flagged_files(sample_maker *sampler, const char *place)
{
    cli_context *cli = sampler->cli;
    const anekit_function_info *function = sampler->model->function;
    const char *text;
    for (size_t i = 0; (text = cli_value_at(cli, "input", i)); i++) {
        const anekit_port *sole = cli_sole_input(function);
        const char *equals = sole && cli_path_exists(text, false) ? NULL : strchr(text, '=');
        if (!equals && !sole)
            return cli_usage(cli, "--input is '%s', but must look like NAME=FILE.npy", text);
        const char *name =
            equals ? cli_format(cli, "%.*s", (int)(equals - text), text) : sole->name;
        const anekit_port *port = NULL;
        CLI_TRY(cli_find_input(cli, sampler->model, name, &port));
        if (has_input(sampler, sampler->input_count, name))
            return cli_usage(cli, "input '%s' is given twice", name);
        if (!sample_file(sampler, place, port))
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

static int fill_with(cli_context *cli, const anekit_array *array, double value)
{
    anekit_array from = {array->type, &value, (const int64_t[ANEKIT_MAX_RANK]){0}};
    from.type.dtype = ANEKIT_FP64;
    return cli_status(anekit_array_copy(array, &from, cli->diags));
}

static bool is_optional(const sample_maker *sampler, const anekit_port *port)
{
    const anekit_feature *feature = anekit_description_find(sampler->description, port->name);
    return feature && feature->is_optional;
}

/* Random values, or an optional input's default. */
static int add_made_up(sample_maker *sampler, const anekit_port *port)
{
    cli_context *cli = sampler->cli;
    const char *path = sampler->model->path;
    bool takes_default = !cli_has(cli, "random-inputs") && is_optional(sampler, port);
    if (!cli_has(cli, "random-inputs") && !sampler->model->fills_inputs && !takes_default)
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
    if (takes_default)
        return fill_with(cli, &input->array, feature->default_value);
    return fill_randomly(cli, &input->array, port->name,
                         feature && feature->color_space != ANEKIT_COLOR_NONE);
}

static int make_sample(sample_maker *sampler, const char *place, anekit_sample *out)
{
    cli_context *cli = sampler->cli;
    const anekit_function_info *function = sampler->model->function;
    sampler->inputs = cli_alloc(cli, function->input_count, sizeof *sampler->inputs);
    sampler->input_count = 0;
    CLI_TRY(add_flagged_files(sampler, sampler->model->prefers_folders ? place : NULL));
    size_t flagged = sampler->input_count;
    for (size_t i = 0; i < function->input_count; i++) {
        const anekit_port *port = function->inputs[i];
        if (has_input(sampler, flagged, port->name))
            continue;
        const char *path = sample_file(sampler, place, port);
        bool is_needed = port->kind == ANEKIT_PORT_INPUT;
        if (!path && place && is_needed && !cli_has(cli, "random-inputs") &&
            !is_optional(sampler, port))
            path = cli_port_path(cli, place, port->name, "npy"); /* for the message */
        if (path)
            CLI_TRY(add_file(sampler, port, path));
        else if (is_needed)
            CLI_TRY(add_made_up(sampler, port));
    }
    *out = (anekit_sample){sampler->inputs, sampler->input_count};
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
    model->description = sampler.description;
    model->sample_names = cli_alloc(cli, 1, sizeof *model->sample_names);
    const char *folder = cli_value(cli, "samples");
    *count = 1;
    if (folder)
        CLI_TRY(cli_list_samples(cli, model->function, folder, &model->sample_names, count));
    *samples = cli_alloc(cli, *count, sizeof **samples);
    for (size_t i = 0; i < *count; i++) {
        const char *name = model->sample_names[i];
        CLI_TRY(make_sample(&sampler, name ? cli_format(cli, "%s/%s", folder, name) : folder,
                            &(*samples)[i]));
        sampler.first = *samples;
    }
    if (cli_has(cli, "normalize") && sampler.array_path && !sampler.has_picture)
        cli_note(cli, "%s is an array, not a picture, so --normalize is not applied",
                 sampler.array_path);
    adopt_shapes(cli, model, *samples);
    return CLI_OK;
}

const char *cli_port_path(cli_context *cli, const char *folder, const char *name,
                          const char *ending)
{
    char *escaped = cli_alloc(cli, 3 * strlen(name) + 1, 1), *end = escaped;
    for (; *name; name++) {
        if (*name == '/' || *name == '%' || (unsigned char)*name < ' ')
            end += snprintf(end, 4, "%%%02X", (unsigned char)*name);
        else
            *end++ = *name;
    }
    return cli_format(cli, "%s/%s.%s", folder, escaped, ending);
}
