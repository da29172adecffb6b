#include "formats/safetensors.h"

#include "formats/json_read.h"

#include <stdlib.h>

static json_t *describe(const anekit_type *type, size_t offset)
{
    json_t *shape = json_array();
    for (int32_t i = 0; i < type->rank; i++) {
        if (json_array_append_new(shape, json_integer(type->dims[i])) != 0) {
            json_decref(shape);
            return NULL;
        }
    }
    size_t end = offset + anekit_type_bytes(type);
    return json_pack("{ss so s[II]}", "dtype", ak_safetensors_dtype_name(type->dtype), "shape",
                     shape, "data_offsets", (json_int_t)offset, (json_int_t)end);
}

static anekit_status fill_header(json_t *header, const ak_safetensors_layout *layout,
                                 anekit_diags *diags)
{
    if (layout->metadata) {
        json_t *metadata = json_object();
        if (json_object_set_new(header, "__metadata__", metadata) != 0)
            return ak_fail_memory(diags);
        for (const char *const *pair = layout->metadata; pair[0]; pair += 2)
            if (json_object_set_new(metadata, pair[0], json_string(pair[1])) != 0)
                return ak_json_is_utf8(pair[0]) && ak_json_is_utf8(pair[1])
                           ? ak_fail_memory(diags)
                           : ak_fail_argument(diags, "the metadata '%s' is not UTF-8", pair[0]);
    }
    size_t offset = 0;
    for (size_t i = 0; i < layout->entry_count; i++) {
        const ak_safetensors_entry *entry = &layout->entries[i];
        AK_TRY(ak_type_check(&entry->type, NULL, diags));
        if (!ak_safetensors_dtype_name(entry->type.dtype) || !ak_type_is_static(&entry->type))
            return ak_fail_argument(diags, "safetensors cannot hold '%s', a %s", entry->name,
                                    ak_type_text(&entry->type).text);
        if (json_object_get(header, entry->name) || ak_streq(entry->name, "__metadata__"))
            return ak_fail_argument(diags, "the tensor name '%s' is taken", entry->name);
        if (json_object_set_new(header, entry->name, describe(&entry->type, offset)) != 0)
            return ak_json_is_utf8(entry->name)
                       ? ak_fail_memory(diags)
                       : ak_fail_argument(diags, "the tensor name '%s' is not UTF-8", entry->name);
        offset += anekit_type_bytes(&entry->type);
    }
    return ANEKIT_OK;
}

static void skip_finished(ak_safetensors_writer *writer)
{
    while (writer->next != writer->end &&
           writer->written == anekit_type_count(&writer->next->type)) {
        writer->next++;
        writer->written = 0;
    }
}

anekit_status ak_safetensors_begin(ak_safetensors_writer *writer, ak_draft *draft,
                                   const char *relative, const ak_safetensors_layout *layout,
                                   anekit_diags *diags)
{
    *writer = (ak_safetensors_writer){0};
    if (layout->entry_count > 0) {
        writer->next = layout->entries;
        writer->end = layout->entries + layout->entry_count;
    }
    json_t *header = json_object();
    anekit_status status = header ? fill_header(header, layout, diags) : ak_fail_memory(diags);
    char *text = status == ANEKIT_OK ? ak_json_write(header, JSON_COMPACT) : NULL;
    json_decref(header);
    AK_TRY(status);
    if (!text)
        return ak_fail_memory(diags);
    status = ak_draft_open(draft, relative, &writer->file, diags);
    if (status == ANEKIT_OK) {
        size_t length = strlen(text);
        uint64_t padded = ak_align_up(length + 8, AK_MEMORY_ALIGNMENT) - 8;
        ak_file_write(&writer->file, &padded, sizeof padded);
        ak_file_write(&writer->file, text, length);
        for (; length < padded; length++)
            ak_file_write(&writer->file, " ", 1);
        skip_finished(writer);
    }
    free(text);
    return status;
}

void ak_safetensors_write(ak_safetensors_writer *writer, anekit_dtype dtype, const void *data,
                          size_t count)
{
    _Alignas(8) char converted[32768];
    while (count > 0 && writer->next != writer->end) {
        anekit_dtype stored = writer->next->type.dtype;
        size_t width = anekit_dtype_bits(stored) / 8;
        size_t part = AK_MIN(count, anekit_type_count(&writer->next->type) - writer->written);
        if (stored != dtype) {
            part = AK_MIN(part, sizeof converted / width);
            ak_convert(stored, converted, dtype, data, part);
        }
        ak_file_write(&writer->file, stored == dtype ? data : converted, part * width);
        data = (const char *)data + part * anekit_dtype_bits(dtype) / 8;
        count -= part;
        writer->written += part;
        skip_finished(writer);
    }
    writer->overran |= count > 0;
}

anekit_status ak_safetensors_end(ak_safetensors_writer *writer, anekit_diags *diags)
{
    AK_TRY(ak_file_close(&writer->file, diags));
    if (writer->overran)
        return ak_fail_argument(diags, "%s was given more elements than its tensors hold",
                                writer->file.path);
    if (writer->next != writer->end)
        return ak_fail_argument(diags, "%s ends before its tensor '%s' does", writer->file.path,
                                writer->next->name);
    return ANEKIT_OK;
}
