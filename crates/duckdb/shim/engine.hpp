// What the Rust side offers. Every declaration here has its twin in src/shim.
#pragma once

#include "duckdb/main/capi_v2/capi_v2_internal.hpp"

namespace pennon {

using ErrorSlot = duckdb_v2_error_info_handle *;

struct Execution {
    duckdb_v2_context_handle context;
    uint64_t threads;
};

enum class Duty : uint8_t { REQUIRED, HINT, SIEVE, THRESHOLD };

// A condition whose column references are positions in the table.
struct Term {
    Duty duty;
    void *condition;
    const idx_t *columns;
    idx_t column_count;
    duckdb_v2_expression_handle (*latest)(void *condition);
    DUCKDB_V2_ERROR (*select)(void *condition, duckdb_v2_data_chunk_handle rows, uint32_t *passing, idx_t *count,
                              ErrorSlot);
    // Null unless a sieve can judge a range of its column.
    bool (*may_pass)(void *condition, int64_t least, int64_t greatest);
};

constexpr idx_t NONE = ~idx_t(0);

struct Shape {
    idx_t skip = 0;
    idx_t fetch = NONE;
    idx_t preferred_column = NONE;
    bool descending = false;
    bool nulls_first = false;
};

struct Request {
    const void *table;
    const void *fused;
    const idx_t *columns;
    idx_t column_count;
    const Term *terms;
    idx_t term_count;
    Shape shape;
};

enum class Fold : uint8_t { ROWS, COUNT, SUM, MIN, MAX };

struct Measure {
    Fold fold;
    duckdb_v2_expression_handle argument;
};

struct Outline {
    duckdb_v2_str location;
    idx_t columns;
    idx_t rows;
};

struct Range {
    int64_t least;
    int64_t greatest;
    bool has_nulls;
    bool is_known;
};

struct Report {
    double progress;
    uint64_t partitions, rows_scanned, bytes_read, zones_skipped, sources_opened;
};

enum class Step : uint8_t { FINISHED, ROWS, PAUSED };

struct Engine {
    void (*open)(duckdb_v2_context_handle, const duckdb_v2_value_handle *arguments, duckdb_v2_opaque *table, Outline *,
                 ErrorSlot);
    duckdb_v2_logical_type_handle (*column)(const void *table, idx_t column, duckdb_v2_str *name);
    void (*range)(const void *table, idx_t column, Range *, ErrorSlot);
    void (*fuse)(duckdb_v2_context_handle, const void *table, const idx_t *keys, idx_t key_count, const Measure *,
                 idx_t measure_count, duckdb_v2_opaque *fused, ErrorSlot);
    void (*start)(const Execution *, const Request *, duckdb_v2_opaque *run, ErrorSlot);
    Report (*report)(const void *run);
    void (*join)(const void *run, duckdb_v2_opaque *cursor, ErrorSlot);
    void (*next)(duckdb_v2_context_handle, void *cursor, duckdb_v2_data_chunk_handle, Step *, idx_t *morsel, ErrorSlot);
    void (*take)(duckdb_v2_context_handle, const Request *, const uint64_t *addresses, idx_t count,
                 duckdb_v2_data_chunk_handle, ErrorSlot);
};

} // namespace pennon
