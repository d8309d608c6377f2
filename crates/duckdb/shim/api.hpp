// What the Rust side offers. Every declaration here has its twin in src/shim.
#pragma once

#include <cstddef>

#include "duckdb/main/capi_v2/capi_v2_internal.hpp"

namespace pennon {

using ErrorSlot = duckdb_v2_error_info_handle *;

struct Execution {
    duckdb_v2_context_handle context;
    uint64_t threads;
};

// What a condition is for. All but a required one only spare work.
enum class Role : uint8_t { REQUIRED, HINT, JOIN_FILTER, THRESHOLD };

// A condition whose column references are positions in the table.
struct Term {
    Role role;
    void *condition;
    const idx_t *columns;
    idx_t column_count;
    duckdb_v2_expression_handle (*latest)(void *condition);
    DUCKDB_V2_ERROR (*select)(void *condition, duckdb_v2_data_chunk_handle rows, uint32_t *passing, idx_t *count,
                              ErrorSlot);
    // Null unless a join filter can judge a range of its column.
    bool (*may_pass)(void *condition, int64_t least, int64_t greatest);
};

// Stands for no limit, or for no column.
constexpr idx_t NONE = ~idx_t(0);

// What the plan above a scan does with its rows: a LIMIT and an OFFSET, or a top-N.
struct LimitAndOrder {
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
    LimitAndOrder limit_and_order;
};

enum class AggregateKind : uint8_t { ROWS, COUNT, SUM, MIN, MAX };

struct PartialAggregate {
    AggregateKind kind;
    duckdb_v2_expression_handle argument;
};

struct TableInfo {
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

struct Api {
    void (*open)(duckdb_v2_context_handle, const duckdb_v2_value_handle *arguments, duckdb_v2_opaque *table,
                 TableInfo *, ErrorSlot);
    duckdb_v2_logical_type_handle (*column)(const void *table, idx_t column, duckdb_v2_str *name);
    void (*range)(const void *table, idx_t column, Range *, ErrorSlot);
    void (*fuse)(duckdb_v2_context_handle, const void *table, const idx_t *keys, idx_t key_count,
                 const PartialAggregate *, idx_t partial_count, duckdb_v2_opaque *fused, ErrorSlot);
    void (*start)(const Execution *, const Request *, duckdb_v2_opaque *run, ErrorSlot);
    Report (*report)(const void *run);
    void (*cursor)(const void *run, duckdb_v2_opaque *cursor, ErrorSlot);
    void (*next)(duckdb_v2_context_handle, void *cursor, duckdb_v2_data_chunk_handle, Step *, idx_t *morsel, ErrorSlot);
    void (*take)(duckdb_v2_context_handle, const Request *, const uint64_t *addresses, idx_t count,
                 duckdb_v2_data_chunk_handle, ErrorSlot);
};

// The Rust side asserts the same numbers, so a change to one side alone does not compile.
static_assert(STANDARD_VECTOR_SIZE == 2048);

static_assert(sizeof(duckdb_v2_opaque) == 24 && alignof(duckdb_v2_opaque) == 8);
static_assert(offsetof(duckdb_v2_opaque, ptr) == 0 && offsetof(duckdb_v2_opaque, destroy) == 8 &&
              offsetof(duckdb_v2_opaque, equals) == 16);

static_assert(sizeof(duckdb_v2_str) == 16 && alignof(duckdb_v2_str) == 8);
static_assert(offsetof(duckdb_v2_str, ptr) == 0 && offsetof(duckdb_v2_str, len) == 8);

static_assert(sizeof(Execution) == 16 && alignof(Execution) == 8);
static_assert(offsetof(Execution, context) == 0 && offsetof(Execution, threads) == 8);

static_assert(sizeof(Term) == 56 && alignof(Term) == 8);
static_assert(offsetof(Term, role) == 0 && offsetof(Term, condition) == 8 && offsetof(Term, columns) == 16 &&
              offsetof(Term, column_count) == 24 && offsetof(Term, latest) == 32 && offsetof(Term, select) == 40 &&
              offsetof(Term, may_pass) == 48);

static_assert(sizeof(LimitAndOrder) == 32 && alignof(LimitAndOrder) == 8);
static_assert(offsetof(LimitAndOrder, skip) == 0 && offsetof(LimitAndOrder, fetch) == 8 &&
              offsetof(LimitAndOrder, preferred_column) == 16 && offsetof(LimitAndOrder, descending) == 24 &&
              offsetof(LimitAndOrder, nulls_first) == 25);

static_assert(sizeof(Request) == 80 && alignof(Request) == 8);
static_assert(offsetof(Request, table) == 0 && offsetof(Request, fused) == 8 && offsetof(Request, columns) == 16 &&
              offsetof(Request, column_count) == 24 && offsetof(Request, terms) == 32 &&
              offsetof(Request, term_count) == 40 && offsetof(Request, limit_and_order) == 48);

static_assert(sizeof(PartialAggregate) == 16 && alignof(PartialAggregate) == 8);
static_assert(offsetof(PartialAggregate, kind) == 0 && offsetof(PartialAggregate, argument) == 8);

static_assert(sizeof(TableInfo) == 32 && alignof(TableInfo) == 8);
static_assert(offsetof(TableInfo, location) == 0 && offsetof(TableInfo, columns) == 16 &&
              offsetof(TableInfo, rows) == 24);

static_assert(sizeof(Range) == 24 && alignof(Range) == 8);
static_assert(offsetof(Range, least) == 0 && offsetof(Range, greatest) == 8 && offsetof(Range, has_nulls) == 16 &&
              offsetof(Range, is_known) == 17);

static_assert(sizeof(Report) == 48 && alignof(Report) == 8);
static_assert(offsetof(Report, progress) == 0 && offsetof(Report, partitions) == 8 &&
              offsetof(Report, rows_scanned) == 16 && offsetof(Report, bytes_read) == 24 &&
              offsetof(Report, zones_skipped) == 32 && offsetof(Report, sources_opened) == 40);

static_assert(sizeof(Api) == 72 && alignof(Api) == 8);
static_assert(offsetof(Api, open) == 0 && offsetof(Api, column) == 8 && offsetof(Api, range) == 16 &&
              offsetof(Api, fuse) == 24 && offsetof(Api, start) == 32 && offsetof(Api, report) == 40 &&
              offsetof(Api, cursor) == 48 && offsetof(Api, next) == 56 && offsetof(Api, take) == 64);

static_assert(sizeof(Role) == 1 && int(Role::REQUIRED) == 0 && int(Role::HINT) == 1 && int(Role::JOIN_FILTER) == 2 &&
              int(Role::THRESHOLD) == 3);
static_assert(sizeof(AggregateKind) == 1 && int(AggregateKind::ROWS) == 0 && int(AggregateKind::COUNT) == 1 &&
              int(AggregateKind::SUM) == 2 && int(AggregateKind::MIN) == 3 && int(AggregateKind::MAX) == 4);
static_assert(sizeof(Step) == 1 && int(Step::FINISHED) == 0 && int(Step::ROWS) == 1 && int(Step::PAUSED) == 2);

} // namespace pennon
