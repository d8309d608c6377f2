//! Arithmetic on columns, with each distinct subexpression computed once a zone.

use std::fmt;
use std::sync::Arc;

use pennon_format::{Result, Selection, TableSchema};

use super::load::{Loader, Slots};
use super::vector::Vector;
use crate::reader::Reader;
use crate::{Order, Predicate, filter};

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
    /// The first value in the rows that pass, and in the others the second, or else NULL.
    Choice(Condition, Box<Expr>, Option<Box<Expr>>),
}

/// A predicate that can't fail, and so may be tried on any row.
#[derive(Clone)]
pub struct Condition(Arc<Predicate>);

impl Condition {
    pub fn new(predicate: Predicate) -> Option<Self> {
        (predicate.cost() != Predicate::CAN_FAIL).then(|| Self(Arc::new(predicate)))
    }
}

impl PartialEq for Condition {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Condition {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Condition")
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Integer,
    Float,
    /// A string or binary column, of which only the NULLs are loaded.
    Bytes,
}

/// A flattened [`Expr`]. Operands are the indices of earlier nodes, and doubles are kept as bits.
#[derive(Clone, PartialEq)]
enum Node {
    Column(usize, Order),
    Integer(i128),
    Float(u64),
    /// With the branch that it is in, if any.
    Exact(Operator, [usize; 2], (i128, i128), Option<usize>),
    Inexact(Operator, [usize; 2]),
    ToFloat(usize, u64),
    /// Has no values, and is NULL in the slots that fail.
    Test(Condition),
    /// Likewise for the slots that don't take a branch: its test, the outcome that leads to it, and
    /// the branch that it is in. An overflow in those is no error.
    Branch(usize, bool, Option<usize>),
    /// A test, and the values for each outcome.
    Choice(usize, usize, Option<usize>),
}

/// The distinct subexpressions of an aggregation, each after its operands.
#[derive(Default)]
pub(super) struct Program(Vec<Node>);

impl Program {
    /// Adds an expression and returns its node. `None` if it is unsupported or the program is full.
    pub(super) fn add(&mut self, table: &TableSchema, expr: &Expr) -> Option<usize> {
        self.add_within(None, table, expr)
    }

    fn add_within(
        &mut self,
        branch: Option<usize>,
        table: &TableSchema,
        expr: &Expr,
    ) -> Option<usize> {
        let mut operand = |expr, kind| {
            self.add_within(branch, table, expr)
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
                branch,
            ),
            Expr::Inexact(operator, of) => Node::Inexact(
                *operator,
                [operand(&of[0], Kind::Float)?, operand(&of[1], Kind::Float)?],
            ),
            Expr::ToFloat(of, divisor) => {
                Node::ToFloat(operand(of, Kind::Integer)?, divisor.to_bits())
            }
            Expr::Choice(condition, then, otherwise) => {
                let test = self.push(Node::Test(condition.clone()))?;
                let mut add = |outcome, expr| {
                    let own = self.push(Node::Branch(test, outcome, branch))?;
                    self.add_within(Some(own), table, expr)
                };
                let then = add(true, then)?;
                let otherwise = match otherwise {
                    Some(otherwise) => Some(add(false, otherwise)?),
                    None => None,
                };
                let kind = self.kind(then);
                let fits = kind != Kind::Bytes && otherwise.is_none_or(|of| self.kind(of) == kind);
                fits.then_some(Node::Choice(test, then, otherwise))?
            }
        };
        self.push(node)
    }

    fn push(&mut self, node: Node) -> Option<usize> {
        // Each node has a vector in every worker, and evaluation recurses through them.
        const MOST_NODES: usize = 512;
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
            Node::Choice(_, then, _) => self.kind(then),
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

    pub(super) fn columns(&self) -> Vec<usize> {
        let mut columns = Vec::new();
        for node in &self.0 {
            match node {
                Node::Column(column, _) => columns.push(*column),
                Node::Test(condition) => condition.0.columns(false, &mut columns),
                _ => {}
            }
        }
        columns
    }
}

/// One worker's vector for each node.
pub(super) struct Evaluator {
    vectors: Vec<Vector>,
    loaders: Vec<Loader>,
    /// Whether each node has been computed for the current zone.
    is_current: Vec<bool>,
    tests: filter::Evaluator,
}

impl Evaluator {
    pub(super) fn new(program: &Program) -> Self {
        let (vectors, loaders) = program.0.iter().map(|_| Default::default()).unzip();
        Self {
            vectors,
            loaders,
            is_current: vec![false; program.0.len()],
            tests: filter::Evaluator::default(),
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
        let operands = match program.0[node] {
            Node::Exact(_, [a, b], _, branch) => [Some(a), Some(b), branch],
            Node::Inexact(_, [a, b]) => [Some(a), Some(b), None],
            Node::ToFloat(of, _) => [Some(of), None, None],
            Node::Branch(test, _, outer) => [Some(test), outer, None],
            Node::Choice(test, then, otherwise) => [Some(test), Some(then), otherwise],
            _ => [None; 3],
        };
        for operand in operands.into_iter().flatten() {
            self.evaluate(program, operand, reader, slots)?;
        }
        let (earlier, later) = self.vectors.split_at_mut(node);
        let out = &mut later[0];
        match program.0[node] {
            Node::Column(column, order) => {
                self.loaders[node].load(reader, column, order, slots, out)?
            }
            Node::Integer(number) => out.repeat_integer(number),
            Node::Float(bits) => out.repeat_float(f64::from_bits(bits)),
            Node::Exact(operator, [a, b], range, branch) => {
                let untaken = branch.and_then(|branch| earlier[branch].nulls.as_ref());
                out.exact(operator, [&earlier[a], &earlier[b]], range, slots, untaken)?
            }
            Node::Test(ref condition) => {
                let mut passing = slots.rows.clone();
                self.tests.keep(&condition.0, reader, &mut passing)?;
                out.nulls = Some(slots.all_but(&passing));
            }
            Node::Branch(test, outcome, outer) => {
                let mut untaken = earlier[test].nulls.clone().unwrap_or(Selection::none(0));
                if !outcome {
                    let failing =
                        std::mem::replace(&mut untaken, Selection::whole(0, slots.len as u32));
                    untaken.remove(&failing);
                }
                outer
                    .and_then(|outer| earlier[outer].nulls.as_ref())
                    .inspect(|more| untaken.add(more));
                out.nulls = Some(untaken);
            }
            Node::Choice(test, then, otherwise) => {
                let failing = earlier[test].nulls.clone().unwrap_or(Selection::none(0));
                out.choose(
                    &earlier[then],
                    otherwise.map(|of| &earlier[of]),
                    failing,
                    slots.len,
                )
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
