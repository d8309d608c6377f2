// COPY's options for files. DuckDB keeps them from a format, and with some it empties the folder before the format runs.

#pragma once

#include "duckdb/common/enums/copy_overwrite_mode.hpp"

namespace pennon {

constexpr auto NO_FILE_OPTIONS = "a Lance dataset is one folder, so PARTITION_BY, ORDER_BY, PER_THREAD_OUTPUT, "
                                 "ROW_GROUPS_PER_FILE, APPEND and OVERWRITE do not apply: use MODE 'append' or "
                                 "MODE 'overwrite'";

// The logical and the physical operator have these members alike.
template <class Copy>
bool HasFileOptions(const Copy &copy) {
    return copy.overwrite_mode != duckdb::CopyOverwriteMode::COPY_ERROR_ON_CONFLICT || copy.partition_output ||
           copy.per_thread_output || copy.batches_per_file.IsValid() || copy.file_size_bytes.IsValid();
}

} // namespace pennon
