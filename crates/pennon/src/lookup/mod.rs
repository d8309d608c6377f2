//! Plans a lookup once, and runs it again with other constants.
//!
//! A lookup picks columns of one dataset, by comparing columns with constants. Planning it takes
//! longer than finding its rows, and needs no optimizer.

mod bind;
mod plan;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use datafusion::catalog::SchemaProvider;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::sql::sqlparser::tokenizer::Token;
use pennon_sql::{Parameters, Template};
use pennon_table::Job;

use self::plan::Lookup;
use crate::catalog::Catalog;
use crate::provider::LanceTable;
use crate::settings::Settings;
use crate::statement::{Statement, lock};
use crate::{Result, Session};

/// A session forgets its templates when it has seen this many.
const MOST_TEMPLATES: usize = 256;

#[derive(Clone)]
enum Known {
    /// Most statements never come again, so the first is planned as any other.
    SeenOnce,
    NoLookup,
    Planned(Arc<Lookup>),
}

/// What a session knows of the templates that it has seen.
#[derive(Default)]
pub(crate) struct Lookups(Mutex<HashMap<Vec<Token>, Known>>);

impl Lookups {
    /// Called when a setting changes, which may change what a statement means.
    pub(crate) fn forget(&self) {
        lock(&self.0).clear();
    }

    fn get(&self, template: &Template) -> Option<Known> {
        lock(&self.0).get(&template.tokens).cloned()
    }

    fn note(&self, template: &Template, known: Known) {
        let mut all = lock(&self.0);
        if all.len() >= MOST_TEMPLATES {
            all.clear();
        }
        all.insert(template.tokens.clone(), known);
    }
}

/// Runs a statement from its template's plan. `None` if it must be planned by itself, which is also
/// how its mistakes get reported. `own_tables` hide those of the session.
pub(crate) async fn run(
    session: &Session,
    (sql, parameters): (&str, &Parameters),
    own_tables: &Arc<Catalog>,
    job: &Job,
) -> Result<Option<SendableRecordBatchStream>> {
    let mut config = session.0.context.copied_config();
    let settings = Settings::of(config.options());
    let is_wanted = settings.plan_reuse && settings.limit_pushdown && !session.has_workers();
    let Some(template) = is_wanted.then(|| Template::of(sql, parameters)).flatten() else {
        return Ok(None);
    };
    let Some(lookup) = planned(session, &template, own_tables, job).await else {
        return Ok(None);
    };

    Statement::begin(&mut config, job, None);
    let is_own = own_tables.table_exist(&template.table);
    let catalog = if is_own {
        own_tables
    } else {
        &session.0.catalog
    };
    let provider = catalog.table(&template.table).await.ok().flatten();
    match provider
        .as_ref()
        .and_then(|table| table.downcast_ref::<LanceTable>())
    {
        Some(table) => lookup.run(table, &template.values, &config),
        None => Ok(None),
    }
}

async fn planned(
    session: &Session,
    template: &Template,
    own_tables: &Arc<Catalog>,
    job: &Job,
) -> Option<Arc<Lookup>> {
    let lookups = &session.0.lookups;
    match lookups.get(template) {
        Some(Known::Planned(lookup)) => Some(lookup),
        Some(Known::NoLookup) => None,
        Some(Known::SeenOnce) => {
            lookups.note(template, Known::NoLookup);
            let state = session.state_for(job, own_tables);
            let plan = pennon_sql::plan(&state, template.parse().ok()?)
                .await
                .ok()?;
            let lookup = Arc::new(Lookup::of(&plan, &template.table)?);
            lookups.note(template, Known::Planned(lookup.clone()));
            Some(lookup)
        }
        None => {
            lookups.note(template, Known::SeenOnce);
            None
        }
    }
}
