//! Each rule that Pennon adds, guards or replaces is still needed, and each that DataFusion has is
//! accounted for.
//!
//! When a case fails because DataFusion now gets it right, its patch can go.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;
use pennon_sql::session_state;

use crate::fixture::Database;

/// DataFusion's rules that Pennon does without, and why.
const LEFT_OUT: [(&str, &str); 12] = [
    ("rewrite_set_comparison", "ANY and ALL are gone by then"),
    ("decorrelate_lateral_join", "LATERAL is gone by then"),
    (
        "eliminate_group_by_constant",
        "without its constant keys, an aggregate of no rows would give one",
    ),
    (
        "extract_leaf_expressions",
        "it serves only DataFusion's Parquet reader",
    ),
    (
        "push_down_leaf_projections",
        "it serves only DataFusion's Parquet reader",
    ),
    ("unions_to_filter", "it is off by default"),
    ("filter_null_join_keys", "it is off by default"),
    ("WindowTopN", "it is off by default"),
    ("HashJoinBuffering", "it is off by default"),
    (
        "LimitAggregation",
        "it loses the groups whose min or max is NULL",
    ),
    (
        "FilterPushdown",
        "it follows columns by name, and can move a filter to the wrong side of a join",
    ),
    (
        "FilterPushdown(Post)",
        "the same, and its filters drop the NULL keys that some joins need",
    ),
];

/// A section of `patches.txt`.
struct Patch {
    own: String,
    /// The rule that it takes the place of, if any.
    stock: Option<String>,
    cases: Vec<String>,
}

fn setup_and_patches() -> (String, Vec<Patch>) {
    let text = std::fs::read_to_string("tests/sql/patches.txt").unwrap();
    let mut setup = String::new();
    let mut patches: Vec<Patch> = Vec::new();
    for line in text
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        match (
            line.strip_prefix('[')
                .and_then(|line| line.strip_suffix(']')),
            patches.last_mut(),
        ) {
            (Some(title), _) => {
                let mut names = title.split(" for ").map(str::to_owned);
                patches.push(Patch {
                    own: names.next().unwrap(),
                    stock: names.next(),
                    cases: Vec::new(),
                });
            }
            (None, Some(patch)) => patch.cases.push(line.to_owned()),
            (None, None) => setup.push_str(line),
        }
    }
    (setup, patches)
}

fn pennon(threads: usize) -> SessionState {
    session_state(
        SessionConfig::new()
            .with_target_partitions(threads)
            .with_batch_size(2),
        Arc::default(),
    )
    .build()
}

fn stock() -> SessionState {
    SessionStateBuilder::new().with_default_features().build()
}

/// The name and the debug form of each rule. A guarded rule has the name of the one inside it.
fn rules(state: &SessionState) -> BTreeSet<(String, String)> {
    let analyzer = state
        .analyzer()
        .rules
        .iter()
        .map(|rule| (rule.name().to_owned(), format!("{rule:?}")));
    let logical = state
        .optimizers()
        .iter()
        .map(|rule| (rule.name().to_owned(), format!("{rule:?}")));
    let physical = state
        .physical_optimizers()
        .iter()
        .map(|rule| (rule.name().to_owned(), format!("{rule:?}")));
    analyzer.chain(logical).chain(physical).collect()
}

fn unpatched(state: SessionState, patch: &Patch) -> SessionState {
    let stock = stock();
    macro_rules! undo {
        ($own:expr, $stock:expr) => {{
            let original = $stock
                .iter()
                .find(|rule| Some(rule.name()) == patch.stock.as_deref());
            $own.iter()
                .filter_map(|rule| {
                    if rule.name() == patch.own {
                        original
                    } else {
                        Some(rule)
                    }
                })
                .cloned()
                .collect()
        }};
    }
    SessionStateBuilder::new_from_existing(state.clone())
        .with_analyzer_rules(undo!(state.analyzer().rules, stock.analyzer().rules))
        .with_optimizer_rules(undo!(state.optimizers(), stock.optimizers()))
        .with_physical_optimizer_rules(undo!(
            state.physical_optimizers(),
            stock.physical_optimizers()
        ))
        .build()
}

/// Its wrong rows depend on a race between threads, so its patch is tested by the plan.
const WINDOW_LIMITS: &str = "LimitPushPastWindows";

#[test]
fn a_window_on_several_threads_gets_all_its_rows() {
    let (setup, _) = setup_and_patches();
    let has_top_k = |database: &Database| {
        let sql = "EXPLAIN SELECT lag(x) OVER (PARTITION BY g ORDER BY x ROWS 1 PRECEDING) FROM t LIMIT 1";
        database.rows(sql).contains("TopK")
    };
    assert!(has_top_k(&Database::with_state(pennon(1), &setup)));
    let database = Database::with_state(pennon(3), &setup);
    assert!(!has_top_k(&database));
    let patch = Patch {
        own: WINDOW_LIMITS.to_owned(),
        stock: Some(WINDOW_LIMITS.to_owned()),
        cases: Vec::new(),
    };
    let stock = Database::with_state(unpatched(database.context.state(), &patch), "");
    assert!(has_top_k(&stock));
}

#[test]
fn every_rule_is_accounted_for() {
    let (_, patches) = setup_and_patches();
    let own = rules(&pennon(1));
    let stock = rules(&stock());
    let added: BTreeSet<_> = own
        .difference(&stock)
        .map(|(name, _)| name.as_str())
        .collect();
    assert_eq!(
        added,
        patches
            .iter()
            .map(|patch| patch.own.as_str())
            .chain([WINDOW_LIMITS])
            .collect()
    );

    let missing: BTreeSet<_> = stock
        .difference(&own)
        .map(|(name, _)| name.as_str())
        .collect();
    let replaced = patches.iter().filter_map(|patch| patch.stock.as_deref());
    assert_eq!(
        missing,
        replaced
            .chain([WINDOW_LIMITS])
            .chain(LEFT_OUT.map(|(name, _)| name))
            .collect()
    );
}

#[test]
fn every_patch_is_still_needed() {
    let (setup, patches) = setup_and_patches();
    let mut needless = Vec::new();
    for patch in &patches {
        assert!(!patch.cases.is_empty(), "{} has no case", patch.own);
        let unpatched = [1, 3].map(|threads| {
            let database = Database::with_state(pennon(threads), &setup);
            database.check(&patch.cases.join("\n"));
            Database::with_state(unpatched(database.context.state(), patch), "")
        });
        for case in &patch.cases {
            let passes = |database: &Database| {
                catch_unwind(AssertUnwindSafe(|| database.failures(case).is_empty()))
            };
            if unpatched
                .iter()
                .all(|database| passes(database).unwrap_or(false))
            {
                needless.push(format!("{}: {case}", patch.own));
            }
        }
    }
    assert!(
        needless.is_empty(),
        "these are right without their patches: {needless:#?}"
    );
}
