/* TARGET(name, mutator), for the function fuzz_NAME. */
TARGET(mil, mutate_mil)
TARGET(package, mutate_bytes)
TARGET(blob, mutate_bytes)
TARGET(npy, mutate_bytes)
TARGET(hwx, mutate_in_place)
TARGET(e5, mutate_bytes)
TARGET(json, mutate_json)
TARGET(safetensors, mutate_safetensors)
TARGET(shards, mutate_json)
#ifndef AK_WITHOUT_LLM
TARGET(tokenizer, mutate_json_and_text)
TARGET(config, mutate_json)
TARGET(settings, mutate_json)
TARGET(chat, mutate_template)
TARGET(text, mutate_bytes)
TARGET(records, mutate_json_lines)
TARGET(checkpoint, mutate_json)
#endif
