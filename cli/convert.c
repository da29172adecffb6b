/* anekit convert */
#include "model.h"

static const cli_flag convert_flags[] = {
    {"output", "OUT", "where to write; .mil, .mlmodelc or .mlpackage picks the format", 'o'},
    {"force", NULL, "replace what is at OUT"},
    {0},
};

static int convert_model(cli_context *cli)
{
    const char *path = cli_value(cli, "output");
    if (!path)
        return cli_usage(cli, "'convert' needs -o OUT");
    cli_model model;
    CLI_TRY(cli_load_model(cli, ANEKIT_MISSING_WEIGHTS_ALLOW, &model));
    anekit_save_options options = {sizeof options, .overwrite = cli_has(cli, "force")};
    CLI_TRY(cli_status(anekit_module_save(model.module, path, &options, cli->diags)));
    if (cli->json)
        return cli_print_json(cli, json_pack("{so}", "output", cli_json_string(path)));
    puts(cli_printable(cli_format(cli, "wrote %s", path)));
    return CLI_OK;
}

const cli_command cli_convert_command = {
    .name = "convert",
    .operands = "MODEL -o OUT",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Write a model in another format",
    .example = "anekit convert model.mlpackage -o model.mlmodelc",
    .flags = {convert_flags},
    .run = convert_model,
};
