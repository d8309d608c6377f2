//! The clauses of queries.

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    Cte, Fetch, GroupByExpr, Join, JoinConstraint, JoinOperator, LimitClause, OrderBy, OrderByExpr,
    OrderByKind, Query, Select, SelectInto, SelectItem, SetExpr, SetOperator, SetQuantifier,
    TableAlias, TableAliasColumnDef, TableFactor, TableFunctionArgs, TableWithJoins, Values,
    WildcardAdditionalOptions, With,
};

use super::refuse;

pub(super) fn query(query: &Query) -> Result<()> {
    let Query {
        with,
        body,
        order_by,
        limit_clause,
        fetch,
        locks,
        for_clause,
        settings,
        format_clause,
        pipe_operators,
    } = query;
    refuse([
        (!locks.is_empty(), "FOR UPDATE and FOR SHARE"),
        (for_clause.is_some(), "FOR JSON, FOR XML and FOR BROWSE"),
        (settings.is_some(), "SETTINGS; use SET"),
        (format_clause.is_some(), "FORMAT after a query"),
        (!pipe_operators.is_empty(), "the pipe operator |>"),
    ])?;
    if let Some(With {
        with_token: _,
        recursive: _,
        cte_tables,
    }) = with
    {
        // MATERIALIZED is a hint, which changes no answer.
        for Cte {
            alias,
            query: _,
            from,
            materialized: _,
            closing_paren_token: _,
        } in cte_tables
        {
            refuse([(
                from.is_some(),
                "FROM right after a CTE; write SELECT * FROM",
            )])?;
            table_alias(alias)?;
        }
    }
    if let Some(OrderBy { kind, interpolate }) = order_by {
        refuse([(interpolate.is_some(), "INTERPOLATE")])?;
        match kind {
            OrderByKind::All(_) => {}
            OrderByKind::Expressions(keys) => sort_keys(keys)?,
        }
    }
    let has_limit = match limit_clause {
        Some(LimitClause::LimitOffset {
            limit,
            offset: _,
            limit_by,
        }) => {
            refuse([(!limit_by.is_empty(), "LIMIT BY")])?;
            limit.is_some()
        }
        Some(LimitClause::OffsetCommaLimit {
            offset: _,
            limit: _,
        }) => true,
        None => false,
    };
    if let Some(Fetch {
        with_ties,
        percent,
        quantity: _,
    }) = fetch
    {
        refuse([(
            *with_ties || *percent || has_limit,
            "FETCH with TIES, PERCENT or LIMIT",
        )])?;
    }
    query_body(body)
}

pub(super) fn sort_keys(keys: &[OrderByExpr]) -> Result<()> {
    keys.iter().try_for_each(
        |OrderByExpr {
             expr: _,
             options: _,
             with_fill,
         }| refuse([(with_fill.is_some(), "WITH FILL")]),
    )
}

fn query_body(body: &SetExpr) -> Result<()> {
    match body {
        SetExpr::Select(_) | SetExpr::Query(_) => Ok(()),
        SetExpr::Values(Values {
            explicit_row: _,
            value_keyword,
            rows: _,
        }) => refuse([(*value_keyword, "VALUE; write VALUES")]),
        SetExpr::SetOperation {
            left,
            op,
            set_quantifier,
            right,
        } => {
            set_operation(op, *set_quantifier)?;
            query_body(left)?;
            query_body(right)
        }
        SetExpr::Insert(_)
        | SetExpr::Update(_)
        | SetExpr::Delete(_)
        | SetExpr::Merge(_)
        | SetExpr::Table(_) => {
            not_impl_err!("a statement other than SELECT or VALUES inside a query")
        }
    }
}

fn set_operation(operator: &SetOperator, quantifier: SetQuantifier) -> Result<()> {
    use SetQuantifier::{All, AllByName, ByName, Distinct, DistinctByName, None};
    match (operator, quantifier) {
        (SetOperator::Union, _)
        | (SetOperator::Except | SetOperator::Intersect, All | Distinct | None) => Ok(()),
        (SetOperator::Except | SetOperator::Intersect, AllByName | ByName | DistinctByName) => {
            not_impl_err!("{operator} {quantifier}")
        }
        (SetOperator::Minus, _) => not_impl_err!("MINUS; write EXCEPT"),
    }
}

