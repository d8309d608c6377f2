// Has the scan under an aggregate give partial rows, and the aggregate merge those. Its bindings and types are kept.

#include "duckdb/common/types/decimal.hpp"
#include "duckdb/function/builtin_function_lookup.hpp"
#include "duckdb/function/function_binder.hpp"
#include "duckdb/planner/operator/logical_aggregate.hpp"
#include "shim.hpp"

namespace pennon {

// Unlike `sum`, this gives a BIGINT, and 0 for no rows.
struct AddCounts {
    template <class INPUT, class STATE, class>
    static void Operation(STATE &total, const INPUT &count, AggregateUnaryInput &) {
        total += count;
    }
    template <class INPUT, class STATE, class>
    static void ConstantOperation(STATE &total, const INPUT &count, AggregateUnaryInput &, idx_t times) {
        total += count * STATE(times);
    }
    template <class STATE, class>
    static void Combine(const STATE &source, STATE &target, AggregateInputData &) {
        target += source;
    }
    template <class RESULT, class STATE>
    static void Finalize(STATE &total, RESULT &result, AggregateFinalizeData &) {
        result = total;
    }
    static bool IgnoreNull() {
        return true;
    }
};

// The power of ten in a decimal's digits.
struct Scale : FunctionData {
    double factor = 1;
    unique_ptr<FunctionData> Copy() const override {
        return make_uniq<Scale>(*this);
    }
    bool Equals(const FunctionData &other) const override {
        return factor == other.Cast<Scale>().factor;
    }
};

// Divides in the precision that DuckDB's `avg` has for the type, so that it rounds alike.
template <class SUM, class REAL>
struct Average {
    struct State {
        SUM sum;
        int64_t count;
    };
    template <class, class, class, class>
    static void Operation(State &state, const SUM &sum, const int64_t &count, AggregateBinaryInput &) {
        state = {state.sum + sum, state.count + count};
    }
    template <class, class>
    static void Combine(const State &source, State &target, AggregateInputData &) {
        target = {target.sum + source.sum, target.count + source.count};
    }
    template <class, class>
    static void Finalize(State &state, double &result, AggregateFinalizeData &data) {
        auto divisor = REAL(state.count) * data.input.bind_data->Cast<Scale>().factor;
        if (state.count == 0) {
            data.ReturnNull();
        } else if constexpr (std::is_same_v<SUM, double>) {
            result = state.sum / divisor;
        } else {
            result = double(Hugeint::Cast<REAL>(state.sum) / divisor);
        }
    }
    static bool IgnoreNull() {
        return true;
    }
    static AggregateFunction For(const LogicalType &sum) {
        return AggregateFunction::BinaryAggregate<State, SUM, int64_t, double, Average>(sum, LogicalType::BIGINT,
                                                                                        LogicalType::DOUBLE);
    }
};

struct Partial {
    AggregateKind kind;
    unique_ptr<Expression> argument;
    LogicalType type;
    string name;
};

// Adds the partial columns that an aggregate needs. False if it cannot be merged from any.
static bool Split(const BoundAggregateExpression &aggregate, LogicalOperator &input, vector<Partial> &partials) {
    auto &name = aggregate.Function().GetName();
    auto &arguments = aggregate.GetChildren();
    if (aggregate.IsDistinct() || aggregate.GetFilter() || aggregate.GetOrderBys() || aggregate.IsVolatile() ||
        aggregate.StateExportMode() != AggregateStateExportMode::NONE || arguments.size() > 1) {
        return false;
    }
    if (arguments.empty()) {
        partials.push_back({AggregateKind::ROWS, nullptr, LogicalType::BIGINT, "count(*)"});
        return name == "count_star" || name == "count";
    }
    auto argument = OnTable(*arguments[0], input);
    auto type = argument->GetReturnType();
    auto add = [&](AggregateKind kind, const string &verb, LogicalType result) {
        partials.push_back({kind, argument->Copy(), std::move(result), verb + "(" + argument->ToString() + ")"});
        return true;
    };
    auto sum = type.IsIntegral() ? LogicalType::HUGEINT : LogicalType(LogicalType::DOUBLE);
    if (type.id() == LogicalTypeId::DECIMAL) {
        sum = LogicalType::DECIMAL(Decimal::MAX_WIDTH_DECIMAL, DecimalType::GetScale(type));
    }
    auto &result = aggregate.GetReturnType();
    if (name == "sum" || name == "sum_no_overflow") {
        return result == sum && add(AggregateKind::SUM, "sum", sum);
    } else if (name == "avg" || name == "mean") {
        return result == LogicalType::DOUBLE && add(AggregateKind::SUM, "sum", sum) &&
               add(AggregateKind::COUNT, "count", LogicalType::BIGINT);
    } else if (name == "min" || name == "max") {
        auto kind = name == "min" ? AggregateKind::MIN : AggregateKind::MAX;
        return result == type && add(kind, name.GetIdentifierName(), type);
    }
    return name == "count" && add(AggregateKind::COUNT, "count", LogicalType::BIGINT);
}

static unique_ptr<Expression> Merge(ClientContext &context, const BoundAggregateExpression &original,
                                    AggregateKind kind, vector<unique_ptr<Expression>> partials) {
    auto type = partials[0]->GetReturnType();
    auto bind = [&](AggregateFunction function, const char *name) {
        function.SetName(name);
        return FunctionBinder(context).BindAggregateFunction(function, std::move(partials));
    };
    if (partials.size() == 2) {
        auto is_narrow = original.GetChildren()[0]->GetReturnType().InternalType() == PhysicalType::INT16;
        auto average = bind(type == LogicalType::DOUBLE ? Average<double, double>::For(type)
                            : is_narrow                 ? Average<hugeint_t, double>::For(type)
                                                        : Average<hugeint_t, long double>::For(type),
                            "avg_of_parts");
        auto scale = make_uniq<Scale>();
        if (type.id() == LogicalTypeId::DECIMAL) {
            scale->factor = Hugeint::Cast<double>(Hugeint::POWERS_OF_TEN[DecimalType::GetScale(type)]);
        }
        average->BindInfoMutable() = std::move(scale);
        return std::move(average);
    }
    if (kind == AggregateKind::ROWS || kind == AggregateKind::COUNT) {
        auto add_counts = AggregateFunction::UnaryAggregate<int64_t, int64_t, int64_t, AddCounts>(type, type);
        add_counts.SetNullHandling(FunctionNullHandling::SPECIAL_HANDLING);
        return bind(add_counts, "sum_of_counts");
    }
    if (kind == AggregateKind::SUM) {
        auto sum = GetBuiltinAggregateFunction(context, "sum", {type});
        return FunctionBinder(context).BindAggregateFunction(std::move(sum), std::move(partials));
    }
    auto extreme = original.Copy();
    extreme->Cast<BoundAggregateExpression>().GetChildrenMutable() = std::move(partials);
    return extreme;
}

void FuseAggregate(ClientContext &client, LogicalOperator &node) {
    auto &aggregate = node.Cast<LogicalAggregate>();
    auto &input = *node.children[0];
    auto get = ScanUnder(input);
    if (!get) {
        return;
    }
    // The scan groups by the columns in the keys, and DuckDB computes the keys from what is left.
    vector<unique_ptr<Expression>> groups;
    vector<idx_t> keys;
    for (auto &group : aggregate.groups) {
        groups.push_back(OnTable(*group, input));
        auto columns = ColumnsIn(*groups.back());
        if (group->IsVolatile() || columns.empty()) {
            return;
        }
        auto is_new = [&](idx_t column) { return std::find(keys.begin(), keys.end(), column) == keys.end(); };
        std::copy_if(columns.begin(), columns.end(), std::back_inserter(keys), is_new);
    }
    vector<Partial> partials;
    vector<idx_t> ends;
    for (auto &expression : node.expressions) {
        if (!Split(expression->Cast<BoundAggregateExpression>(), input, partials)) {
            return;
        }
        ends.push_back(partials.size());
    }
    vector<PartialAggregate> measures;
    for (auto &partial : partials) {
        measures.push_back({partial.kind, Convert(partial.argument.get())});
    }
    auto &data = get->bind_data->Cast<ScanData>();
    capiv2::CV2CallbackContext context(client);
    duckdb_v2_opaque fused {};
    Call(api->fuse, Convert(&context), data.table->handle.GetData(), keys.data(), keys.size(), measures.data(),
         measures.size(), &fused);
    if (!fused.ptr) {
        return;
    }
    data.fused = make_shared_ptr<Owned>(Own(fused));
    data.limit_and_order = {};
    data.details["Groups"] = StringUtil::Join(keys, keys.size(), "\n", [&](idx_t key) {
        return data.table->names[key].GetIdentifierName();
    });
    data.details["Aggregates"] = StringUtil::Join(partials, partials.size(), "\n", [](auto &one) { return one.name; });

    // The table's columns stay in the scan's list, since its filters refer to them. It gives keys, and then partials.
    get->function.SetName("__pennon_exec");
    get->function.get_partition_data = nullptr;
    get->function.order_preservation_type = OrderPreservationType::NO_ORDER;
    get->projection_ids.clear();
    for (auto key : keys) {
        Output(*get, key);
    }
    for (idx_t index = 0; index < groups.size(); index++) {
        aggregate.groups[index] = OnScan(std::move(groups[index]), *get);
    }
    for (idx_t index = 0, next = 0; index < ends.size(); index++) {
        auto kind = partials[next].kind;
        vector<unique_ptr<Expression>> columns;
        for (; next < ends[index]; next++) {
            get->returned_types.push_back(partials[next].type);
            get->names.emplace_back(partials[next].name);
            auto binding = Output(*get, get->names.size() - 1);
            columns.push_back(make_uniq<BoundColumnRefExpression>(partials[next].type, binding));
        }
        auto &expression = node.expressions[index];
        expression = Merge(client, expression->Cast<BoundAggregateExpression>(), kind, std::move(columns));
    }
    auto scan = std::move(SlotOfScan(node.children[0]));
    node.children[0] = std::move(scan);
}

} // namespace pennon
