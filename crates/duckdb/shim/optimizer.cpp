// Rewrites a plan around our scans, after DuckDB's own optimizers are done with it.

#include "duckdb/main/extension/extension_loader.hpp"
#include "duckdb/optimizer/optimizer_extension.hpp"
#include "duckdb/planner/operator/logical_copy_to_file.hpp"
#include "duckdb/planner/operator/logical_filter.hpp"
#include "duckdb/planner/operator/logical_limit.hpp"
#include "duckdb/planner/operator/logical_projection.hpp"
#include "duckdb/planner/planner_extension.hpp"
#include "file_options.hpp"
#include "shim.hpp"

namespace pennon {

static optional_ptr<LogicalGet> AsScan(LogicalOperator &node) {
    auto get = node.type == LogicalOperatorType::LOGICAL_GET ? &node.Cast<LogicalGet>() : nullptr;
    return get && get->function.bind == Bind ? get : nullptr;
}

optional_ptr<LogicalGet> ScanUnder(LogicalOperator &node) {
    if (node.type == LogicalOperatorType::LOGICAL_PROJECTION) {
        auto &all = node.expressions;
        auto is_volatile = std::any_of(all.begin(), all.end(), [](auto &one) { return one->IsVolatile(); });
        return is_volatile ? nullptr : ScanUnder(*node.children[0]);
    }
    auto get = AsScan(node);
    // Whatever lies above a window must not move below it.
    return get && get->bind_data->Cast<ScanData>().limit_and_order.fetch == NONE ? get : nullptr;
}

unique_ptr<LogicalOperator> &SlotOfScan(unique_ptr<LogicalOperator> &node) {
    return node->children.empty() ? node : SlotOfScan(node->children[0]);
}

unique_ptr<Expression> OnTable(const Expression &expression, LogicalOperator &input) {
    auto result = expression.Copy();
    ExpressionIterator::VisitExpressionMutable<BoundColumnRefExpression>(result, [&](auto &reference, auto &node) {
        if (auto get = AsScan(input)) {
            auto &table = *get->bind_data->template Cast<ScanData>().table;
            auto column = get->GetColumnIndex(reference.Binding()).GetPrimaryIndex();
            node = IsVirtualColumn(column) ? make_uniq<BoundConstantExpression>(Value::BOOLEAN(false))
                                           : ColumnOf(table, column);
        } else {
            node = OnTable(*input.expressions[reference.Binding().column_index], *input.children[0]);
        }
    });
    return result;
}

ColumnBinding Output(LogicalGet &get, column_t column) {
    auto index = get.TryGetProjectionIndex(column);
    index = index.IsValid() ? index : get.AddColumnId(column);
    if (std::find(get.projection_ids.begin(), get.projection_ids.end(), index) == get.projection_ids.end()) {
        get.projection_ids.push_back(index);
    }
    return ColumnBinding(get.table_index, index);
}

unique_ptr<Expression> OnScan(unique_ptr<Expression> expression, LogicalGet &get) {
    ExpressionIterator::VisitExpressionMutable<BoundColumnRefExpression>(expression, [&](auto &reference, auto &) {
        reference.BindingMutable() = Output(get, reference.Binding().column_index);
    });
    return expression;
}

// DuckDB hands a scan only conditions on one column. Those on several are worth having inside it too.
static void AbsorbFilter(unique_ptr<LogicalOperator> &filter) {
    auto get = AsScan(*filter->children[0]);
    if (!get || !ScanUnder(*get) || filter->HasVolatileExpressions()) {
        return;
    }
    auto &data = get->bind_data->Cast<ScanData>();
    for (auto &term : filter->expressions) {
        data.filters.push_back(OnTable(*term, *get));
    }
    data.details["Further Filters"] =
        StringUtil::Join(data.filters, data.filters.size(), "\n", [](auto &term) { return term->ToString(); });
    auto outputs = filter->GetColumnBindings();
    get->projection_ids.clear();
    for (auto &output : outputs) {
        get->projection_ids.push_back(output.column_index);
    }
    if (filter->has_estimated_cardinality) {
        get->SetEstimatedCardinality(filter->estimated_cardinality);
    }
    filter = std::move(filter->children[0]);
}

static void PushLimit(unique_ptr<LogicalOperator> &node) {
    auto &limit = node->Cast<LogicalLimit>();
    auto get = ScanUnder(*limit.children[0]);
    auto is_plain = [](const BoundLimitNode &bound) {
        return bound.Type() == LimitNodeType::UNSET || bound.Type() == LimitNodeType::CONSTANT_VALUE;
    };
    if (!get || !is_plain(limit.limit_val) || !is_plain(limit.offset_val)) {
        return;
    }
    auto &data = get->bind_data->Cast<ScanData>();
    auto value_or = [](const BoundLimitNode &bound, idx_t unset) {
        return bound.Type() == LimitNodeType::UNSET ? unset : bound.GetConstantValue();
    };
    // DuckDB keeps both below 2^62.
    auto skip = value_or(limit.offset_val, 0);
    auto fetch = value_or(limit.limit_val, NONE / 2);
    if (get->table_filters.HasFilters() || !data.filters.empty() || get->dynamic_filters) {
        // Only DuckDB can tell which rows come first, but no morsel need give more than it could use.
        data.limit_and_order.fetch = skip + fetch;
        return;
    }
    data.limit_and_order.skip = skip;
    data.limit_and_order.fetch = fetch;
    data.details["Limit"] = fetch == NONE / 2 ? "ALL" : to_string(fetch);
    data.details["Offset"] = to_string(skip);
    get->SetEstimatedCardinality(MinValue(fetch, data.table->rows));
    node = std::move(limit.children[0]);
}

static void CheckCopies(LogicalOperator &node) {
    if (node.type == LogicalOperatorType::LOGICAL_COPY_TO_FILE) {
        auto &copy = node.Cast<LogicalCopyToFile>();
        if (copy.function.name == "lance" && HasFileOptions(copy)) {
            throw InvalidInputException(NO_FILE_OPTIONS);
        }
    }
    for (auto &child : node.children) {
        CheckCopies(*child);
    }
}

// Unlike an optimizer's hook, this one cannot be turned off.
static void AfterBinding(PlannerExtensionInput &, BoundStatement &statement) {
    if (statement.plan) {
        CheckCopies(*statement.plan);
    }
}

static void CountPartitions(ClientContext &context, LogicalOperator &node) {
    if (auto get = AsScan(node)) {
        vector<idx_t> outputs(get->projection_ids.begin(), get->projection_ids.end());
        TableFunctionInitInput input(get->bind_data.get(), get->GetColumnIds(), outputs, &get->table_filters);
        get->bind_data->Cast<ScanData>().details["Partitions"] = to_string(RunState(context, input).MaxThreads());
    }
    for (auto &child : node.children) {
        CountPartitions(context, *child);
    }
}

static void Optimize(OptimizerExtensionInput &input, unique_ptr<LogicalOperator> &node) {
    for (auto &child : node->children) {
        Optimize(input, child);
    }
    switch (node->type) {
    case LogicalOperatorType::LOGICAL_GET:
        // From here on, binding a scan again would not restore it.
        node->Cast<LogicalGet>().function.verify_serialization &= !AsScan(*node);
        return;
    case LogicalOperatorType::LOGICAL_FILTER:
        return AbsorbFilter(node);
    case LogicalOperatorType::LOGICAL_LIMIT:
        return PushLimit(node);
    case LogicalOperatorType::LOGICAL_AGGREGATE_AND_GROUP_BY:
        return FuseAggregate(input.context, *node);
    case LogicalOperatorType::LOGICAL_TOP_N:
        return MaterializeLate(input.optimizer.binder, node);
    case LogicalOperatorType::LOGICAL_EXPLAIN:
        return CountPartitions(input.context, *node);
    default:
        return;
    }
}

extern "C" __attribute__((visibility("default"))) DUCKDB_V2_ERROR
pennon_shim_install(duckdb_v2_extension_handle extension, duckdb_v2_context_handle context, const Api *offered,
                    ErrorSlot error) {
    return capiv2::WithErrorHandler(error, [&] {
        api = offered;
        capiv2::GetExtensionLoader(extension).RegisterFunction(ScanFunction());
        OptimizerExtension rewrites;
        rewrites.optimize_function = Optimize;
        auto &config = DBConfig::GetConfig(Convert(context)->context);
        OptimizerExtension::Register(config, std::move(rewrites));
        PlannerExtension checks;
        checks.post_bind_function = AfterBinding;
        PlannerExtension::Register(config, std::move(checks));
    });
}

} // namespace pennon