pub(super) fn select(select: &Select, is_outermost: bool) -> Result<()> {
    let Select {
        select_token: _,
        optimizer_hints: _,
        distinct: _,
        select_modifiers,
        top,
        top_before_distinct: _,
        projection,
        exclude,
        into,
        from,
        lateral_views,
        prewhere,
        selection: _,
        connect_by,
        group_by,
        cluster_by,
        distribute_by,
        sort_by,
        having: _,
        named_window: _,
        qualify: _,
        window_before_qualify: _,
        value_table_mode,
        flavor: _,
    } = select;
    let (GroupByExpr::All(group_modifiers) | GroupByExpr::Expressions(_, group_modifiers)) =
        group_by;
    refuse([
        (select_modifiers.is_some(), "MySQL's modifiers of SELECT"),
        (top.is_some(), "TOP; use LIMIT"),
        (
            exclude.is_some(),
            "EXCLUDE after a select list; write * EXCLUDE",
        ),
        (!lateral_views.is_empty(), "LATERAL VIEW; use unnest"),
        (prewhere.is_some(), "PREWHERE; use WHERE"),
        (!connect_by.is_empty(), "CONNECT BY; use WITH RECURSIVE"),
        (
            !group_modifiers.is_empty(),
            "WITH ROLLUP, WITH CUBE and WITH TOTALS; write GROUP BY ROLLUP (...)",
        ),
        (!cluster_by.is_empty(), "CLUSTER BY"),
        (!distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!sort_by.is_empty(), "SORT BY; use ORDER BY"),
        (
            value_table_mode.is_some(),
            "SELECT AS STRUCT and SELECT AS VALUE",
        ),
    ])?;
    if let Some(SelectInto {
        temporary,
        unlogged,
        table: _,
        name: _,
    }) = into
    {
        refuse([
            (!is_outermost, "INTO in a subquery or a set operation"),
            (*temporary, "INTO TEMPORARY; use CREATE TEMPORARY TABLE"),
            (*unlogged, "INTO UNLOGGED"),
        ])?;
    }
    projection.iter().try_for_each(select_item)?;
    from.iter().try_for_each(joins)
}

fn select_item(item: &SelectItem) -> Result<()> {
    match item {
        SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { expr: _, alias: _ } => Ok(()),
        SelectItem::ExprWithAliases {
            expr: _,
            aliases: _,
        } => not_impl_err!("several aliases for one item"),
        SelectItem::QualifiedWildcard(_, options) | SelectItem::Wildcard(options) => {
            wildcard(options)
        }
    }
}

fn wildcard(options: &WildcardAdditionalOptions) -> Result<()> {
    let WildcardAdditionalOptions {
        wildcard_token: _,
        opt_ilike,
        opt_exclude: _,
        opt_except: _,
        opt_replace: _,
        opt_rename: _,
        opt_alias,
    } = options;
    refuse([
        (opt_ilike.is_some(), "* ILIKE"),
        (opt_alias.is_some(), "* AS"),
    ])
}

fn joins(TableWithJoins { relation: _, joins }: &TableWithJoins) -> Result<()> {
    for Join {
        relation: _,
        global,
        join_operator,
    } in joins
    {
        let is_cross = matches!(join_operator, JoinOperator::CrossJoin(_));
        refuse([(*global && is_cross, "ASOF CROSS JOIN")])?;
        join(join_operator)?;
    }
    Ok(())
}

