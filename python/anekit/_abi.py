"""The C API as ctypes sees it. scripts/generate_bindings.py writes this file from the headers."""

# fmt: off
# ruff: noqa: E501
import ctypes as ct
from ctypes import POINTER as P
from typing import Any

ANEKIT_COLOR_BGR = 30
ANEKIT_COLOR_GRAY = 10
ANEKIT_COLOR_GRAY_FP16 = 40
ANEKIT_COLOR_RGB = 20
ANEKIT_ERROR_ARGUMENT = 1
ANEKIT_ERROR_CANCELLED = 9
ANEKIT_ERROR_INVALID = 2
ANEKIT_ERROR_IO = 4
ANEKIT_ERROR_MEMORY = 5
ANEKIT_ERROR_NO_DEVICE = 6
ANEKIT_ERROR_RUN = 7
ANEKIT_ERROR_TIMEOUT = 8
ANEKIT_ERROR_UNSUPPORTED = 3
ANEKIT_FINISH_CALLBACK = 3
ANEKIT_FINISH_CONTEXT = 2
ANEKIT_FINISH_MAX_TOKENS = 1
ANEKIT_FINISH_STOP_TOKEN = 0
ANEKIT_HUB_ADAPTER = 3
ANEKIT_HUB_CONFIG = 2
ANEKIT_HUB_MODEL = 0
ANEKIT_HUB_TOKENIZER = 1
ANEKIT_MAX_RANK = 16
ANEKIT_MISSING_WEIGHTS_ALLOW = 1
ANEKIT_MISSING_WEIGHTS_FAIL = 0
ANEKIT_MISSING_WEIGHTS_RANDOM = 2
ANEKIT_PORT_OUTPUT = 1
ANEKIT_THINKING_OFF = 2
ANEKIT_THINKING_ON = 1
ANEKIT_TRAIN_OFF = -1
ANEKIT_VERSION = "0.1.0"


class anekit_value(ct.Structure):
    pass


class anekit_arg(ct.Structure):
    _fields_ = (
        ("name", ct.c_char_p),
        ("value", P(anekit_value)),
    )


class anekit_type(ct.Structure):
    _fields_ = (
        ("dtype", ct.c_int),
        ("rank", ct.c_int32),
        ("dims", ct.c_int64 * 16),
    )


class anekit_array(ct.Structure):
    _fields_ = (
        ("type", anekit_type),
        ("data", ct.c_void_p),
        ("strides_bytes", P(ct.c_int64)),
    )


class anekit_diags(ct.Structure):
    pass


class anekit_program(ct.Structure):
    pass


class anekit_buffer(ct.Structure):
    pass


class anekit_builder(ct.Structure):
    pass


class anekit_module(ct.Structure):
    pass


class anekit_change(ct.Structure):
    _fields_ = (
        ("rule", ct.c_char_p),
        ("function", ct.c_char_p),
        ("name", ct.c_char_p),
        ("op", ct.c_char_p),
        ("what", ct.c_char_p),
        ("line", ct.c_uint32),
    )


class anekit_changes(ct.Structure):
    pass


class anekit_port(ct.Structure):
    _fields_ = (
        ("name", ct.c_char_p),
        ("kind", ct.c_int),
        ("type", anekit_type),
    )


class anekit_port_piece(ct.Structure):
    _fields_ = (
        ("name", ct.c_char_p),
        ("type", anekit_type),
        ("offset", ct.c_int64),
    )


class anekit_port_change(ct.Structure):
    _fields_ = (
        ("function", ct.c_char_p),
        ("original", P(anekit_port)),
        ("kind", ct.c_int),
        ("view", anekit_type),
        ("axis", ct.c_int32),
        ("pieces", P(P(anekit_port_piece))),
        ("piece_count", ct.c_size_t),
    )


class anekit_span(ct.Structure):
    _fields_ = (
        ("begin", ct.c_size_t),
        ("end", ct.c_size_t),
    )


class anekit_chat_text(ct.Structure):
    _fields_ = (
        ("text", ct.c_char_p),
        ("length", ct.c_size_t),
        ("answers", P(anekit_span)),
        ("answer_count", ct.c_size_t),
        ("contents", P(anekit_span)),
        ("content_count", ct.c_size_t),
    )


class anekit_tokenizer(ct.Structure):
    pass


class anekit_tokens(ct.Structure):
    _fields_ = (
        ("ids", P(ct.c_int32)),
        ("count", ct.c_size_t),
    )


class anekit_chat_options(ct.Structure):
    _fields_ = (
        ("size", ct.c_size_t),
        ("no_generation_prompt", ct.c_uint32),
        ("thinking", ct.c_uint32),
        ("variables", ct.c_char_p),
    )


