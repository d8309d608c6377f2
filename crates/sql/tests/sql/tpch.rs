//! The 22 TPC-H queries plan and run, with their exact arithmetic left in decimals.

use std::path::Path;

use crate::fixture::Database;

const SCHEMA: &str = "
CREATE TABLE region (r_regionkey INT, r_name TEXT, r_comment TEXT);
CREATE TABLE nation (n_nationkey INT, n_name TEXT, n_regionkey INT, n_comment TEXT);
CREATE TABLE supplier (s_suppkey BIGINT, s_name TEXT, s_address TEXT, s_nationkey INT, s_phone TEXT,
    s_acctbal DECIMAL(15,2), s_comment TEXT);
CREATE TABLE customer (c_custkey BIGINT, c_name TEXT, c_address TEXT, c_nationkey INT, c_phone TEXT,
    c_acctbal DECIMAL(15,2), c_mktsegment TEXT, c_comment TEXT);
CREATE TABLE part (p_partkey BIGINT, p_name TEXT, p_mfgr TEXT, p_brand TEXT, p_type TEXT, p_size INT,
    p_container TEXT, p_retailprice DECIMAL(15,2), p_comment TEXT);
CREATE TABLE partsupp (ps_partkey BIGINT, ps_suppkey BIGINT, ps_availqty BIGINT, ps_supplycost DECIMAL(15,2),
    ps_comment TEXT);
CREATE TABLE orders (o_orderkey BIGINT, o_custkey BIGINT, o_orderstatus TEXT, o_totalprice DECIMAL(15,2),
    o_orderdate DATE, o_orderpriority TEXT, o_clerk TEXT, o_shippriority INT, o_comment TEXT);
CREATE TABLE lineitem (l_orderkey BIGINT, l_partkey BIGINT, l_suppkey BIGINT, l_linenumber BIGINT,
    l_quantity DECIMAL(15,2), l_extendedprice DECIMAL(15,2), l_discount DECIMAL(15,2), l_tax DECIMAL(15,2),
    l_returnflag TEXT, l_linestatus TEXT, l_shipdate DATE, l_commitdate DATE, l_receiptdate DATE,
    l_shipinstruct TEXT, l_shipmode TEXT, l_comment TEXT);
INSERT INTO lineitem VALUES
    (1, 1, 1, 1, 10, 100.10, 0.07, 0.02, 'A', 'F', '1994-06-01', '1994-06-02', '1994-06-03', 'NONE', 'AIR', '')";

fn query(number: usize) -> String {
    std::fs::read_to_string(
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../tests/tpch/q{number:02}.sql")),
    )
    .unwrap()
}

#[test]
fn all_queries_run() {
    let db = Database::new(SCHEMA);
    for number in 1..=22 {
        db.rows(&query(number));
        let plan = db.rows(&format!("EXPLAIN {}", query(number)));
        assert!(!plan.contains("CrossJoinExec"), "query {number}: {plan}");
    }
    assert_eq!(
        db.rows(&query(1)),
        "A F 10.00 100.10 93.0930 94.954860 10.0 100.1 0.07 1"
    );
    assert_eq!(db.rows(&query(6)), "7.0070");
    assert!(!db.rows(&format!("EXPLAIN {}", query(6))).contains("CAST"));
}