fn join(operator: &JoinOperator) -> Result<()> {
    use JoinOperator::*;
    match operator {
        Join(_) | Inner(_) | CrossJoin(JoinConstraint::None) => Ok(()),
        Left(constraint)
        | LeftOuter(constraint)
        | Right(constraint)
        | RightOuter(constraint)
        | FullOuter(constraint)
        | Semi(constraint)
        | Anti(constraint)
        | LeftSemi(constraint)
        | RightSemi(constraint)
        | LeftAnti(constraint)
        | RightAnti(constraint) => match constraint {
            JoinConstraint::On(_) | JoinConstraint::Using(_) | JoinConstraint::Natural => Ok(()),
            JoinConstraint::None => plan_err!("an outer, semi or anti join needs ON or USING"),
        },
        CrossJoin(_) => not_impl_err!("CROSS JOIN with a condition; write JOIN"),
        CrossApply | OuterApply => not_impl_err!("CROSS APPLY and OUTER APPLY; use LATERAL"),
        AsOf {
            match_condition: _,
            constraint: _,
        } => not_impl_err!("MATCH_CONDITION; write the inequality in ON"),
        StraightJoin(_) => not_impl_err!("STRAIGHT_JOIN"),
        ArrayJoin | LeftArrayJoin | InnerArrayJoin => not_impl_err!("ARRAY JOIN; use unnest"),
    }
}

pub(super) fn table_factor(factor: &TableFactor) -> Result<()> {
    let alias = match factor {
        TableFactor::Table {
            name,
            alias,
            args,
            with_hints,
            version,
            with_ordinality,
            partitions,
            json_path,
            sample: _,
            index_hints,
        } => {
            let has_settings = matches!(
                args,
                Some(TableFunctionArgs {
                    args: _,
                    settings: Some(_)
                })
            );
            refuse([
                (
                    args.is_some() && name.0.len() > 1,
                    "a schema before a table function's name",
                ),
                (has_settings, "SETTINGS; use SET"),
                (
                    !with_hints.is_empty() || !index_hints.is_empty(),
                    "hints on a table",
                ),
                (version.is_some(), "AS OF; use pennon_scan(path, version)"),
                (
                    *with_ordinality && args.is_none(),
                    "WITH ORDINALITY after a table",
                ),
                (!partitions.is_empty(), "PARTITION after a table"),
                (json_path.is_some(), "a JSON path after a table"),
            ])?;
            alias
        }
        TableFactor::Derived {
            lateral: _,
            subquery: _,
            alias,
            sample: _,
        } => alias,
        TableFactor::Function {
            lateral: _,
            name: _,
            args: _,
            with_ordinality: _,
            alias,
        } => alias,
        TableFactor::UNNEST {
            alias,
            array_exprs: _,
            with_offset,
            with_offset_alias: _,
            with_ordinality: _,
        } => {
            refuse([(*with_offset, "WITH OFFSET; use WITH ORDINALITY")])?;
            alias
        }
        TableFactor::NestedJoin {
            table_with_joins,
            alias,
        } => {
            joins(table_with_joins)?;
            alias
        }
        TableFactor::TableFunction { .. } => return not_impl_err!("TABLE(...) in FROM"),
        TableFactor::JsonTable { .. } => return not_impl_err!("JSON_TABLE"),
        TableFactor::OpenJsonTable { .. } => return not_impl_err!("OPENJSON"),
        TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } => {
            return not_impl_err!("PIVOT or UNPIVOT in this statement");
        }
        TableFactor::MatchRecognize { .. } => return not_impl_err!("MATCH_RECOGNIZE"),
        TableFactor::XmlTable { .. } => return not_impl_err!("XMLTABLE"),
        TableFactor::SemanticView { .. } => return not_impl_err!("SEMANTIC_VIEW"),
    };
    alias.iter().try_for_each(table_alias)
}

fn table_alias(
    TableAlias {
        explicit: _,
        name: _,
        columns,
        at,
    }: &TableAlias,
) -> Result<()> {
    let has_types = columns
        .iter()
        .any(|TableAliasColumnDef { name: _, data_type }| data_type.is_some());
    refuse([
        (has_types, "types among a table's column aliases; use CAST"),
        (at.is_some(), "AT after a table's alias"),
    ])
}
