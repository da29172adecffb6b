/* anekit estimate, for a language model. */
#include "fetch.h"
#include "language.h"

#include <unistd.h>

CLI_RELEASER(release_estimate, anekit_llm_estimate_destroy)

bool cli_is_language_model(cli_context *cli, const char *model)
{
    if (access(model, F_OK) != 0)
        return cli_has(cli, "context") || cli_has(cli, "chunk") || cli_has(cli, "weights");
    return access(cli_format(cli, "%s/config.json", model), F_OK) == 0 &&
           access(cli_format(cli, "%s/model.mil", model), F_OK) != 0;
}

int cli_estimate_language_model(cli_context *cli, const char *chip)
{
    anekit_llm_options options;
    const char *folder;
    anekit_llm_estimate *estimate;
    CLI_TRY(cli_language_sizes(cli, &options));
    CLI_TRY(cli_fetch(cli, cli->operands[0], ANEKIT_HUB_CONFIG, &folder));
    CLI_TRY(cli_status(anekit_llm_estimate_create(folder, chip, &options, &estimate, cli->diags)));
    cli_defer(cli, release_estimate, estimate);
    double decode = 1e3 / estimate->decode_ms;
    double prefill = (double)estimate->chunk * 1e3 / estimate->chunk_ms;
    if (cli->json)
        return cli_print_json(
            cli, json_pack("{ss ss sb sI sI sI sI sf sf sf sf sf}", "chip", estimate->chip->name,
                           "calibrated_on", estimate->calibrated_on->name, "measured", false,
                           "parameters", (json_int_t)estimate->parameter_count, "context",
                           (json_int_t)estimate->context, "chunk", (json_int_t)estimate->chunk,
                           "dispatches_per_token", (json_int_t)estimate->dispatches_per_token,
                           "decode_tok_s", decode, "prefill_tok_s", prefill, "device_ms",
                           estimate->decode_ms, "chunk_ms", estimate->chunk_ms, "head_ms",
                           estimate->head_ms));
    printf("Predicted, not measured, for the %s", estimate->chip->label);
    if (estimate->calibrated_on != estimate->chip)
        printf(", inferred from timings of the %s", estimate->calibrated_on->label);
    printf("\n%.1f million parameters and a context of %zu tokens, without the host's work\n\n",
           (double)estimate->parameter_count / 1e6, estimate->context);
    printf("decode   %.1f tokens/s: %.2f ms in %zu dispatches, of which the head takes %.2f ms\n",
           decode, estimate->decode_ms, estimate->dispatches_per_token, estimate->head_ms);
    printf("prefill  %.0f tokens/s: %.2f ms for a chunk of %zu\n", prefill, estimate->chunk_ms,
           estimate->chunk);
    return CLI_OK;
}
