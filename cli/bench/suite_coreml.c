/* The same program directly and through Core ML. Neither time includes a copy of ours. */
#include "lab.h"

#include <anekit/coreml.h>

#include <math.h>
#include <string.h>

static anekit_status predict(bench_trial *trial)
{
    return anekit_coreml_predict(trial->context, trial->lab->cli->diags);
}

static bool time_coreml(bench_trial *trial)
{
    anekit_diags *diags = trial->lab->cli->diags;
    anekit_type type = bench_case_type(&trial->spec, ANEKIT_FP32);
    anekit_array x = {type, trial->x}, y = {type, trial->y};
    trial->row.series = "Core ML";
    trial->row.error = NAN;
    memset(trial->y, 0, trial->count * sizeof *trial->y);
    anekit_coreml *model;
    anekit_status status = anekit_coreml_open(trial->module, &model, diags);
    if (status == ANEKIT_ERROR_NO_DEVICE)
        return bench_skip_row(trial, bench_take_reason(trial->lab->cli));
    trial->context = model;
    bool ok = bench_ok(trial, status) &&
              bench_ok(trial, anekit_coreml_write(model, "x", &x, diags)) &&
              bench_ok(trial, predict(trial)) &&
              bench_ok(trial, anekit_coreml_read(model, "y", &y, diags)) &&
              bench_verify(trial, NULL) && bench_time(trial, predict, 1);
    anekit_coreml_destroy(model);
    return ok;
}

/* Chains, since Core ML is apt to keep a program with little work on the CPU. */
void bench_coreml_suite(bench_lab *lab)
{
    if (!lab->is_ane) {
        bench_skip_suite(lab, "it compares Core ML with the ane device, which needs a Mac");
        return;
    }
    for (size_t channels = 256; channels <= (lab->record->quick ? 512 : 2048); channels *= 2) {
        bench_trial trial;
        bool ok = bench_build(lab, &(bench_case){BENCH_CONV, channels, 1, 64, 8}, "direct",
                              (double)channels, &trial) &&
                  bench_compile(&trial) && bench_first_run(&trial) &&
                  bench_time(&trial, bench_run_once, 1);
        if (ok)
            bench_keep_row(&trial);
        if (ok && time_coreml(&trial))
            bench_keep_row(&trial);
        bench_close(&trial);
    }
}
