AK_FAMILY(control)
