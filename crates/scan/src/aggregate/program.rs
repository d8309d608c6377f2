//! Arithmetic on columns, with each distinct subexpression computed once a zone.

use pennon_format::{Result, TableSchema};

use super::load::{Loader, Slots};
use super::vector::Vector;
use crate::Order;
use crate::reader::Reader;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
}

/// An expression on doubles or on integers, which include decimals and dates as they are stored. An
/// operation on NULL gives NULL.
#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    /// A position in the table's schema. A float of 32 bits is widened.
    Column(usize),
    Integer(i128),
    Float(f64),
    /// An operation on two integers. A result outside the inclusive range is an overflow error.
    Exact(Operator, Box<[Expr; 2]>, (i128, i128)),
    /// An operation on two doubles.
    Inexact(Operator, Box<[Expr; 2]>),
    /// An integer as a double, divided by a number.
    ToFloat(Box<Expr>, f64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Integer,
    Float,
    /// A string or binary column, of which only the NULLs are loaded.
    Bytes,
}

/// A flattened [`Expr`]. Operands are the indices of earlier nodes, and doubles are kept as bits.
#[derive(Clone, Copy, PartialEq)]
enum Node {
    Column(usize, Order),
    Integer(i128),
    Float(u64),
    Exact(Operator, [usize; 2], (i128, i128)),
    Inexact(Operator, [usize; 2]),
    ToFloat(usize, u64),
}

/// The distinct subexpressions of an aggregation, each after its operands.
#[derive(Default)]
pub(super) struct Program(Vec<Node>);

impl Program {
    /// Adds an expression and returns its node. `None` if it is unsupported or the program is full.
    pub(super) fn add(&mut self, table: &TableSchema, expr: &Expr) -> Option<usize> {
        // Each node has a vector in every worker, and evaluation recurses through them.
        const MOST_NODES: usize = 512;
        let mut operand = |expr, kind| {
            self.add(table, expr)
                .filter(|&node| self.kind(node) == kind)
        };
        let node = match expr {
            Expr::Column(column) => {
                let order = Order::of_column(table.get(*column)?);
                Node::Column(*column, order.filter(|order| *order != Order::Float(2))?)
            }
            Expr::Integer(number) => Node::Integer(*number),
            Expr::Float(number) => Node::Float(number.to_bits()),
            Expr::Exact(operator, of, range) => Node::Exact(
                *operator,
                [
                    operand(&of[0], Kind::Integer)?,
                    operand(&of[1], Kind::Integer)?,
                ],
                *range,
            ),
            Expr::Inexact(operator, of) => Node::Inexact(
                *operator,
                [operand(&of[0], Kind::Float)?, operand(&of[1], Kind::Float)?],
            ),
            Expr::ToFloat(of, divisor) => {
                Node::ToFloat(operand(of, Kind::Integer)?, divisor.to_bits())
            }
        };
        self.0.iter().position(|known| *known == node).or_else(|| {
            self.0.push(node);
            (self.0.len() <= MOST_NODES).then(|| self.0.len() - 1)
        })
    }

    pub(super) fn kind(&self, node: usize) -> Kind {
        match self.0[node] {
            Node::Column(_, Order::Bytes) => Kind::Bytes,
            Node::Column(_, Order::Float(_))
            | Node::Float(_)
            | Node::Inexact(..)
            | Node::ToFloat(..) => Kind::Float,
            _ => Kind::Integer,
        }
    }

    /// The node's column, if the node is a bare column.
    pub(super) fn column(&self, node: usize) -> Option<(usize, Order)> {
        if let Node::Column(column, order) = self.0[node] {
            Some((column, order))
        } else {
            None
        }
    }

    pub(super) fn columns(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter_map(|node| Some(self.column(node)?.0))
    }
}

/// One worker's vector for each node.
pub(super) struct Evaluator {
    vectors: Vec<Vector>,
    loaders: Vec<Loader>,
    /// Whether each node has been computed for the current zone.
    is_current: Vec<bool>,
}

impl Evaluator {
    pub(super) fn new(program: &Program) -> Self {
        let (vectors, loaders) = program.0.iter().map(|_| Default::default()).unzip();
        Self {
            vectors,
            loaders,
            is_current: vec![false; program.0.len()],
        }
    }

    pub(super) fn start_zone(&mut self) {
        self.is_current.fill(false);
    }

    pub(super) fn evaluate(
        &mut self,
        program: &Program,
        node: usize,
        reader: &mut Reader,
        slots: &Slots,
    ) -> Result<&Vector> {
        if std::mem::replace(&mut self.is_current[node], true) {
            return Ok(&self.vectors[node]);
        }
        let operands = match &program.0[node] {
            Node::Exact(_, operands, _) | Node::Inexact(_, operands) => &operands[..],
            Node::ToFloat(operand, _) => std::slice::from_ref(operand),
            _ => &[],
        };
        operands
            .iter()
            .try_for_each(|&operand| self.evaluate(program, operand, reader, slots).map(drop))?;
        let (earlier, later) = self.vectors.split_at_mut(node);
        let out = &mut later[0];
        match program.0[node] {
            Node::Column(column, order) => {
                self.loaders[node].load(reader, column, order, slots, out)?
            }
            Node::Integer(number) => out.repeat_integer(number),
            Node::Float(bits) => out.repeat_float(f64::from_bits(bits)),
            Node::Exact(operator, [a, b], range) => {
                out.exact(operator, &earlier[a], &earlier[b], range, slots)?
            }
            Node::Inexact(operator, [a, b]) => {
                out.inexact(operator, &earlier[a], &earlier[b], slots.len)
            }
            Node::ToFloat(of, divisor) => {
                out.convert(&earlier[of], f64::from_bits(divisor), slots.len)
            }
        }
        Ok(out)
    }
}
