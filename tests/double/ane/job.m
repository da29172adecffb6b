#include "ane/job.h"

static _ANEIOSurfaceObject *surface_for(const _ANERequest *request, const dbl_port *port)
{
    NSArray *symbols = request->symbols[port->is_output];
    for (NSUInteger i = 0, count = [symbols count]; i < count; i++)
        if ((size_t)[[symbols objectAtIndex:i] longLongValue] == port->symbol)
            return [request->surfaces[port->is_output] objectAtIndex:i];
    return nil;
}

static bool bind_ports(dbl_job *job, dbl_failure *failure)
{
    const _ANERequest *request = job->request;
    if ([request->symbols[0] count] + [request->symbols[1] count] != job->procedure->port_count)
        return dbl_fail_inference(failure);
    for (size_t i = 0; i < job->procedure->port_count; i++) {
        const dbl_port *port = &job->procedure->ports[i];
        _ANEIOSurfaceObject *object = surface_for(request, port);
        if (!object)
            return dbl_fail_inference(failure);
        if (object->offset + port->size_bytes > object->surface->size_bytes) {
            dbl_fail_inference(failure);
            return dbl_fail_because(failure, "IOSurface smaller than the model expects");
        }
        job->memory[i] = object->surface->engine + object->offset;
        for (size_t other = 0; port->is_output && other < i; other++)
            if (job->memory[other] == job->memory[i])
                return dbl_violation("the output %s shares its surface with a port", port->name);
    }
    return true;
}

static bool prepare(dbl_job *job, dbl_failure *failure)
{
    _ANERequest *request = job->request;
    if (!job->program)
        return dbl_violation("a model was evaluated without being loaded");
    if (![request validate])
        return false;
    if (request->events && (!request->handler || job->program->route != DBL_CLIENT))
        return dbl_violation("shared events need a completion handler and the client route");
    size_t index = [request->procedure longLongValue];
    if (index >= job->program->procedure_count)
        return dbl_violation("there is no procedure %zu, though a Mac would report success", index);
    job->procedure = &job->program->procedures[index];
    if (dbl_strikes(DBL_EVALUATE_FAILS))
        return dbl_fail_inference(failure);
    return !dbl_strikes(DBL_EVALUATE_SILENT) && bind_ports(job, failure);
}

void dbl_job_use_surfaces(const dbl_job *job, bool begins)
{
    for (int side = 0; side < 2; side++) {
        NSArray *objects = job->request->surfaces[side];
        for (NSUInteger i = 0, count = [objects count]; i < count; i++) {
            _ANEIOSurfaceObject *object = [objects objectAtIndex:i];
            (begins ? dbl_surface_begin_use : dbl_surface_end_use)(object->surface, side);
        }
    }
}

static bool run_now(const dbl_job *job, dbl_failure *failure)
{
    dbl_job_use_surfaces(job, true);
    bool is_done = dbl_program_run(job->program, job->procedure, job->memory, failure);
    dbl_job_use_surfaces(job, false);
    return is_done;
}

bool dbl_evaluate(_ANEModel *model, _ANERequest *request, NSError **error)
{
    if (!DBL_IS(request, _ANERequest))
        return false;
    dbl_job job;
    job.request = request;
    job.program = model->program;
    dbl_failure failure;
    failure.domain = NULL;
    return (prepare(&job, &failure) && (request->handler ? dbl_submit : run_now)(&job, &failure)) ||
           dbl_report(&failure, error);
}
