//! The clauses of statements other than queries.

use datafusion::common::{Result, not_impl_err};
use datafusion::sql::sqlparser::ast::{
    Assignment, AssignmentTarget, ColumnDef, ColumnOption, ColumnOptionDef, CreateTable,
    CreateTableOptions, CreateView, Delete, FromTable, Insert, NullsDistinctOption, ObjectType,
    PrimaryKeyConstraint, Set, ShowStatementFilter, SqliteOnConflict, Statement, TableConstraint,
    TableFactor, TableObject, TableWithJoins, Truncate, TruncateTableTarget, UniqueConstraint,
    Update, ViewColumnDef,
};

use super::refuse;

pub(super) fn statement(statement: &Statement) -> Result<()> {
    use Statement::*;
    match statement {
        Query(_)
        | Prepare {
            name: _,
            data_types: _,
            statement: _,
        }
        | Deallocate {
            name: _,
            prepare: _,
        } => Ok(()),
        // DataFusion takes each of these apart in full, and refuses what it lacks by name.
        Execute { .. }
        | ShowTables { .. }
        | ShowColumns { .. }
        | ShowCreate { .. }
        | ShowVariable { .. } => Ok(()),
        Insert(statement) => insert(statement),
        Update(statement) => update(statement),
        Delete(statement) => delete(statement),
        Truncate(statement) => truncate(statement),
        CreateTable(statement) => create_table(statement),
        CreateView(statement) => create_view(statement),
        Set(statement) => set(statement),
        Explain {
            describe_alias: _,
            analyze: _,
            verbose: _,
            query_plan,
            estimate,
            statement: _,
            format: _,
            options,
        } => refuse([(
            *query_plan || *estimate || options.is_some(),
            "this option of EXPLAIN",
        )]),
        ExplainTable {
            describe_alias: _,
            hive_format,
            has_table_keyword: _,
            table_name: _,
        } => refuse([(
            hive_format.is_some(),
            "DESCRIBE EXTENDED and DESCRIBE FORMATTED",
        )]),
        ShowFunctions { filter } => match filter {
            None | Some(ShowStatementFilter::Like(_)) => Ok(()),
            Some(_) => not_impl_err!("SHOW FUNCTIONS with a filter other than LIKE"),
        },
        // A view keeps the tables that it was made from, so neither CASCADE nor RESTRICT has
        // anything to do.
        Drop {
            object_type,
            if_exists: _,
            names,
            cascade: _,
            restrict: _,
            purge,
            temporary: _,
            table: _,
        } => {
            if !matches!(
                object_type,
                ObjectType::Table | ObjectType::View | ObjectType::Schema
            ) {
                return not_impl_err!("DROP {object_type}");
            }
            refuse([
                (names.len() > 1, "DROP of several names at once"),
                (*purge, "PURGE"),
            ])
        }
        CreateSchema {
            schema_name: _,
            if_not_exists: _,
            with,
            options,
            default_collate_spec,
            clone,
        } => refuse([
            (
                with.is_some() || options.is_some(),
                "options of CREATE SCHEMA",
            ),
            (default_collate_spec.is_some(), "COLLATE"),
            (clone.is_some(), "CLONE"),
        ]),
        CreateDatabase {
            location,
            managed_location,
            or_replace,
            clone,
            ..
        } => {
            let has_options =
                location.is_some() || managed_location.is_some() || *or_replace || clone.is_some();
            refuse([(has_options, "options of CREATE DATABASE")])
        }
        StartTransaction { .. } | Commit { .. } | Rollback { .. } | Savepoint { .. } => {
            not_impl_err!("transactions; each statement is atomic by itself")
        }
        other => not_impl_err!("{}", leading_keywords(other)),
    }
}

/// What kind of statement it is, such as `CREATE ROLE`.
fn leading_keywords(statement: &Statement) -> String {
    let text = statement.to_string();
    let is_keyword = |word: &&str| word.bytes().all(|letter| letter.is_ascii_uppercase());
    text.split(' ')
        .take_while(is_keyword)
        .take(3)
        .collect::<Vec<_>>()
        .join(" ")
}

