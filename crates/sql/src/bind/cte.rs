//! WITH and WITH RECURSIVE.

use std::ops::ControlFlow;

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    Cte, ObjectName, Query, SetExpr, SetOperator, SetQuantifier, TableAlias, With, visit_relations,
};

use super::scope::{Relation, same_name};
use super::{Binder, build, last_ident};
use crate::limits;
use crate::rules::SHARED;

pub(super) struct NamedQuery {
    name: String,
    /// The name that DataFusion sees. It refuses a CTE that shadows another, so that one is
    /// renamed.
    planned_name: String,
    relation: Relation,
    /// The subquery level of the CTE's recursive term, while that term is being bound.
    recursing_at: Option<usize>,
    uses: usize,
}

impl Binder<'_> {
    /// Makes each CTE visible, until [`Self::end_with`].
    pub(super) fn with(&mut self, with: &mut With) -> Result<()> {
        let first = self.ctes.len();
        for cte in &mut with.cte_tables {
            limits::PLAN_SIZE.check(self.ctes.len())?;
            let name = cte.alias.name.value.clone();
            if self.ctes[first..]
                .iter()
                .any(|other| same_name(&other.name, &name))
            {
                return plan_err!("WITH defines \"{name}\" twice");
            }
            let hides_another = self.ctes.iter().any(|other| other.planned_name == name);
            let planned_name = if hides_another {
                self.make_up(&name)
            } else {
                name.clone()
            };
            cte.alias.name.value.clone_from(&planned_name);
            let mut named = NamedQuery {
                name,
                planned_name,
                relation: Relation::default(),
                recursing_at: None,
                uses: 0,
            };
            named.relation = self.cte(cte, &named, with.recursive)?.named(&named.name);
            self.ctes.push(named);
        }
        Ok(())
    }

    /// Hides the CTEs from `first` on, and marks those that may have to be computed once for all
    /// their uses.
    pub(super) fn end_with(&mut self, with: &mut With, first: usize) -> Result<()> {
        for (cte, named) in with.cte_tables.iter_mut().zip(self.ctes.split_off(first)) {
            if named.uses > 1 && self.has_volatile_call {
                let mark = build::table_alias(&self.make_up(SHARED), &[]);
                if !(with.recursive && is_recursive(&cte.query, &named.planned_name)) {
                    build::enclose(&mut cte.query, Some(mark))?;
                    continue;
                }
                // Only the union right under a WITH RECURSIVE may name itself.
                let mut marked = build::template()?;
                build::select_of(&mut marked.body)?.from[0] =
                    build::table(&named.planned_name, mark);
                marked.with = Some(With {
                    with_token: with.with_token.clone(),
                    recursive: true,
                    cte_tables: vec![cte.clone()],
                });
                cte.query = marked;
            }
        }
        Ok(())
    }

    fn cte(&mut self, cte: &mut Cte, named: &NamedQuery, may_recurse: bool) -> Result<Relation> {
        // Column names move into the query, where the recursive term can see them.
        let renaming = (!cte.alias.columns.is_empty()).then(|| cte.alias.clone());
        cte.alias.columns.clear();
        if may_recurse && is_recursive(&cte.query, &named.name) {
            return self.recursive_cte(&mut cte.query, named, renaming);
        }
        // Under WITH RECURSIVE, DataFusion would drop the ORDER BY and the LIMIT of any union.
        if renaming.is_some() || may_recurse {
            build::enclose(&mut cte.query, renaming)?;
        }
        self.query(&mut cte.query)
    }

    fn recursive_cte(
        &mut self,
        query: &mut Query,
        named: &NamedQuery,
        renaming: Option<TableAlias>,
    ) -> Result<Relation> {
        if query.with.is_some()
            || query.order_by.is_some()
            || query.limit_clause.is_some()
            || query.fetch.is_some()
        {
            return not_impl_err!("WITH, ORDER BY or LIMIT on the whole of a recursive query");
        }
        let SetExpr::SetOperation {
            left: start,
            set_quantifier,
            ..
        } = query.body.as_mut()
        else {
            return self.query(query);
        };
        if !matches!(
            set_quantifier,
            SetQuantifier::All | SetQuantifier::Distinct | SetQuantifier::None
        ) {
            return not_impl_err!("UNION BY NAME in a recursive query");
        }
        if renaming.is_some() {
            build::select_all_from(start, renaming)?;
        }
        // Binding rewrites the tree, so find the columns from a copy and bind the original only
        // once.
        limits::SUBQUERY_DEPTH.check(self.outer.len() / 2)?;
        let columns = self.operand(&mut start.clone())?.columns;
        self.ctes.push(NamedQuery {
            name: named.name.clone(),
            planned_name: named.planned_name.clone(),
            relation: Relation::leaf(columns).named(&named.name),
            recursing_at: Some(self.subquery_level),
            uses: 0,
        });
        let output = self.query(query);
        self.ctes.pop();
        output
    }

    /// The CTE that a table's name means, if any.
    pub(super) fn use_cte(
        &mut self,
        name: &mut ObjectName,
        alias: &mut Option<TableAlias>,
    ) -> Result<Option<Relation>> {
        let is_bare = name.0.len() == 1;
        let Some(ident) = last_ident(name).filter(|_| is_bare) else {
            return Ok(None);
        };
        let Some(cte) = self
            .ctes
            .iter_mut()
            .rfind(|cte| same_name(&cte.name, &ident.value))
        else {
            return Ok(None);
        };
        if cte
            .recursing_at
            .is_some_and(|level| level != self.subquery_level)
        {
            return not_impl_err!(
                "a recursive query's own name inside a subquery's expression; write it as a join"
            );
        }
        cte.uses += 1;
        ident.value.clone_from(&cte.planned_name);
        if cte.planned_name != cte.name {
            alias.get_or_insert_with(|| build::table_alias(&cte.name, &[]));
        }
        Ok(Some(cte.relation.clone()))
    }
}

/// Whether the query is a union whose right operand refers to `name`.
fn is_recursive(query: &Query, name: &str) -> bool {
    let SetExpr::SetOperation {
        op: SetOperator::Union,
        right,
        ..
    } = query.body.as_ref()
    else {
        return false;
    };
    let is_own = |table: &ObjectName| match &table.0[..] {
        [part]
            if part
                .as_ident()
                .is_some_and(|ident| same_name(&ident.value, name)) =>
        {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    };
    visit_relations(right.as_ref(), is_own).is_break()
}
