//! DuckDB's bound expressions, read one node at a time.

use pennon_format::Result;
use pennon_scan::Comparison;

use super::{LogicalType, Value, get, string_of, sys};
use crate::types::SqlType;

/// The API finds a child by counting from the first, so reading them all takes quadratic time.
const MOST_CHILDREN: u64 = 4096;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Expression(pub sys::duckdb_v2_expression_handle);

pub enum Node {
    Column(usize),
    /// `None` for NULL.
    Constant(Option<Value>),
    Cast(Expression),
    Not(Expression),
    IsNull {
        negated: bool,
        of: Expression,
    },
    Compare(Comparison, [Expression; 2]),
    Distinct {
        negated: bool,
        of: [Expression; 2],
    },
    Between([Expression; 3]),
    In {
        negated: bool,
        of: Expression,
        list: Vec<Expression>,
    },
    Junction {
        all: bool,
        terms: Vec<Expression>,
    },
    Function(String, Vec<Expression>),
    Other,
}

impl Expression {
    pub fn known_type(self) -> Result<Option<SqlType>> {
        LogicalType::new(get!(duckdb_v2_expression_get_return_type(self.0))?).known()
    }

    pub fn node(self) -> Result<Node> {
        use sys::DUCKDB_V2_EXPRESSION_TYPE::*;
        let (kind, count) = (
            get!(duckdb_v2_expression_get_type(self.0))?,
            get!(duckdb_v2_expression_get_child_count(self.0))?,
        );
        if count > MOST_CHILDREN {
            return Ok(Node::Other);
        }
        let child = |index| get!(duckdb_v2_expression_get_child(self.0, index)).map(Self);
        let children = (0..count).map(child).collect::<Result<Vec<_>>>()?;
        Ok(match (kind, &children[..]) {
            (DUCKDB_V2_EXPRESSION_TYPE_BOUND_COLUMN_REF, _) => {
                Node::Column(get!(duckdb_v2_expression_column_ref_get_index(self.0))? as usize)
            }
            (DUCKDB_V2_EXPRESSION_TYPE_VALUE_CONSTANT, _) => Node::Constant(
                Value::new(get!(duckdb_v2_expression_constant_get_value(self.0))?).present()?,
            ),
            (DUCKDB_V2_EXPRESSION_TYPE_OPERATOR_CAST, &[of]) => {
                match get!(duckdb_v2_expression_cast_get_mode(self.0))? {
                    sys::DUCKDB_V2_CAST_MODE::DUCKDB_V2_CAST_MODE_NORMAL => Node::Cast(of),
                    _ => Node::Other,
                }
            }
            (DUCKDB_V2_EXPRESSION_TYPE_OPERATOR_NOT, &[of]) => Node::Not(of),
            (DUCKDB_V2_EXPRESSION_TYPE_OPERATOR_IS_NULL, &[of]) => {
                Node::IsNull { negated: false, of }
            }
            (DUCKDB_V2_EXPRESSION_TYPE_OPERATOR_IS_NOT_NULL, &[of]) => {
                Node::IsNull { negated: true, of }
            }
            (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_EQUAL, &[a, b]) => {
                Node::Compare(Comparison::Equal, [a, b])
            }
            (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_NOTEQUAL, &[a, b]) => {
                Node::Compare(Comparison::NotEqual, [a, b])
            }
            (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_LESSTHAN, &[a, b]) => {
                Node::Compare(Comparison::Less, [a, b])
            }
            (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_GREATERTHAN, &[a, b]) => {
                Node::Compare(Comparison::Greater, [a, b])
            }
            (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_LESSTHANOREQUALTO, &[a, b]) => {
                Node::Compare(Comparison::LessOrEqual, [a, b])
            }
            (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_GREATERTHANOREQUALTO, &[a, b]) => {
                Node::Compare(Comparison::GreaterOrEqual, [a, b])
            }
            (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_DISTINCT_FROM, &[a, b]) => Node::Distinct {
                negated: false,
                of: [a, b],
            },
            (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_NOT_DISTINCT_FROM, &[a, b]) => Node::Distinct {
                negated: true,
                of: [a, b],
            },
            (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_BETWEEN, &[of, low, high]) => {
                Node::Between([of, low, high])
            }
            (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_IN, &[of, ref list @ ..]) => Node::In {
                negated: false,
                of,
                list: list.to_vec(),
            },
            (DUCKDB_V2_EXPRESSION_TYPE_COMPARE_NOT_IN, &[of, ref list @ ..]) => Node::In {
                negated: true,
                of,
                list: list.to_vec(),
            },
            (DUCKDB_V2_EXPRESSION_TYPE_CONJUNCTION_AND, _) => Node::Junction {
                all: true,
                terms: children,
            },
            (DUCKDB_V2_EXPRESSION_TYPE_CONJUNCTION_OR, _) => Node::Junction {
                all: false,
                terms: children,
            },
            (DUCKDB_V2_EXPRESSION_TYPE_BOUND_FUNCTION, _) => Node::Function(
                string_of(get!(duckdb_v2_expression_function_get_name(self.0))?),
                children,
            ),
            _ => Node::Other,
        })
    }
}
