//! DuckDB's bound expressions, read one node at a time.

use std::marker::PhantomData;

use pennon_format::Result;
use pennon_scan::Comparison;

use super::sys::DUCKDB_V2_CAST_MODE::DUCKDB_V2_CAST_MODE_NORMAL;
use super::sys::DUCKDB_V2_EXPRESSION_TYPE::{self as Kind, *};
use super::{LogicalType, Value, copy_string, get, sys};
use crate::types::SqlType;

/// The API finds a child by counting from the first, so reading them all takes quadratic time.
const MAX_CHILDREN: u64 = 4096;

/// An expression that DuckDB has lent for `'a`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Expression<'a> {
    raw: sys::duckdb_v2_expression_handle,
    loan: PhantomData<&'a ()>,
}

/// The top of an expression.
pub enum Node<'a> {
    Column(usize),
    /// `None` for NULL.
    Constant(Option<Value>),
    Cast(Expression<'a>),
    Not(Expression<'a>),
    IsNull {
        negated: bool,
        input: Expression<'a>,
    },
    Compare(Comparison, [Expression<'a>; 2]),
    IsDistinct {
        negated: bool,
        sides: [Expression<'a>; 2],
    },
    /// The input, the lower bound and the upper bound.
    Between([Expression<'a>; 3]),
    In {
        negated: bool,
        input: Expression<'a>,
        list: Vec<Expression<'a>>,
    },
    /// `AND` or `OR`.
    Conjunction {
        is_and: bool,
        terms: Vec<Expression<'a>>,
    },
    Function(String, Vec<Expression<'a>>),
    Other,
}

impl<'a> Expression<'a> {
    /// # Safety
    /// The expression stays live and unchanged throughout `'a`. Or the handle is null, which the
    /// API refuses.
    pub unsafe fn new(raw: sys::duckdb_v2_expression_handle) -> Self {
        Self {
            raw,
            loan: PhantomData,
        }
    }

    /// The type of its result, or `None` for a type that only DuckDB knows how to handle.
    pub fn sql_type(self) -> Result<Option<SqlType>> {
        // SAFETY: the expression is live, and the type is a copy for the caller.
        let logical_type =
            unsafe { LogicalType::from_raw(get!(duckdb_v2_expression_get_return_type(self.raw))?) };
        logical_type.sql_type()
    }

    pub fn node(self) -> Result<Node<'a>> {
        // SAFETY: the expression is live.
        let kind = unsafe { get!(duckdb_v2_expression_get_type(self.raw)) }?;
        let Some(children) = self.children()? else {
            return Ok(Node::Other);
        };
        if let (Some(comparison), &[left, right]) = (comparison(kind), &children[..]) {
            return Ok(Node::Compare(comparison, [left, right]));
        }
        Ok(match (kind, &children[..]) {
            (DUCKDB_V2_EXPRESSION_TYPE_BOUND_COLUMN_REF, _) => Node::Column(self.column_index()?),
            (DUCKDB_V2_EXPRESSION_TYPE_VALUE_CONSTANT, _) => {
                Node::Constant(self.constant()?.present()?)
            }
            (DUCKDB_V2_EXPRESSION_TYPE_OPERATOR_CAST, &[input]) if self.is_normal_cast()? => {
                Node::Cast(input)
            }
            (DUCKDB_V2_EXPRESSION_TYPE_OPERATOR_NOT, &[input]) => Node::Not(input),
            (DUCKDB_V2_EXPRESSION_TYPE_OPERATOR_IS_NULL, &[input]) => Node::IsNull {
                negated: false,
                input,
            },
            (DUCKDB_V2_EXPRESSION_TYPE_OPERATOR_IS_NOT_NULL, &[input]) => Node::IsNull {
                negated: true,
                input,
            },
            (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_DISTINCT_FROM, &[left, right]) => Node::IsDistinct {
                negated: false,
                sides: [left, right],
            },
            (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_NOT_DISTINCT_FROM, &[left, right]) => {
                Node::IsDistinct {
                    negated: true,
                    sides: [left, right],
                }
            }
            (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_BETWEEN, &[input, low, high]) => {
                Node::Between([input, low, high])
            }
            (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_IN, &[input, ref list @ ..]) => Node::In {
                negated: false,
                input,
                list: list.to_vec(),
            },
            (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_NOT_IN, &[input, ref list @ ..]) => Node::In {
                negated: true,
                input,
                list: list.to_vec(),
            },
            (DUCKDB_V2_EXPRESSION_TYPE_CONJUNCTION_AND, _) => Node::Conjunction {
                is_and: true,
                terms: children,
            },
            (DUCKDB_V2_EXPRESSION_TYPE_CONJUNCTION_OR, _) => Node::Conjunction {
                is_and: false,
                terms: children,
            },
            (DUCKDB_V2_EXPRESSION_TYPE_BOUND_FUNCTION, _) => {
                Node::Function(self.function_name()?, children)
            }
            _ => Node::Other,
        })
    }

    /// `None` if they are too many to read.
    fn children(self) -> Result<Option<Vec<Self>>> {
        // SAFETY: the expression is live.
        let count = unsafe { get!(duckdb_v2_expression_get_child_count(self.raw)) }?;
        if count > MAX_CHILDREN {
            return Ok(None);
        }
        // SAFETY: a child lives as long as its parent.
        let child = |index| unsafe {
            Ok(Self::new(get!(duckdb_v2_expression_get_child(
                self.raw, index
            ))?))
        };
        (0..count).map(child).collect::<Result<_>>().map(Some)
    }

    fn column_index(self) -> Result<usize> {
        // SAFETY: the expression is live, and the API checks its kind.
        let index = unsafe { get!(duckdb_v2_expression_column_ref_get_index(self.raw)) }?;
        Ok(index as usize)
    }

    fn constant(self) -> Result<Value> {
        // SAFETY: the expression is live, the API checks its kind, and the value is a copy for the
        // caller.
        unsafe {
            Ok(Value::from_raw(get!(
                duckdb_v2_expression_constant_get_value(self.raw)
            )?))
        }
    }

    /// False for `TRY_CAST`.
    fn is_normal_cast(self) -> Result<bool> {
        // SAFETY: the expression is live, and the API checks its kind.
        let mode = unsafe { get!(duckdb_v2_expression_cast_get_mode(self.raw)) }?;
        Ok(mode == DUCKDB_V2_CAST_MODE_NORMAL)
    }

    fn function_name(self) -> Result<String> {
        // SAFETY: the API checks the kind, and the name belongs to the live expression.
        unsafe {
            Ok(copy_string(get!(duckdb_v2_expression_function_get_name(
                self.raw
            ))?))
        }
    }
}

fn comparison(kind: Kind) -> Option<Comparison> {
    Some(match kind {
        DUCKDB_V2_EXPRESSION_TYPE_COMPARE_EQUAL => Comparison::Equal,
        DUCKDB_V2_EXPRESSION_TYPE_COMPARE_NOTEQUAL => Comparison::NotEqual,
        DUCKDB_V2_EXPRESSION_TYPE_COMPARE_LESSTHAN => Comparison::Less,
        DUCKDB_V2_EXPRESSION_TYPE_COMPARE_GREATERTHAN => Comparison::Greater,
        DUCKDB_V2_EXPRESSION_TYPE_COMPARE_LESSTHANOREQUALTO => Comparison::LessOrEqual,
        DUCKDB_V2_EXPRESSION_TYPE_COMPARE_GREATERTHANOREQUALTO => Comparison::GreaterOrEqual,
        _ => return None,
    })
}
