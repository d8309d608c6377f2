//! Finds the searches of a list for constants, which the scan and indices can answer.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use pennon_scan::{Operand, Order, Predicate, Set};

use super::translate::{Translator, keeps_keys, keys, literal};

/// The items of a constant list, unless it is NULL.
fn items_of(list: &ArrayRef) -> Option<ArrayRef> {
    match list.data_type() {
        _ if list.is_null(0) => None,
        DataType::List(_) => Some(list.as_list::<i32>().value(0)),
        DataType::LargeList(_) => Some(list.as_list::<i64>().value(0)),
        _ => None,
    }
}

impl Translator<'_> {
    /// A column of lists, perhaps under a cast that keeps its items' keys. Floats are left to
    /// DataFusion, whose functions have their own idea of equality.
    fn list_operand(&self, expr: &Arc<dyn PhysicalExpr>) -> Option<Operand> {
        let cast = expr.downcast_ref::<CastExpr>();
        let column = cast.map_or(expr, CastExpr::expr).downcast_ref::<Column>()?;
        let position = (self.position)(column.index())?;
        let items = self.table.get(position)?.flat_items()?;
        let is_faithful = cast.is_none_or(|cast| {
            matches!(cast.cast_type(), DataType::List(to) | DataType::LargeList(to) if keeps_keys(items, to.data_type()))
        });
        let order =
            Order::of(items).filter(|order| is_faithful && !matches!(order, Order::Float(_)))?;
        Some(Operand::new(position, order))
    }

    pub(super) fn list_function(
        &self,
        call: &ScalarFunctionExpr,
        wanted: bool,
    ) -> Option<Predicate> {
        let (list, constant) = match call.args() {
            [constant, list] if call.name() == "array_has_any" && literal(constant).is_some() => {
                (list, constant)
            }
            [list, constant] => (list, constant),
            _ => return None,
        };
        let operand = self.list_operand(list)?;
        let constant = literal(constant)?.to_array().ok()?;
        let (labels, needs_all) = match call.name() {
            "array_has" => (constant, false),
            // A miss is NULL, and not false, if the list has a NULL.
            pennon_sql::EQUALS_ANY if wanted => (constant, false),
            "array_has_any" => (items_of(&constant)?, false),
            "array_has_all" => (items_of(&constant)?, true),
            _ => return None,
        };
        let labels: Vec<_> = keys(labels, operand)?.into_iter().collect::<Option<_>>()?;
        let has_any = |labels| {
            Predicate::any_item(
                operand.column(),
                operand.order(),
                Set::points(labels),
                !wanted,
            )
        };
        let each = labels.iter().map(|label| has_any(vec![label.clone()]));
        Some(match (needs_all, wanted) {
            _ if labels.is_empty() => return None,
            (false, _) => has_any(labels.clone()),
            (true, true) => Predicate::all(each),
            (true, false) => Predicate::any(each),
        })
    }
}
