/* What the manual's fragments of C take for granted. The test puts one in place of the marker. */
#include <anekit/anekit.h>

#include <stdio.h>
#include <string.h>

int main(void)
{
    const char *folder = "examples/models/byte-llama", *text = "Hello world";
    anekit_diags *diags = anekit_diags_create();
    anekit_module *module = NULL, *built = NULL;
    anekit_module_load("examples/models/durations.mil", NULL, &module, diags);

    anekit_builder *b = anekit_builder_create();
    anekit_value *w1 = anekit_builder_input(b, "w1", &(anekit_type){ANEKIT_FP32, 1, {4}});
    anekit_value *w2 = anekit_builder_input(b, "w2", &(anekit_type){ANEKIT_FP32, 1, {4}});
    anekit_value *product = ANEKIT_OP(b, "mul", {"x", w1}, {"y", w2});
    anekit_value *loss = ANEKIT_OP(b, "reduce_sum", {"x", product});
    anekit_builder_output(b, "loss", loss);
    (void)folder;
    (void)text;
    {
        /* FRAGMENT */
    }
    anekit_builder_finish(b, &built, diags);
    fputs(anekit_diags_text(diags), stderr);
    return anekit_diags_count(diags) > 0;
}
