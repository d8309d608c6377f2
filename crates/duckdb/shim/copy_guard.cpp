// Refuses COPY's options for files in a host that exports no C++ symbols.
//
// This is a library of its own, which uses only what DuckDB's headers define: members, inline functions and virtual
// calls. The build fails if it needs a symbol.

#include "duckdb/execution/operator/persistent/physical_copy_to_file.hpp"
#include "duckdb/execution/physical_plan_generator.hpp"
#include "duckdb/main/capi_v2/capi_v2_internal.hpp"
#include "duckdb/main/client_context_state.hpp"
#include "duckdb/main/prepared_statement_data.hpp"
#include "file_options.hpp"

#include <stdexcept>

// The one function that the inline code calls, and only on a mistake.
void duckdb::ThrowOptionalPointerNotSet() {
    throw std::logic_error("a plan has no root");
}

namespace pennon {

using namespace duckdb;

static void CheckCopies(const PhysicalOperator &node) {
    if (node.type == PhysicalOperatorType::COPY_TO_FILE) {
        auto &copy = static_cast<const PhysicalCopyToFile &>(node);
        if (copy.function.name.GetIdentifierName() == "lance" && HasFileOptions(copy)) {
            throw std::invalid_argument(NO_FILE_OPTIONS);
        }
    }
    for (auto &child : node.GetChildren()) {
        CheckCopies(child);
    }
}

class CopyGuard final : public ClientContextState {
    // DuckDB shows a finished plan only to a state that says so.
    bool CanRequestRebind() override {
        return true;
    }

    RebindQueryInfo OnFinalizePrepare(ClientContext &, PreparedStatementData &statement,
                                      PreparedStatementMode) override {
        if (statement.physical_plan) {
            CheckCopies(statement.physical_plan->Root());
        }
        return RebindQueryInfo::DO_NOT_REBIND;
    }
};

// Checks every later statement of the context's connection.
extern "C" __attribute__((visibility("default"))) void pennon_guard_copies(duckdb_v2_context_handle context) noexcept {
    capiv2::Convert(context)->context.registered_state->GetOrCreate<CopyGuard>("pennon_copy_guard");
}

} // namespace pennon