class anekit_chat_template(ct.Structure):
    pass


class anekit_message(ct.Structure):
    _fields_ = (
        ("role", ct.c_char_p),
        ("content", ct.c_char_p),
        ("extra", ct.c_char_p),
    )


class anekit_chat_template_options(ct.Structure):
    _fields_ = (
        ("size", ct.c_size_t),
        ("file", ct.c_char_p),
        ("name", ct.c_char_p),
    )


class anekit_shape(ct.Structure):
    _fields_ = (
        ("name", ct.c_char_p),
        ("type", anekit_type),
    )


class anekit_sample_input(ct.Structure):
    _fields_ = (
        ("name", ct.c_char_p),
        ("array", anekit_array),
    )


class anekit_sample(ct.Structure):
    _fields_ = (
        ("inputs", P(anekit_sample_input)),
        ("input_count", ct.c_size_t),
    )


class anekit_check_options(ct.Structure):
    _fields_ = (
        ("size", ct.c_size_t),
        ("chip", ct.c_char_p),
        ("route", ct.c_char_p),
        ("function", ct.c_char_p),
        ("shapes", P(anekit_shape)),
        ("shape_count", ct.c_size_t),
        ("samples", P(anekit_sample)),
        ("sample_count", ct.c_size_t),
        ("ignore", P(ct.c_char_p)),
        ("ignore_count", ct.c_size_t),
    )


class anekit_chip(ct.Structure):
    _fields_ = (
        ("name", ct.c_char_p),
        ("label", ct.c_char_p),
        ("generation", ct.c_char_p),
        ("inferred", ct.c_bool),
    )


class anekit_compile_options(ct.Structure):
    _fields_ = (
        ("size", ct.c_size_t),
        ("function", ct.c_char_p),
        ("shapes", P(anekit_shape)),
        ("shape_count", ct.c_size_t),
        ("route", ct.c_char_p),
        ("fallback", ct.c_char_p),
        ("as_written", ct.c_uint32),
        ("no_check", ct.c_uint32),
        ("progress", ct.CFUNCTYPE(ct.c_bool, ct.c_void_p, ct.c_char_p, ct.c_double)),
        ("progress_context", ct.c_void_p),
        ("timeout_ms", ct.c_uint64),
        ("samples", P(anekit_sample)),
        ("sample_count", ct.c_size_t),
        ("keep_bundle", ct.c_char_p),
    )


class anekit_decode_options(ct.Structure):
    _fields_ = (
        ("size", ct.c_size_t),
        ("skip_special", ct.c_uint32),
        ("continues", ct.c_uint32),
    )


class anekit_decoded(ct.Structure):
    _fields_ = (
        ("text", ct.c_char_p),
        ("length", ct.c_size_t),
    )


class anekit_decoder(ct.Structure):
    pass


class anekit_metadata_entry(ct.Structure):
    _fields_ = (
        ("key", ct.c_char_p),
        ("value", ct.c_char_p),
    )


class anekit_feature(ct.Structure):
    _fields_ = (
        ("port", P(anekit_port)),
        ("text", ct.c_char_p),
        ("color_space", ct.c_int),
        ("is_optional", ct.c_bool),
        ("default_shape", P(anekit_type)),
        ("least", P(ct.c_int64)),
        ("greatest", P(ct.c_int64)),
        ("enumerated", P(anekit_type)),
        ("enumerated_count", ct.c_size_t),
        ("default_value", ct.c_double),
    )


class anekit_description(ct.Structure):
    _fields_ = (
        ("text", ct.c_char_p),
        ("author", ct.c_char_p),
        ("license", ct.c_char_p),
        ("version", ct.c_char_p),
        ("user_defined", P(anekit_metadata_entry)),
        ("user_defined_count", ct.c_size_t),
        ("features", P(P(anekit_feature))),
        ("feature_count", ct.c_size_t),
        ("labels", P(ct.c_char_p)),
        ("label_count", ct.c_size_t),
        ("probabilities", ct.c_char_p),
    )


class anekit_device(ct.Structure):
    pass


class anekit_diff_options(ct.Structure):
    _fields_ = (
        ("size", ct.c_size_t),
        ("compile", P(anekit_compile_options)),
        ("tolerance", ct.c_double),
    )


class anekit_place(ct.Structure):
    _fields_ = (
        ("function", ct.c_char_p),
        ("name", ct.c_char_p),
        ("op", ct.c_char_p),
        ("layer", ct.c_char_p),
        ("line", ct.c_uint32),
        ("column", ct.c_uint32),
        ("excerpt", ct.c_char_p),
        ("excerpt_column", ct.c_uint32),
    )