fn insert(insert: &Insert) -> Result<()> {
    let Insert {
        insert_token: _,
        optimizer_hints,
        or,
        ignore,
        into: _,
        table,
        table_alias: _,
        columns,
        overwrite: _,
        source,
        assignments,
        partitioned,
        after_columns,
        has_table_keyword: _,
        on: _,
        returning,
        output,
        replace_into: _,
        priority,
        insert_alias,
        settings,
        format_clause,
        multi_table_insert_type,
        multi_table_into_clauses,
        multi_table_when_clauses,
        multi_table_else_clause,
    } = insert;
    let has_several_tables = multi_table_insert_type.is_some()
        || !multi_table_into_clauses.is_empty()
        || !multi_table_when_clauses.is_empty()
        || multi_table_else_clause.is_some();
    if let Some(action) = or
        .as_ref()
        .filter(|action| !matches!(action, SqliteOnConflict::Replace | SqliteOnConflict::Ignore))
    {
        return not_impl_err!("INSERT {action}");
    }
    refuse([
        (!optimizer_hints.is_empty(), "optimizer hints in INSERT"),
        (*ignore, "INSERT IGNORE"),
        (
            !matches!(table, TableObject::TableName(_)),
            "INSERT into a function or a query",
        ),
        (insert_alias.is_some(), "an alias for the values of INSERT"),
        (
            columns.iter().any(|column| column.0.len() > 1),
            "a struct's field among the columns of INSERT",
        ),
        (!assignments.is_empty(), "INSERT with SET"),
        (source.is_none(), "INSERT with DEFAULT VALUES"),
        (
            partitioned.is_some() || !after_columns.is_empty(),
            "INSERT with PARTITION",
        ),
        (
            returning.is_some() || output.is_some(),
            "RETURNING and OUTPUT",
        ),
        (priority.is_some(), "a priority in INSERT"),
        (settings.is_some(), "SETTINGS; use SET"),
        (format_clause.is_some(), "INSERT with FORMAT"),
        (has_several_tables, "INSERT into several tables"),
    ])
}

fn update(update: &Update) -> Result<()> {
    let Update {
        update_token: _,
        optimizer_hints,
        table,
        assignments,
        from: _,
        selection: _,
        returning,
        output,
        or,
        order_by,
        limit,
    } = update;
    let sets_row =
        |Assignment { target, value: _ }: &Assignment| matches!(target, AssignmentTarget::Tuple(_));
    refuse([
        (!optimizer_hints.is_empty(), "optimizer hints in UPDATE"),
        (
            !is_one_table(table),
            "UPDATE of a join, a function, a query or a sample",
        ),
        (
            assignments.iter().any(sets_row),
            "SET (a, b) = ...; set each column by itself",
        ),
        (
            returning.is_some() || output.is_some(),
            "RETURNING and OUTPUT",
        ),
        (or.is_some(), "UPDATE OR"),
        (
            !order_by.is_empty() || limit.is_some(),
            "UPDATE with ORDER BY or LIMIT",
        ),
    ])
}

fn delete(delete: &Delete) -> Result<()> {
    let Delete {
        delete_token: _,
        optimizer_hints,
        tables,
        from,
        using,
        selection: _,
        returning,
        output,
        order_by,
        limit,
    } = delete;
    let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = from;
    let has_one_table = tables.is_empty() && matches!(&from[..], [table] if is_one_table(table));
    refuse([
        (!optimizer_hints.is_empty(), "optimizer hints in DELETE"),
        (
            !has_one_table,
            "DELETE from several tables, a function, a query or a sample",
        ),
        (
            using.is_some() && limit.is_some(),
            "DELETE with USING and LIMIT",
        ),
        (
            returning.is_some() || output.is_some(),
            "RETURNING and OUTPUT",
        ),
        (!order_by.is_empty(), "DELETE with ORDER BY"),
    ])
}

/// Whether the target of a change is a whole table that has its own column names.
fn is_one_table(TableWithJoins { relation, joins }: &TableWithJoins) -> bool {
    let TableFactor::Table {
        alias,
        args: None,
        sample: None,
        ..
    } = relation
    else {
        return false;
    };
    joins.is_empty() && alias.as_ref().is_none_or(|alias| alias.columns.is_empty())
}

fn truncate(truncate: &Truncate) -> Result<()> {
    let Truncate {
        table_names,
        partitions,
        table: _,
        if_exists,
        identity,
        cascade,
        on_cluster,
    } = truncate;
    // No table inherits from another, so `*` adds none.
    let has_one_table = matches!(
        table_names[..],
        [TruncateTableTarget {
            name: _,
            only: false,
            has_asterisk: _
        }]
    );
    refuse([
        (!has_one_table, "TRUNCATE of several tables, or with ONLY"),
        (partitions.is_some(), "TRUNCATE with PARTITION"),
        (*if_exists, "TRUNCATE IF EXISTS"),
        (identity.is_some(), "TRUNCATE with IDENTITY"),
        (cascade.is_some(), "TRUNCATE with CASCADE or RESTRICT"),
        (on_cluster.is_some(), "ON CLUSTER"),
    ])
}

