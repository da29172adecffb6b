CLI_COMMAND(run)
CLI_COMMAND(inspect)
CLI_COMMAND(convert)
CLI_COMMAND(check)
CLI_COMMAND(diff)
CLI_COMMAND(estimate)
CLI_COMMAND(doctor)
CLI_COMMAND(reduce)
CLI_COMMAND(cache)
CLI_COMMAND(bench)
CLI_COMMAND(probe)
CLI_COMMAND(trace)
#ifndef AK_WITHOUT_LLM
/* The commands in llm/. */
CLI_COMMAND(tokenize)
CLI_COMMAND(train)
CLI_COMMAND(export)
#endif
CLI_COMMAND(reference)