class anekit_diff_operand(ct.Structure):
    _fields_ = (
        ("param", ct.c_char_p),
        ("name", ct.c_char_p),
        ("least", ct.c_double),
        ("greatest", ct.c_double),
    )


class anekit_diff_fault(ct.Structure):
    _fields_ = (
        ("file", ct.c_char_p),
        ("place", P(anekit_place)),
        ("message", ct.c_char_p),
        ("rule", ct.c_char_p),
        ("fix", ct.c_char_p),
        ("evidence", ct.c_char_p),
        ("own_error", ct.c_double),
        ("index", P(ct.c_int64)),
        ("rank", ct.c_size_t),
        ("wanted", ct.c_double),
        ("got", ct.c_double),
        ("operands", P(P(anekit_diff_operand))),
        ("operand_count", ct.c_size_t),
    )


class anekit_diff_value(ct.Structure):
    _fields_ = (
        ("name", ct.c_char_p),
        ("op", ct.c_char_p),
        ("line", ct.c_uint32),
        ("is_output", ct.c_bool),
        ("error", ct.c_double),
        ("own_error", ct.c_double),
    )


class anekit_diff_result(ct.Structure):
    _fields_ = (
        ("ok", ct.c_bool),
        ("tolerance", ct.c_double),
        ("sample", ct.c_size_t),
        ("error", ct.c_double),
        ("worst_port", ct.c_char_p),
        ("first", P(anekit_diff_fault)),
        ("explanation", ct.c_char_p),
        ("values", P(P(anekit_diff_value))),
        ("value_count", ct.c_size_t),
    )


class anekit_device_options(ct.Structure):
    _fields_ = (
        ("size", ct.c_size_t),
        ("threads", ct.c_size_t),
        ("cache_folder", ct.c_char_p),
        ("cache_bytes", ct.c_uint64),
    )


class anekit_diag(ct.Structure):
    _fields_ = (
        ("severity", ct.c_int),
        ("code", ct.c_char_p),
        ("message", ct.c_char_p),
        ("file", ct.c_char_p),
        ("line", ct.c_uint32),
        ("column", ct.c_uint32),
        ("excerpt", ct.c_char_p),
        ("excerpt_column", ct.c_uint32),
    )


class anekit_encode_options(ct.Structure):
    _fields_ = (
        ("size", ct.c_size_t),
        ("add_special", ct.c_uint32),
        ("special_as_text", ct.c_uint32),
    )


class anekit_op_estimate(ct.Structure):
    _fields_ = (
        ("name", ct.c_char_p),
        ("op", ct.c_char_p),
        ("line", ct.c_uint32),
        ("ms", ct.c_double),
        ("bound", ct.c_char_p),
        ("flops", ct.c_double),
        ("mac_flops", ct.c_double),
        ("vector_steps", ct.c_double),
        ("weight_bytes", ct.c_double),
        ("activation_bytes", ct.c_double),
    )


class anekit_estimate(ct.Structure):
    _fields_ = (
        ("chip", P(anekit_chip)),
        ("calibrated_on", P(anekit_chip)),
        ("device_ms", ct.c_double),
        ("dispatch_ms", ct.c_double),
        ("copy_ms", ct.c_double),
        ("input_bytes", ct.c_double),
        ("output_bytes", ct.c_double),
        ("flops", ct.c_double),
        ("median_error", ct.c_double),
        ("p90_error", ct.c_double),
        ("has_loops", ct.c_bool),
        ("ops", P(P(anekit_op_estimate))),
        ("op_count", ct.c_size_t),
    )


class anekit_estimate_options(ct.Structure):
    _fields_ = (
        ("size", ct.c_size_t),
        ("function", ct.c_char_p),
        ("shapes", P(anekit_shape)),
        ("shape_count", ct.c_size_t),
    )


class anekit_finding(ct.Structure):
    _fields_ = (
        ("rule", ct.c_char_p),
        ("severity", ct.c_int),
        ("chips", P(ct.c_char_p)),
        ("chip_count", ct.c_size_t),
        ("file", ct.c_char_p),
        ("message", ct.c_char_p),
        ("fix", ct.c_char_p),
        ("evidence", ct.c_char_p),
        ("places", P(P(anekit_place))),
        ("place_count", ct.c_size_t),
    )


class anekit_generate_options(ct.Structure):
    _fields_ = (
        ("size", ct.c_size_t),
        ("max_tokens", ct.c_size_t),
        ("temperature", ct.c_double),
        ("top_k", ct.c_size_t),
        ("top_p", ct.c_double),
        ("seed", ct.c_uint64),
        ("stop_tokens", P(ct.c_int32)),
        ("stop_count", ct.c_size_t),
        ("ignore_model_stops", ct.c_uint64),
        ("on_token", ct.CFUNCTYPE(ct.c_bool, ct.c_void_p, ct.c_int32)),
        ("context", ct.c_void_p),
    )


