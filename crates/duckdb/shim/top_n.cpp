// Lets a top-N sort only its keys and each row's address, and fetches the other columns for the winners.

#include "duckdb/planner/operator/logical_top_n.hpp"
#include "shim.hpp"

namespace pennon {

struct TakeState : GlobalTableFunctionState {
    vector<idx_t> columns;
};

static OperatorResultType Take(ExecutionContext &execution, TableFunctionInput &input, DataChunk &winners,
                               DataChunk &output) {
    auto &columns = input.global_state->Cast<TakeState>().columns;
    auto &addresses = winners.data.back();
    addresses.Flatten();
    Request request {input.bind_data->Cast<ScanData>().table->handle.GetData(), nullptr, columns.data(), columns.size(),
                     nullptr, 0, {}};
    capiv2::CV2CallbackContext context(execution.client);
    Call(api->take, Convert(&context), &request, FlatVector::GetData<uint64_t>(addresses), winners.size(),
         Convert(&output));
    output.SetChildCardinality(winners.size());
    return OperatorResultType::NEED_MORE_INPUT;
}

static TableFunction TakeFunction() {
    TableFunction take("__pennon_take", {LogicalType::TABLE}, nullptr);
    take.in_out_function = Take;
    take.projection_pushdown = take.filter_prune = true;
    take.verify_serialization = false;
    take.init_global = [](ClientContext &, TableFunctionInitInput &input) {
        auto state = make_uniq<TakeState>();
        state->columns = Outputs(input);
        return unique_ptr<GlobalTableFunctionState>(std::move(state));
    };
    return take;
}

// Turns `top-N(projections(scan))` into `projections(take(top-N(scan)))`. The take has the scan's old bindings.
void MaterializeLate(Binder &binder, unique_ptr<LogicalOperator> &node) {
    // Past this, fetching row by row costs more than the threshold leaves to be decoded.
    constexpr idx_t MOST_ROWS = 4096;
    auto &top = node->Cast<LogicalTopN>();
    auto get = ScanUnder(*top.children[0]);
    if (!get || top.limit > MOST_ROWS) {
        return;
    }
    vector<unique_ptr<Expression>> keys;
    set<idx_t> needed;
    for (auto &order : top.orders) {
        keys.push_back(OnTable(*order.expression, *top.children[0]));
        auto columns = ColumnsIn(*keys.back());
        needed.insert(columns.begin(), columns.end());
    }
    if (get->GetColumnBindings().size() <= needed.size()) {
        return;
    }
    auto take = make_uniq<LogicalGet>(get->table_index, BoundTableFunction(TakeFunction()), get->bind_data->Copy(),
                                      get->returned_types, get->names, get->virtual_columns);
    take->GetMutableColumnIds() = get->GetColumnIds();
    take->projection_ids = std::move(get->projection_ids);
    take->SetEstimatedCardinality(top.limit);

    get->table_index = binder.GenerateTableIndex();
    get->projection_ids.clear();
    for (idx_t index = 0; index < keys.size(); index++) {
        top.orders[index].expression = OnScan(std::move(keys[index]), *get);
    }
    get->virtual_columns.emplace(COLUMN_IDENTIFIER_ROW_ID, TableColumn("address", LogicalType::UBIGINT));
    Output(*get, COLUMN_IDENTIFIER_ROW_ID);

    auto projections = std::move(top.children[0]);
    auto &slot = SlotOfScan(projections);
    top.children[0] = std::move(slot);
    take->AddChild(std::move(node));
    slot = std::move(take);
    node = std::move(projections);
}

} // namespace pennon
