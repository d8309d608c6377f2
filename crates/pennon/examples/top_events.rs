//! Queries a dataset through a Pennon session, and then through a DataFusion context of our own.
//!
//! From the repository's root: `cargo run --example top_events`

use pennon::arrow::util::pretty::print_batches;
use pennon::datafusion::prelude::SessionContext;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let session = pennon::Session::builder().threads(2).build()?;
    let table = session.open(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../examples/data/events.lance"
    ))?;
    println!("{} has {} rows", table.path(), table.info()?.rows);

    session.register_table("events", &table)?;
    let mut rows =
        session.sql("SELECT id, country, amount FROM events ORDER BY amount DESC LIMIT 3")?;
    print_batches(&rows.by_ref().collect::<Result<Vec<_>, _>>()?)?;
    println!("{} bytes read", rows.stats().bytes_read);

    let context = SessionContext::new();
    context.register_table("events", table.provider()?)?;
    tokio::runtime::Runtime::new()?.block_on(async {
        context
            .sql("SELECT kind, count(*) FROM events GROUP BY kind ORDER BY kind")
            .await?
            .show()
            .await
    })?;
    Ok(())
}