class anekit_generation(ct.Structure):
    _fields_ = (
        ("tokens", P(ct.c_int32)),
        ("token_count", ct.c_size_t),
        ("finish", ct.c_int),
        ("reused_tokens", ct.c_size_t),
        ("prefill_tokens", ct.c_size_t),
        ("decode_tokens", ct.c_size_t),
        ("prefill_ms", ct.c_double),
        ("decode_ms", ct.c_double),
    )


class anekit_gradient_options(ct.Structure):
    _fields_ = (
        ("size", ct.c_size_t),
        ("function", ct.c_char_p),
        ("outputs", P(ct.c_char_p)),
        ("output_count", ct.c_size_t),
        ("by", P(ct.c_char_p)),
        ("by_count", ct.c_size_t),
        ("shapes", P(anekit_shape)),
        ("shape_count", ct.c_size_t),
    )


class anekit_hub_options(ct.Structure):
    _fields_ = (
        ("size", ct.c_size_t),
        ("files", ct.c_uint32),
        ("offline", ct.c_uint32),
        ("cache_folder", ct.c_char_p),
        ("progress", ct.CFUNCTYPE(ct.c_bool, ct.c_void_p, ct.c_char_p, ct.c_uint64, ct.c_uint64)),
        ("progress_context", ct.c_void_p),
    )


class anekit_snapshot(ct.Structure):
    _fields_ = (
        ("folder", ct.c_char_p),
        ("commit", ct.c_char_p),
    )


class anekit_legalize_options(ct.Structure):
    _fields_ = (
        ("size", ct.c_size_t),
        ("route", ct.c_char_p),
        ("function", ct.c_char_p),
        ("shapes", P(anekit_shape)),
        ("shape_count", ct.c_size_t),
        ("samples", P(anekit_sample)),
        ("sample_count", ct.c_size_t),
    )


class anekit_llm_info(ct.Structure):
    _fields_ = (
        ("architecture", ct.c_char_p),
        ("parameter_count", ct.c_uint64),
        ("vocabulary", ct.c_size_t),
        ("layers", ct.c_size_t),
        ("width", ct.c_size_t),
        ("context", ct.c_size_t),
        ("max_context", ct.c_size_t),
        ("stop_tokens", P(ct.c_int32)),
        ("stop_count", ct.c_size_t),
        ("program_count", ct.c_size_t),
        ("dispatches_per_token", ct.c_size_t),
        ("open_ms", ct.c_double),
        ("start_token", ct.c_int32),
    )


class anekit_llm(ct.Structure):
    pass


class anekit_llm_options(ct.Structure):
    _fields_ = (
        ("size", ct.c_size_t),
        ("context", ct.c_size_t),
        ("chunk", ct.c_size_t),
        ("weights", ct.c_char_p),
        ("adapter", ct.c_char_p),
        ("prefill_device", P(anekit_device)),
        ("scoring", ct.c_uint32),
        ("fp16_cache", ct.c_uint32),
        ("progress", ct.CFUNCTYPE(ct.c_bool, ct.c_void_p, ct.c_char_p, ct.c_uint64, ct.c_uint64)),
        ("progress_context", ct.c_void_p),
    )


class anekit_load_options(ct.Structure):
    _fields_ = (
        ("size", ct.c_size_t),
        ("missing_weights", ct.c_uint32),
        ("seed", ct.c_uint32),
    )


class anekit_report(ct.Structure):
    pass


class anekit_function_info(ct.Structure):
    _fields_ = (
        ("name", ct.c_char_p),
        ("opset", ct.c_char_p),
        ("op_count", ct.c_size_t),
        ("input_count", ct.c_size_t),
        ("output_count", ct.c_size_t),
        ("inputs", P(P(anekit_port))),
        ("outputs", P(P(anekit_port))),
    )


class anekit_save_options(ct.Structure):
    _fields_ = (
        ("size", ct.c_size_t),
        ("overwrite", ct.c_uint64),
    )


class anekit_summary_options(ct.Structure):
    _fields_ = (
        ("size", ct.c_size_t),
        ("function", ct.c_char_p),
        ("shapes", P(anekit_shape)),
        ("shape_count", ct.c_size_t),
    )


class anekit_op_total(ct.Structure):
    _fields_ = (
        ("op", ct.c_char_p),
        ("count", ct.c_size_t),
        ("flops", ct.c_double),
    )


