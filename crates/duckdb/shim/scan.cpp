// The table function `pennon_scan`.

#include "duckdb/main/client_context_state.hpp"
#include "duckdb/main/profiler/profiling_node.hpp"
#include "duckdb/parallel/task_scheduler.hpp"
#include "duckdb/storage/statistics/node_statistics.hpp"
#include "duckdb/storage/table/row_group_order_options.hpp"
#include "shim.hpp"

namespace pennon {

// Every mention of a dataset in one statement gets the same snapshot.
struct Snapshots : ClientContextState {
    void QueryBegin(ClientContext &) override {
        opened.clear();
    }
    void QueryEnd() override {
        opened.clear();
    }
    map<vector<string>, weak_ptr<Table>> opened;
};

static shared_ptr<Table> Open(ClientContext &client, const vector<Value> &arguments) {
    duckdb_v2_value_handle handed_over[3];
    for (idx_t index = 0; index < 3; index++) {
        handed_over[index] = Convert(new Value(arguments[index]));
    }
    capiv2::CV2CallbackContext context(client);
    duckdb_v2_opaque handle {};
    TableInfo info {};
    Call(api->open, Convert(&context), handed_over, &handle, &info);
    auto table = make_shared_ptr<Table>(Table {Own(handle), string(Convert(info.location)), info.rows, {}, {}});
    for (idx_t column = 0; column < info.columns; column++) {
        duckdb_v2_str name;
        auto type = Convert(api->column(handle.ptr, column, &name));
        table->types.push_back(*type);
        table->names.emplace_back(string(Convert(name)));
    }
    return table;
}

static unique_ptr<FunctionData> Bind(ClientContext &context, TableFunctionBindInput &input, vector<LogicalType> &types,
                                     vector<Identifier> &names) {
    if (input.binder) {
        // A prepared statement must see later writes.
        input.binder->SetAlwaysRequireRebind();
    }
    auto &named = input.named_parameters;
    vector<Value> arguments {input.inputs[0], named.at("version"), named.at("storage_options")};
    auto snapshots = context.registered_state->GetOrCreate<Snapshots>("pennon");
    auto &known = snapshots->opened[{arguments[0].ToSQLString(), arguments[1].ToSQLString(), arguments[2].ToString()}];
    auto data = make_uniq<ScanData>();
    data->table = known.lock();
    if (!data->table) {
        known = data->table = Open(context, arguments);
    }
    data->details["Dataset"] = data->table->location;
    types = data->table->types;
    names = data->table->names;
    return std::move(data);
}

vector<idx_t> Outputs(const TableFunctionInitInput &input) {
    auto address = input.bind_data->Cast<ScanData>().table->types.size();
    auto count = input.projection_ids.empty() ? input.column_ids.size() : input.projection_ids.size();
    vector<idx_t> columns;
    for (idx_t index = 0; index < count; index++) {
        auto column = input.column_ids[input.projection_ids.empty() ? index : input.projection_ids[index]];
        columns.push_back(column == COLUMN_IDENTIFIER_ROW_ID ? address : column);
    }
    return columns;
}

RunState::RunState(ClientContext &client, const TableFunctionInitInput &input) : context(client) {
    auto &data = input.bind_data->Cast<ScanData>();
    if (input.filters) {
        for (auto &entry : *input.filters.get()) {
            auto filter = entry.Filter().ToExpression(*ColumnOf(*data.table, input.column_ids[entry.GetIndex()]));
            AddConditions(client, *filter, Role::REQUIRED, conditions);
        }
    }
    for (auto &filter : data.filters) {
        AddConditions(client, *filter, Role::REQUIRED, conditions);
    }
    vector<Term> terms;
    for (auto &condition : conditions) {
        terms.push_back(condition->ToTerm());
    }
    auto columns = Outputs(input);
    auto fused = data.fused ? data.fused->GetData() : nullptr;
    Request request {data.table->handle.GetData(), fused, columns.data(), columns.size(), terms.data(), terms.size(),
                     data.limit_and_order};
    Execution execution {Convert(&context), uint64_t(TaskScheduler::GetScheduler(client).NumberOfThreads())};
    duckdb_v2_opaque started {};
    Call(api->start, &execution, &request, &started);
    run = Own(started);
}

idx_t RunState::MaxThreads() const {
    return api->report(run.GetData()).partitions;
}

struct CursorState : LocalTableFunctionState {
    Owned cursor;
    idx_t morsel = 0;
};

static unique_ptr<LocalTableFunctionState> Join(ExecutionContext &, TableFunctionInitInput &,
                                                GlobalTableFunctionState *shared) {
    auto state = make_uniq<CursorState>();
    duckdb_v2_opaque cursor {};
    Call(api->cursor, shared->Cast<RunState>().run.GetData(), &cursor);
    state->cursor = Own(cursor);
    return std::move(state);
}

static void Next(ClientContext &client, TableFunctionInput &input, DataChunk &output) {
    auto context = Convert(&input.global_state->Cast<RunState>().context);
    auto &state = input.local_state->Cast<CursorState>();
    auto step = Step::PAUSED;
    while (step == Step::PAUSED) {
        client.InterruptCheck();
        Call(api->next, context, state.cursor.GetData(), Convert(&output), &step, &state.morsel);
    }
    output.SetChildCardinality(step == Step::ROWS ? output.data[0].size() : 0);
}

static unique_ptr<BaseStatistics> Statistics(ClientContext &, const FunctionData *data, column_t column) {
    auto &table = *data->Cast<ScanData>().table;
    Range range {};
    Call(api->range, table.handle.GetData(), column, &range);
    if (!range.is_known) {
        return nullptr;
    }
    auto statistics = BaseStatistics::CreateUnknown(table.types[column]);
    NumericStats::SetMin(statistics, Value::Numeric(table.types[column], range.least));
    NumericStats::SetMax(statistics, Value::Numeric(table.types[column], range.greatest));
    if (!range.has_nulls) {
        statistics.Set(StatsInfo::CANNOT_HAVE_NULL_VALUES);
    }
    return statistics.ToUnique();
}

static void Metrics(TableFunctionGetMetricsInput &input) {
    auto report = api->report(input.global_state->Cast<RunState>().run.GetData());
    auto details = input.operator_metrics.GetExtraInfo();
    details["Partitions"] = to_string(report.partitions);
    details["Rows Scanned"] = to_string(report.rows_scanned);
    details["Bytes Read"] = to_string(report.bytes_read);
    details["Zones Skipped"] = to_string(report.zones_skipped);
    details["Sources Opened"] = to_string(report.sources_opened);
    input.operator_metrics.SetExtraInfo(std::move(details));
}

static void Prefer(unique_ptr<RowGroupOrderOptions> order, optional_ptr<FunctionData> data) {
    auto &limit_and_order = data->Cast<ScanData>().limit_and_order;
    limit_and_order.preferred_column = order->column_idx.GetPrimaryIndex();
    limit_and_order.descending = order->order_type == OrderType::DESCENDING;
    limit_and_order.nulls_first = order->null_order == OrderByNullType::NULLS_FIRST;
}

TableFunction ScanFunction() {
    TableFunction scan("pennon_scan", {LogicalType::VARCHAR}, Next, Bind, nullptr, Join);
    scan.GetSignature().AddKeywordOnly("version", LogicalType::ANY, Value());
    scan.GetSignature().AddKeywordOnly("storage_options", LogicalType::ANY, Value());
    scan.projection_pushdown = scan.filter_pushdown = scan.filter_prune = true;
    scan.statistics = Statistics;
    scan.get_metrics = Metrics;
    scan.set_scan_order = Prefer;
    scan.init_global = [](ClientContext &context, TableFunctionInitInput &input) {
        return unique_ptr<GlobalTableFunctionState>(make_uniq<RunState>(context, input));
    };
    scan.pushdown_expression = [](ClientContext &, const LogicalGet &, Expression &) { return true; };
    scan.to_string = [](TableFunctionToStringInput &input) { return input.bind_data->Cast<ScanData>().details; };
    scan.cardinality = [](ClientContext &, const FunctionData *data) {
        auto rows = data->Cast<ScanData>().table->rows;
        return make_uniq<NodeStatistics>(rows, rows);
    };
    scan.table_scan_progress = [](ClientContext &, const FunctionData *, const GlobalTableFunctionState *state) {
        return 100 * api->report(state->Cast<RunState>().run.GetData()).progress;
    };
    scan.get_partition_data = [](ClientContext &, TableFunctionGetPartitionInput &input) {
        return OperatorPartitionData(input.local_state->Cast<CursorState>().morsel);
    };
    // Lets count(*) ask for no real column.
    scan.get_virtual_columns = [](ClientContext &, optional_ptr<FunctionData>) {
        return virtual_column_map_t {{COLUMN_IDENTIFIER_EMPTY, TableColumn("", LogicalType::BOOLEAN)}};
    };
    return scan;
}

} // namespace pennon
