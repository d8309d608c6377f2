//! Expressions: column references, window names, subqueries and numbers.

use arrow::datatypes::DECIMAL128_MAX_PRECISION;
use datafusion::common::{DataFusionError, Result, not_impl_err};
use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, CastKind, DataType, Expr, Ident, Query, Value, VisitMut,
    VisitorMut, WindowSpec, WindowType,
};

use super::Binder;
use crate::limits;
use crate::syntax::{Flow, flow, visit};

impl Binder<'_> {
    /// Binds every expression under `node` in the current scope.
    pub(super) fn expressions(&mut self, node: &mut impl VisitMut) -> Result<()> {
        visit(
            node,
            &mut Expressions {
                binder: self,
                subquery_depth: 0,
            },
        )
    }

    fn subquery(&mut self, query: &mut Query) -> Result<()> {
        let output = self.query(query)?;
        // Each one may become a join on top of the others.
        self.scope.subquery_size += output.size;
        self.scope.subquery_depth = (self.scope.subquery_depth + 1).max(output.depth);
        limits::PLAN_SIZE.check(self.scope.subquery_size)
    }

    fn expression(&self, expr: &mut Expr) -> Result<()> {
        match expr {
            Expr::Identifier(name) => {
                self.path(&mut [name])?;
                if let Some(value) = self.scope.merged(&name.value) {
                    *expr = value.clone();
                }
            }
            Expr::CompoundIdentifier(path) => {
                self.path(&mut path.iter_mut().collect::<Vec<_>>())?
            }
            Expr::CompoundFieldAccess { root, access_chain } => {
                let dotted = access_chain.iter_mut().map_while(|access| match access {
                    AccessExpr::Dot(part) => Some(part),
                    AccessExpr::Subscript(_) => None,
                });
                let parts = std::iter::once(root.as_mut()).chain(dotted);
                let mut path: Vec<_> = parts
                    .map_while(|part| {
                        if let Expr::Identifier(name) = part {
                            Some(name)
                        } else {
                            None
                        }
                    })
                    .collect();
                self.path(&mut path)?;
            }
            Expr::Function(function) => {
                if let Some(
                    WindowType::NamedWindow(name)
                    | WindowType::WindowSpec(WindowSpec {
                        window_name: Some(name),
                        ..
                    }),
                ) = &mut function.over
                {
                    name.value = name.value.to_lowercase();
                }
            }
            // DataFusion would take these as exclusive or, and as a search for a regular expression.
            Expr::BinaryOp {
                op: BinaryOperator::BitwiseXor,
                ..
            } => return not_impl_err!("^; use power(a, b)"),
            Expr::SimilarTo { .. } => {
                return not_impl_err!("SIMILAR TO; use LIKE, or ~ with a regular expression");
            }
            Expr::Value(literal) => {
                if let Value::Number(digits, _) = &mut literal.value
                    && is_double(digits)
                {
                    let text = Box::new(Expr::value(Value::SingleQuotedString(std::mem::take(
                        digits,
                    ))));
                    let data_type = DataType::DoublePrecision;
                    *expr = Expr::Cast {
                        kind: CastKind::Cast,
                        expr: text,
                        data_type,
                        array: false,
                        format: None,
                    };
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn path(&self, path: &mut [&mut Ident]) -> Result<()> {
        for scope in std::iter::once(&self.scope).chain(self.outer.iter().rev()) {
            if scope.respell_path(path)?.is_some() {
                break;
            }
        }
        Ok(())
    }
}

/// As in DuckDB, a number is a double if it has an exponent, or more digits than a decimal holds.
fn is_double(number: &str) -> bool {
    let digits = number
        .trim_start_matches('0')
        .bytes()
        .filter(u8::is_ascii_digit)
        .count();
    number.contains(['e', 'E']) || digits > usize::from(DECIMAL128_MAX_PRECISION)
}

/// Hands a subquery to the binder whole, and then ignores what the walk finds inside it.
struct Expressions<'a, 'b> {
    binder: &'a mut Binder<'b>,
    subquery_depth: usize,
}

impl VisitorMut for Expressions<'_, '_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        self.subquery_depth += 1;
        flow(if self.subquery_depth == 1 {
            self.binder.subquery(query)
        } else {
            Ok(())
        })
    }

    fn post_visit_query(&mut self, _: &mut Query) -> Flow {
        self.subquery_depth -= 1;
        Flow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        flow(if self.subquery_depth == 0 {
            self.binder.expression(expr)
        } else {
            Ok(())
        })
    }
}