class anekit_weight_total(ct.Structure):
    _fields_ = (
        ("dtype", ct.c_int),
        ("tensor_count", ct.c_size_t),
        ("element_count", ct.c_uint64),
        ("size_bytes", ct.c_uint64),
    )


class anekit_chip_layout(ct.Structure):
    _fields_ = (
        ("name", ct.c_char_p),
        ("kind", ct.c_int),
        ("problem", ct.c_char_p),
        ("type", anekit_type),
        ("strides_bytes", ct.c_int64 * 5),
        ("size_bytes", ct.c_uint64),
        ("interleave", ct.c_uint32),
    )


class anekit_summary(ct.Structure):
    _fields_ = (
        ("ops", P(P(anekit_op_total))),
        ("op_count", ct.c_size_t),
        ("shape_problem", ct.c_char_p),
        ("flops", ct.c_double),
        ("is_approximate", ct.c_bool),
        ("weights", P(P(anekit_weight_total))),
        ("weight_count", ct.c_size_t),
        ("weight_bytes", ct.c_uint64),
        ("layouts", P(P(anekit_chip_layout))),
        ("layout_count", ct.c_size_t),
    )


class anekit_param(ct.Structure):
    _fields_ = (
        ("name", ct.c_char_p),
        ("dtypes", ct.c_uint32),
        ("is_optional", ct.c_bool),
        ("is_variadic", ct.c_bool),
        ("is_constant", ct.c_bool),
        ("shares_dtype", ct.c_bool),
    )


class anekit_fallback(ct.Structure):
    _fields_ = (
        ("name", ct.c_char_p),
        ("op", ct.c_char_p),
        ("rule", ct.c_char_p),
        ("reason", ct.c_char_p),
        ("line", ct.c_uint32),
    )


class anekit_placement(ct.Structure):
    _fields_ = (
        ("engine_pieces", ct.c_size_t),
        ("cpu_pieces", ct.c_size_t),
        ("engine_flops", ct.c_double),
        ("cpu_flops", ct.c_double),
        ("fallbacks", P(P(anekit_fallback))),
        ("fallback_count", ct.c_size_t),
    )


class anekit_request(ct.Structure):
    pass


class anekit_train_peers(ct.Structure):
    _fields_ = (
        ("size", ct.c_size_t),
        ("rank", ct.c_size_t),
        ("count", ct.c_size_t),
        ("start_sum", ct.CFUNCTYPE(ct.c_bool, ct.c_void_p, P(ct.c_float), ct.c_size_t)),
        ("finish_sums", ct.CFUNCTYPE(ct.c_bool, ct.c_void_p)),
        ("maximum", ct.CFUNCTYPE(ct.c_bool, ct.c_void_p, P(ct.c_float), ct.c_size_t)),
        ("context", ct.c_void_p),
    )


class anekit_train_options(ct.Structure):
    _fields_ = (
        ("size", ct.c_size_t),
        ("model_name", ct.c_char_p),
        ("eval_data", ct.c_char_p),
        ("holdout", ct.c_double),
        ("chat_template", ct.c_char_p),
        ("out", ct.c_char_p),
        ("out_dtype", ct.c_char_p),
        ("steps", ct.c_uint64),
        ("epochs", ct.c_double),
        ("seq", ct.c_size_t),
        ("batch", ct.c_size_t),
        ("accumulate", ct.c_size_t),
        ("learning_rate", ct.c_double),
        ("schedule", ct.c_char_p),
        ("warmup", ct.c_int64),
        ("weight_decay", ct.c_double),
        ("clip", ct.c_double),
        ("precision", ct.c_char_p),
        ("seed", ct.c_uint64),
        ("lora_rank", ct.c_size_t),
        ("lora_alpha", ct.c_double),
        ("lora_targets", ct.c_char_p),
        ("save_every", ct.c_uint64),
        ("eval_every", ct.c_uint64),
        ("scratch", ct.c_uint32),
        ("no_shuffle", ct.c_uint32),
        ("recompute", ct.c_uint32),
        ("no_scaling", ct.c_uint32),
        ("resume", ct.c_uint32),
        ("overwrite", ct.c_uint32),
        ("peers", P(anekit_train_peers)),
        ("progress", ct.CFUNCTYPE(ct.c_bool, ct.c_void_p, ct.c_char_p, ct.c_uint64, ct.c_uint64)),
        ("progress_context", ct.c_void_p),
    )


