// The shim's shared parts. It moves DuckDB's plan nodes and expressions, and leaves every decision on data to Rust.
#pragma once

#include "duckdb/execution/expression_executor.hpp"
#include "duckdb/optimizer/optimizer.hpp"
#include "duckdb/planner/binder.hpp"
#include "duckdb/planner/expression/list.hpp"
#include "duckdb/planner/expression_iterator.hpp"
#include "duckdb/planner/filter/expression_filter.hpp"
#include "duckdb/planner/filter/table_filter_functions.hpp"
#include "duckdb/planner/operator/logical_get.hpp"
#include "api.hpp"

namespace pennon {

using namespace duckdb;
using capiv2::Convert;
using Owned = capiv2::CV2UserData;

inline const Api *api;

// Calls into Rust, and throws what it reports.
template <class FUNCTION, class... ARGUMENTS>
void Call(FUNCTION function, ARGUMENTS... arguments) {
    capiv2::CV2ErrorInfo error;
    auto slot = Convert(&error);
    function(arguments..., &slot);
    if (error.HasError()) {
        error.ThrowAsException();
    }
}

inline Owned Own(duckdb_v2_opaque value) {
    return Owned(value.ptr, value.destroy);
}

struct Table {
    Owned handle;
    string location;
    idx_t rows;
    vector<Identifier> names;
    vector<LogicalType> types;
};

struct ScanData : FunctionData {
    shared_ptr<Table> table;
    LimitAndOrder limit_and_order;
    // All that follows is set after DuckDB's own optimizers, which copy a scan by binding it again.
    vector<shared_ptr<Expression>> filters;
    shared_ptr<Owned> fused;
    InsertionOrderPreservingMap<string> details;

    unique_ptr<FunctionData> Copy() const override {
        return make_uniq<ScanData>(*this);
    }
    bool Equals(const FunctionData &other) const override {
        return this == &other;
    }
};

// One term of a scan's filter, which Rust translates or asks DuckDB to evaluate.
class Condition {
public:
    Condition(ClientContext &context, unique_ptr<Expression> expression, Role role);
    Term ToTerm();

private:
    struct Evaluator;
    Expression &Latest();
    idx_t Select(DataChunk &rows, uint32_t *passing);

    ClientContext &context;
    Role role;
    vector<idx_t> columns;
    mutex lock;
    // A threshold gains a version whenever it moves. Rust tells them apart by address, so none is freed early.
    vector<unique_ptr<Expression>> versions;
    shared_ptr<DynamicFilterData> threshold;
    Value last_threshold;
    optional_ptr<const PrefixRangeFunctionData> key_ranges;
    vector<unique_ptr<Evaluator>> idle;
};

struct RunState : GlobalTableFunctionState {
    RunState(ClientContext &client, const TableFunctionInitInput &input);
    idx_t MaxThreads() const override;

    capiv2::CV2CallbackContext context;
    vector<unique_ptr<Condition>> conditions;
    // Refers to the members above, and so is dropped before them.
    Owned run;
};

// Adds the terms of a conjunction.
void AddConditions(ClientContext &, const Expression &, Role, vector<unique_ptr<Condition>> &);
unique_ptr<Expression> ColumnOf(const Table &, idx_t column);
vector<idx_t> ColumnsIn(const Expression &);
// The columns that a scan gives, as Rust numbers them.
vector<idx_t> Outputs(const TableFunctionInitInput &);
TableFunction ScanFunction();

// Our scan, if that is all that lies under some projections that may be evaluated any number of times.
optional_ptr<LogicalGet> ScanUnder(LogicalOperator &);
// An expression on the output of such a stack, as one on the table's columns.
unique_ptr<Expression> OnTable(const Expression &, LogicalOperator &);
// The reverse: makes the scan give the columns that the expression needs, and refers to those.
unique_ptr<Expression> OnScan(unique_ptr<Expression>, LogicalGet &);
ColumnBinding Output(LogicalGet &, column_t column);
// The place that holds the scan at the bottom of such a stack.
unique_ptr<LogicalOperator> &SlotOfScan(unique_ptr<LogicalOperator> &);

void FuseAggregate(ClientContext &, LogicalOperator &);
void MaterializeLate(Binder &, unique_ptr<LogicalOperator> &);

} // namespace pennon