/// DataFusion takes the statement's sixty other fields apart in full, and refuses each by name.
fn create_table(table: &CreateTable) -> Result<()> {
    refuse([(
        table.table_options != CreateTableOptions::None,
        "options of CREATE TABLE",
    )])?;
    for ColumnDef {
        name: _,
        data_type: _,
        options,
    } in &table.columns
    {
        for ColumnOptionDef { name: _, option } in options {
            column_option(option)?;
            let is_lost = *option == ColumnOption::NotNull && table.query.is_some();
            refuse([(
                is_lost,
                "NOT NULL in CREATE TABLE ... AS; create the table, and then INSERT",
            )])?;
        }
    }
    table
        .constraints
        .iter()
        .try_for_each(|constraint| match constraint {
            TableConstraint::PrimaryKey(key) => primary_key(key),
            TableConstraint::Unique(key) => unique_key(key),
            TableConstraint::ForeignKey(_) => not_impl_err!("FOREIGN KEY"),
            TableConstraint::Check(_) => not_impl_err!("CHECK"),
            TableConstraint::Index(_) | TableConstraint::FulltextOrSpatial(_) => {
                not_impl_err!("an index in CREATE TABLE")
            }
            TableConstraint::PrimaryKeyUsingIndex(_) | TableConstraint::UniqueUsingIndex(_) => {
                not_impl_err!("USING INDEX")
            }
        })
}

fn column_option(option: &ColumnOption) -> Result<()> {
    use ColumnOption::*;
    match option {
        Null | NotNull | Default(_) => Ok(()),
        PrimaryKey(key) => primary_key(key),
        Unique(key) => unique_key(key),
        ForeignKey(_)
        | Check(_)
        | Generated { .. }
        | Materialized(_)
        | Ephemeral(_)
        | Alias(_)
        | Identity(_)
        | DialectSpecific(_)
        | CharacterSet(_)
        | Collation(_)
        | Comment(_)
        | OnUpdate(_)
        | OnConflict(_)
        | Options(_)
        | Policy(_)
        | Tags(_)
        | Srid(_)
        | Invisible => not_impl_err!("{option} on a column"),
    }
}

fn primary_key(key: &PrimaryKeyConstraint) -> Result<()> {
    let PrimaryKeyConstraint {
        name: _,
        index_name: _,
        index_type,
        columns: _,
        index_options,
        characteristics,
    } = key;
    let has_options =
        index_type.is_some() || !index_options.is_empty() || characteristics.is_some();
    refuse([(has_options, "options of a PRIMARY KEY")])
}

fn unique_key(key: &UniqueConstraint) -> Result<()> {
    let UniqueConstraint {
        name: _,
        index_name: _,
        index_type_display: _,
        index_type,
        columns: _,
        index_options,
        characteristics,
        nulls_distinct,
    } = key;
    let has_options =
        index_type.is_some() || !index_options.is_empty() || characteristics.is_some();
    let nulls_are_equal = *nulls_distinct == NullsDistinctOption::NotDistinct;
    refuse([(has_options || nulls_are_equal, "options of UNIQUE")])
}

fn create_view(view: &CreateView) -> Result<()> {
    // Every view is temporary.
    let CreateView {
        or_alter,
        or_replace: _,
        materialized,
        secure,
        name: _,
        name_before_not_exists: _,
        columns,
        query: _,
        options,
        cluster_by,
        comment,
        with_no_schema_binding,
        if_not_exists,
        temporary: _,
        copy_grants,
        to,
        params,
    } = view;
    let is_more_than_a_name =
        |ViewColumnDef {
             name: _,
             data_type,
             options,
         }: &ViewColumnDef| data_type.is_some() || options.is_some();
    let has_options = *options != CreateTableOptions::None
        || !cluster_by.is_empty()
        || comment.is_some()
        || *with_no_schema_binding
        || *copy_grants
        || to.is_some()
        || params.is_some();
    refuse([
        (*or_alter, "CREATE OR ALTER; write CREATE OR REPLACE"),
        (*materialized, "a MATERIALIZED view"),
        (*secure, "a SECURE view"),
        (
            *if_not_exists,
            "CREATE VIEW IF NOT EXISTS; write CREATE OR REPLACE VIEW",
        ),
        (
            columns.iter().any(is_more_than_a_name),
            "types or options for a view's columns",
        ),
        (has_options, "options of CREATE VIEW"),
    ])
}

fn set(set: &Set) -> Result<()> {
    match set {
        Set::SingleAssignment {
            scope,
            hivevar,
            variable: _,
            values,
        } => refuse([
            (
                scope.is_some() || *hivevar,
                "SET with LOCAL, SESSION, GLOBAL or HIVEVAR",
            ),
            (values.len() != 1, "SET with several values"),
        ]),
        Set::SetTimeZone { local, value: _ } => refuse([(*local, "SET LOCAL")]),
        Set::ParenthesizedAssignments { .. } | Set::MultipleAssignments { .. } => {
            not_impl_err!("SET of several settings at once")
        }
        Set::SetSessionAuthorization(_)
        | Set::SetSessionParam(_)
        | Set::SetRole { .. }
        | Set::SetNames { .. }
        | Set::SetNamesDefault {}
        | Set::SetTransaction { .. } => not_impl_err!("{set}"),
    }
}