class anekit_train_update(ct.Structure):
    _fields_ = (
        ("step", ct.c_uint64),
        ("loss", ct.c_double),
        ("learning_rate", ct.c_double),
        ("gradient_norm", ct.c_double),
        ("eval_loss", ct.c_double),
        ("initial_eval_loss", ct.c_double),
        ("epoch", ct.c_double),
        ("ms", ct.c_double),
        ("tokens", ct.c_uint64),
        ("dispatches", ct.c_uint64),
        ("compiles", ct.c_uint64),
        ("host_bytes", ct.c_uint64),
    )


class anekit_trainer(ct.Structure):
    pass


class anekit_train_info(ct.Structure):
    _fields_ = (
        ("step", ct.c_uint64),
        ("steps", ct.c_uint64),
        ("saved_step", ct.c_uint64),
        ("seq", ct.c_size_t),
        ("batch", ct.c_size_t),
        ("accumulate", ct.c_size_t),
        ("ranks", ct.c_size_t),
        ("learning_rate", ct.c_double),
        ("warmup", ct.c_uint64),
        ("precision", ct.c_char_p),
        ("parameter_count", ct.c_uint64),
        ("trained_parameter_count", ct.c_uint64),
        ("data_tokens", ct.c_uint64),
        ("sequences", ct.c_uint64),
        ("eval_sequences", ct.c_uint64),
        ("cut_examples", ct.c_uint64),
        ("dropped_examples", ct.c_uint64),
    )


