// DuckDB's filters as terms for the scan.

#include "duckdb/planner/expression/bound_between_expression.hpp"
#include "shim.hpp"

namespace pennon {

static optional_ptr<const BoundFunctionExpression> AsCall(const Expression &expression, const char *name) {
    if (expression.GetExpressionClass() != ExpressionClass::BOUND_FUNCTION) {
        return nullptr;
    }
    auto &call = expression.Cast<BoundFunctionExpression>();
    return call.Function().GetName() == name ? &call : nullptr;
}

// Shows `visit` every node, children first.
static void Rewrite(unique_ptr<Expression> &node, const std::function<void(unique_ptr<Expression> &)> &visit) {
    ExpressionIterator::EnumerateChildren(*node, [&](unique_ptr<Expression> &child) { Rewrite(child, visit); });
    visit(node);
}

// The C API hides whether BETWEEN includes its bounds.
static void SpellOutBetween(unique_ptr<Expression> &node) {
    if (node->GetExpressionType() != ExpressionType::COMPARE_BETWEEN) {
        return;
    }
    using Between = BoundBetweenExpression;
    auto &between = node->Cast<BoundFunctionExpression>();
    auto compare = [&](ExpressionType type, const Expression &bound) {
        return BoundComparisonExpression::Create(type, Between::Input(between).Copy(), bound.Copy());
    };
    node = make_uniq<BoundConjunctionExpression>(
        ExpressionType::CONJUNCTION_AND, compare(Between::LowerComparisonType(between), Between::LowerBound(between)),
        compare(Between::UpperComparisonType(between), Between::UpperBound(between)));
}

// Whether it would hold of every row if its optional parts did.
static bool IsOptional(const Expression &filter) {
    if (filter.GetExpressionClass() != ExpressionClass::BOUND_CONJUNCTION) {
        return bool(ExpressionFilter::GetOptionalFilterChild(filter));
    }
    auto &terms = filter.Cast<BoundConjunctionExpression>().GetChildren();
    idx_t optional = std::count_if(terms.begin(), terms.end(), [](auto &term) { return IsOptional(*term); });
    return filter.GetExpressionType() == ExpressionType::CONJUNCTION_OR ? optional > 0 : optional == terms.size();
}

unique_ptr<Expression> ColumnOf(const Table &table, idx_t column) {
    ColumnBinding binding(TableIndex(0), ProjectionIndex(column));
    return make_uniq<BoundColumnRefExpression>(table.names[column], table.types[column], binding);
}

vector<idx_t> ColumnsIn(const Expression &expression) {
    set<idx_t> columns;
    ExpressionIterator::VisitExpression<BoundColumnRefExpression>(
        expression, [&](const BoundColumnRefExpression &column) { columns.insert(column.Binding().column_index); });
    return vector<idx_t>(columns.begin(), columns.end());
}

void AddConditions(ClientContext &context, const Expression &filter, Role role, vector<unique_ptr<Condition>> &found) {
    if (filter.GetExpressionType() == ExpressionType::CONJUNCTION_AND) {
        for (auto &term : filter.Cast<BoundConjunctionExpression>().GetChildren()) {
            AddConditions(context, *term, role, found);
        }
        return;
    }
    auto expression = filter.Copy();
    Rewrite(expression, SpellOutBetween);
    if (IsOptional(filter)) {
        role = Role::HINT;
        Rewrite(expression, [](unique_ptr<Expression> &node) {
            if (auto wrapped = ExpressionFilter::GetOptionalFilterChild(*node)) {
                auto inner = wrapped->Copy();
                auto &column = *node->Cast<BoundFunctionExpression>().GetChildren()[0];
                ExpressionFilter::ReplaceExpressionRecursive(inner, column);
                node = std::move(inner);
            }
        });
        return AddConditions(context, *expression, role, found);
    }
    auto calls = [&](const char *name) { return ExpressionFilter::ContainsInternalFunction(filter, name); };
    if (role == Role::HINT && calls(DynamicFilterScalarFun::NAME)) {
        role = Role::THRESHOLD;
    } else if (role == Role::HINT && (calls(BloomFilterScalarFun::NAME) || calls(PrefixRangeScalarFun::NAME))) {
        role = Role::JOIN_FILTER;
    }
    found.push_back(make_uniq<Condition>(context, std::move(expression), role));
}

struct Condition::Evaluator {
    Evaluator(ClientContext &context, unique_ptr<Expression> bound)
        : expression(std::move(bound)), executor(context, *expression) {
    }
    unique_ptr<Expression> expression;
    ExpressionExecutor executor;
};

Condition::Condition(ClientContext &context, unique_ptr<Expression> expression, Role role)
    : context(context), role(role), columns(ColumnsIn(*expression)) {
    if (columns.empty()) {
        // A chunk needs a column to have rows.
        columns.push_back(0);
    }
    Rewrite(expression, [&](unique_ptr<Expression> &node) {
        auto call = AsCall(*node, DynamicFilterScalarFun::NAME);
        if (call && call->BindInfo()) {
            threshold = call->BindInfo()->Cast<DynamicFilterFunctionData>().filter_data;
        }
    });
    auto call = AsCall(*expression, PrefixRangeScalarFun::NAME);
    if (call && call->BindInfo() && call->GetChildren()[0]->GetExpressionType() == ExpressionType::BOUND_COLUMN_REF) {
        auto &data = call->BindInfo()->Cast<PrefixRangeFunctionData>();
        key_ranges = data.filter && data.filter->IsInitialized() ? &data : nullptr;
    }
    versions.push_back(std::move(expression));
}

Expression &Condition::Latest() {
    lock_guard<mutex> guard(lock);
    if (role != Role::THRESHOLD || !threshold || !threshold->initialized) {
        return *versions[0];
    }
    {
        std::shared_lock<decltype(threshold->lock)> reading(threshold->lock);
        if (versions.size() > 1 && Value::NotDistinctFrom(last_threshold, threshold->constant)) {
            return *versions.back();
        }
        last_threshold = threshold->constant;
    }
    auto version = versions[0]->Copy();
    Rewrite(version, [&](unique_ptr<Expression> &node) {
        if (auto call = AsCall(*node, DynamicFilterScalarFun::NAME)) {
            node = BoundComparisonExpression::Create(threshold->comparison_type, call->GetChildren()[0]->Copy(),
                                                     make_uniq<BoundConstantExpression>(last_threshold));
        }
    });
    versions.push_back(std::move(version));
    return *versions.back();
}

idx_t Condition::Select(DataChunk &rows, uint32_t *passing) {
    unique_lock<mutex> guard(lock);
    if (idle.empty()) {
        auto bound = versions[0]->Copy();
        Rewrite(bound, [&](unique_ptr<Expression> &node) {
            if (node->GetExpressionType() == ExpressionType::BOUND_COLUMN_REF) {
                idx_t column = node->Cast<BoundColumnRefExpression>().Binding().column_index;
                auto place = std::find(columns.begin(), columns.end(), column) - columns.begin();
                node = make_uniq<BoundReferenceExpression>(node->GetReturnType(), idx_t(place));
            }
        });
        idle.push_back(make_uniq<Evaluator>(context, std::move(bound)));
    }
    auto evaluator = std::move(idle.back());
    idle.pop_back();
    guard.unlock();

    context.InterruptCheck();
    rows.SetChildCardinality(rows.data[0].size());
    SelectionVector selection(passing, STANDARD_VECTOR_SIZE);
    auto count = evaluator->executor.SelectExpression(rows, selection);
    if (selection.data() != passing && count < rows.size()) {
        for (idx_t index = 0; index < count; index++) {
            passing[index] = uint32_t(selection.get_index(index));
        }
    }
    guard.lock();
    idle.push_back(std::move(evaluator));
    return count;
}

Term Condition::ToTerm() {
    auto latest = [](void *self) {
        Expression *expression = nullptr;
        capiv2::WithErrorHandler(nullptr, [&] { expression = &static_cast<Condition *>(self)->Latest(); });
        return Convert(expression);
    };
    auto select = [](void *self, duckdb_v2_data_chunk_handle rows, uint32_t *passing, idx_t *count, ErrorSlot error) {
        auto &condition = *static_cast<Condition *>(self);
        return capiv2::WithErrorHandler(error, [&] { *count = condition.Select(*Convert(rows), passing); });
    };
    auto may_pass = [](void *self, int64_t least, int64_t greatest) {
        auto &keys = *static_cast<Condition *>(self)->key_ranges;
        auto verdict = FilterPropagateResult::NO_PRUNING_POSSIBLE;
        capiv2::WithErrorHandler(nullptr, [&] {
            verdict = keys.filter->LookupRange(Value::Numeric(keys.key_type, least),
                                               Value::Numeric(keys.key_type, greatest));
        });
        return verdict != FilterPropagateResult::FILTER_ALWAYS_FALSE;
    };
    return {role, this, columns.data(), columns.size(), latest, select, key_ranges ? +may_pass : nullptr};
}

} // namespace pennon