# The result, then the parameters.
PROTOTYPES: dict[str, Any] = {
    "anekit_array_copy": (ct.c_int, P(anekit_array), P(anekit_array), P(anekit_diags),),
    "anekit_array_create": (ct.c_int, P(anekit_type), P(P(anekit_array)), P(anekit_diags),),
    "anekit_array_destroy": (None, P(anekit_array),),
    "anekit_buffer_create": (ct.c_int, P(anekit_program), ct.c_char_p, P(P(anekit_buffer)), P(anekit_diags),),
    "anekit_buffer_destroy": (None, P(anekit_buffer),),
    "anekit_buffer_map": (ct.c_int, P(anekit_buffer), P(anekit_array), P(anekit_diags),),
    "anekit_buffer_read": (ct.c_int, P(anekit_buffer), P(anekit_array), P(anekit_diags),),
    "anekit_buffer_read_floats": (ct.c_int, P(anekit_buffer), P(ct.c_float), ct.c_size_t, P(anekit_diags),),
    "anekit_buffer_type": (P(anekit_type), P(anekit_buffer),),
    "anekit_buffer_unmap": (None, P(anekit_buffer),),
    "anekit_buffer_write": (ct.c_int, P(anekit_buffer), P(anekit_array), P(anekit_diags),),
    "anekit_buffer_write_floats": (ct.c_int, P(anekit_buffer), P(ct.c_float), ct.c_size_t, P(anekit_diags),),
    "anekit_builder_begin_block": (None, P(anekit_builder), P(P(anekit_value)), ct.c_size_t, P(P(anekit_value)),),
    "anekit_builder_constant": (P(anekit_value), P(anekit_builder), ct.c_char_p, P(anekit_type), ct.c_void_p,),
    "anekit_builder_create": (P(anekit_builder),),
    "anekit_builder_destroy": (None, P(anekit_builder),),
    "anekit_builder_end_block": (None, P(anekit_builder), P(P(anekit_value)), ct.c_size_t,),
    "anekit_builder_finish": (ct.c_int, P(anekit_builder), P(P(anekit_module)), P(anekit_diags),),
    "anekit_builder_function": (None, P(anekit_builder), ct.c_char_p, ct.c_char_p,),
    "anekit_builder_gradients": (None, P(anekit_builder), P(P(anekit_value)), P(P(anekit_value)), ct.c_size_t, P(P(anekit_value)), P(P(anekit_value)), ct.c_size_t,),
    "anekit_builder_input": (P(anekit_value), P(anekit_builder), ct.c_char_p, P(anekit_type),),
    "anekit_builder_op": (P(anekit_value), P(anekit_builder), ct.c_char_p, P(anekit_arg), ct.c_size_t,),
    "anekit_builder_output": (None, P(anekit_builder), ct.c_char_p, P(anekit_value),),
    "anekit_builder_state": (P(anekit_value), P(anekit_builder), ct.c_char_p, P(anekit_type),),
    "anekit_builder_status": (ct.c_int, P(anekit_builder), P(anekit_diags),),
    "anekit_changes_at": (P(anekit_change), P(anekit_changes), ct.c_size_t,),
    "anekit_changes_destroy": (None, P(anekit_changes),),
    "anekit_changes_port_at": (P(anekit_port_change), P(anekit_changes), ct.c_size_t,),
    "anekit_chat_encode": (ct.c_int, P(anekit_chat_text), P(anekit_tokenizer), P(P(anekit_tokens)), P(anekit_diags),),
    "anekit_chat_render": (ct.c_int, P(anekit_chat_template), P(anekit_message), ct.c_size_t, P(anekit_chat_options), P(P(anekit_chat_text)), P(anekit_diags),),
    "anekit_chat_stop_token": (ct.c_int32, P(anekit_chat_template), P(anekit_tokenizer),),
    "anekit_chat_template_destroy": (None, P(anekit_chat_template),),
    "anekit_chat_template_load": (ct.c_int, ct.c_char_p, P(anekit_chat_template_options), P(P(anekit_chat_template)), P(anekit_diags),),
    "anekit_chat_text_destroy": (None, P(anekit_chat_text),),
    "anekit_chip_at": (P(anekit_chip), ct.c_size_t,),
    "anekit_decoded_destroy": (None, P(anekit_decoded),),
    "anekit_decoder_create": (ct.c_int, P(anekit_tokenizer), P(anekit_decode_options), P(P(anekit_decoder)), P(anekit_diags),),
    "anekit_decoder_destroy": (None, P(anekit_decoder),),
    "anekit_decoder_push": (ct.c_int, P(anekit_decoder), P(ct.c_int32), ct.c_size_t, ct.c_bool, P(P(anekit_decoded)), P(anekit_diags),),
    "anekit_description_destroy": (None, P(anekit_description),),
    "anekit_device_compile": (ct.c_int, P(anekit_device), P(anekit_module), P(anekit_compile_options), P(P(anekit_program)), P(anekit_diags),),
    "anekit_device_destroy": (None, P(anekit_device),),
    "anekit_device_detail": (ct.c_char_p, P(anekit_device),),
    "anekit_device_diff": (ct.c_int, P(anekit_device), P(anekit_module), P(anekit_sample), ct.c_size_t, P(anekit_diff_options), P(P(anekit_diff_result)), P(anekit_diags),),
    "anekit_device_name": (ct.c_char_p, P(anekit_device),),
    "anekit_device_open": (ct.c_int, ct.c_char_p, P(anekit_device_options), P(P(anekit_device)), P(anekit_diags),),
    "anekit_diags_at": (P(anekit_diag), P(anekit_diags), ct.c_size_t,),
    "anekit_diags_cancel": (None, P(anekit_diags),),
    "anekit_diags_count": (ct.c_size_t, P(anekit_diags),),
    "anekit_diags_create": (P(anekit_diags),),
    "anekit_diags_destroy": (None, P(anekit_diags),),
    "anekit_diags_text": (ct.c_char_p, P(anekit_diags),),
    "anekit_diff_result_destroy": (None, P(anekit_diff_result),),
    "anekit_dtype_from_name": (ct.c_int, ct.c_char_p,),
    "anekit_dtype_name": (ct.c_char_p, ct.c_int,),
    "anekit_estimate_destroy": (None, P(anekit_estimate),),
    "anekit_finding_severity_name": (ct.c_char_p, ct.c_int,),
    "anekit_hub_fetch": (ct.c_int, ct.c_char_p, P(anekit_hub_options), P(P(anekit_snapshot)), P(anekit_diags),),
    "anekit_llm_describe": (P(anekit_llm_info), P(anekit_llm),),
    "anekit_llm_destroy": (None, P(anekit_llm),),
    "anekit_llm_feed": (ct.c_int, P(anekit_llm), P(ct.c_int32), ct.c_size_t, P(anekit_diags),),
    "anekit_llm_generate": (ct.c_int, P(anekit_llm), P(ct.c_int32), ct.c_size_t, P(anekit_generate_options), P(P(anekit_generation)), P(anekit_diags),),
    "anekit_llm_logits": (ct.c_int, P(anekit_llm), P(ct.c_float), ct.c_size_t, P(anekit_diags),),
    "anekit_llm_open": (ct.c_int, P(anekit_device), ct.c_char_p, P(anekit_llm_options), P(P(anekit_llm)), P(anekit_diags),),
    "anekit_llm_score": (ct.c_int, P(anekit_llm), P(ct.c_int32), ct.c_size_t, P(ct.c_float), P(anekit_diags),),
    "anekit_llm_truncate": (None, P(anekit_llm), ct.c_size_t,),
    "anekit_module_check": (ct.c_int, P(anekit_module), P(anekit_check_options), P(P(anekit_report)), P(anekit_diags),),
    "anekit_module_describe": (ct.c_int, P(anekit_module), ct.c_char_p, P(P(anekit_description)), P(anekit_diags),),
    "anekit_module_destroy": (None, P(anekit_module),),
    "anekit_module_estimate": (ct.c_int, P(anekit_module), ct.c_char_p, P(anekit_estimate_options), P(P(anekit_estimate)), P(anekit_diags),),
    "anekit_module_function": (P(anekit_function_info), P(anekit_module), ct.c_size_t,),
    "anekit_module_gradients": (ct.c_int, P(anekit_module), P(anekit_gradient_options), P(P(anekit_module)), P(anekit_diags),),
    "anekit_module_legalize": (ct.c_int, P(anekit_module), ct.c_char_p, P(anekit_legalize_options), P(P(anekit_module)), P(P(anekit_changes)), P(anekit_diags),),
    "anekit_module_load": (ct.c_int, ct.c_char_p, P(anekit_load_options), P(P(anekit_module)), P(anekit_diags),),
    "anekit_module_parse": (ct.c_int, ct.c_char_p, ct.c_size_t, ct.c_char_p, P(anekit_load_options), P(P(anekit_module)), P(anekit_diags),),
    "anekit_module_save": (ct.c_int, P(anekit_module), ct.c_char_p, P(anekit_save_options), P(anekit_diags),),
    "anekit_module_summarize": (ct.c_int, P(anekit_module), P(anekit_summary_options), P(P(anekit_summary)), P(anekit_diags),),
    "anekit_op_at": (ct.c_char_p, ct.c_size_t,),
    "anekit_op_param": (ct.c_bool, ct.c_char_p, ct.c_char_p, ct.c_size_t, P(anekit_param),),
    "anekit_program_destroy": (None, P(anekit_program),),
    "anekit_program_dispatch_count": (ct.c_size_t, P(anekit_program),),
    "anekit_program_placement": (P(anekit_placement), P(anekit_program),),
    "anekit_program_port": (P(anekit_port), P(anekit_program), ct.c_size_t,),
    "anekit_report_at": (P(anekit_finding), P(anekit_report), ct.c_size_t,),
    "anekit_report_destroy": (None, P(anekit_report),),
    "anekit_request_bind": (ct.c_int, P(anekit_request), ct.c_char_p, P(anekit_buffer), P(anekit_diags),),
    "anekit_request_buffer": (P(anekit_buffer), P(anekit_request), ct.c_char_p, P(anekit_diags),),
    "anekit_request_create": (ct.c_int, P(anekit_program), P(P(anekit_request)), P(anekit_diags),),
    "anekit_request_destroy": (None, P(anekit_request),),
    "anekit_request_run": (ct.c_int, P(anekit_request), P(anekit_diags),),
    "anekit_snapshot_destroy": (None, P(anekit_snapshot),),
    "anekit_summary_destroy": (None, P(anekit_summary),),
    "anekit_tokenizer_decode": (ct.c_int, P(anekit_tokenizer), P(ct.c_int32), ct.c_size_t, P(anekit_decode_options), P(P(anekit_decoded)), P(anekit_diags),),
    "anekit_tokenizer_destroy": (None, P(anekit_tokenizer),),
    "anekit_tokenizer_encode": (ct.c_int, P(anekit_tokenizer), ct.c_char_p, ct.c_size_t, P(anekit_encode_options), P(P(anekit_tokens)), P(anekit_diags),),
    "anekit_tokenizer_find": (ct.c_int32, P(anekit_tokenizer), ct.c_char_p, ct.c_size_t,),
    "anekit_tokenizer_is_special": (ct.c_bool, P(anekit_tokenizer), ct.c_int32,),
    "anekit_tokenizer_load": (ct.c_int, ct.c_char_p, P(P(anekit_tokenizer)), P(anekit_diags),),
    "anekit_tokenizer_size": (ct.c_size_t, P(anekit_tokenizer),),
    "anekit_tokens_destroy": (None, P(anekit_tokens),),
    "anekit_trainer_create": (ct.c_int, P(anekit_device), ct.c_char_p, ct.c_char_p, P(anekit_train_options), P(P(anekit_trainer)), P(anekit_diags),),
    "anekit_trainer_describe": (P(anekit_train_info), P(anekit_trainer),),
    "anekit_trainer_destroy": (None, P(anekit_trainer),),
    "anekit_trainer_evaluate": (ct.c_int, P(anekit_trainer), P(ct.c_double), P(anekit_diags),),
    "anekit_trainer_save": (ct.c_int, P(anekit_trainer), P(anekit_diags),),
    "anekit_trainer_step": (ct.c_int, P(anekit_trainer), P(P(anekit_train_update)), P(anekit_diags),),
    "anekit_value_result": (P(anekit_value), P(anekit_value), ct.c_size_t,),
    "anekit_value_type": (P(anekit_type), P(anekit_value),),
    "anekit_version": (ct.c_char_p,),
}
