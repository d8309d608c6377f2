//! Splitting scripts into statements.

use pennon_sql::{is_complete, message, parse, split};

#[test]
fn semicolons_in_strings_and_comments_do_not_split() {
    for statement in [
        "SELECT ';', 'it''s;', 'é\\'",
        r#"SELECT 1 AS ";", 2 AS `a;b`"#,
        r"SELECT E'\';', e'''\';'",
        "SELECT $$;$$, $tag$ $$; $tag$, a$b$",
        "SELECT /* ; /* ; */ ; */ 1 -- ;\n + 2",
    ] {
        assert_eq!(
            split(&format!("{statement}; {statement}")).unwrap(),
            [statement, statement]
        );
        assert!(is_complete(&format!("{statement}; -- done")));
        assert!(!is_complete(statement));
        parse(statement).unwrap();
    }
}

#[test]
fn empty_statements_are_dropped() {
    assert_eq!(
        split("\u{feff}-- title\n;; SELECT 1 ;/* only this */; \n").unwrap(),
        ["SELECT 1"]
    );
    assert!(split("").unwrap().is_empty());
    assert!(!is_complete("-- ;"));
}

#[test]
fn what_is_left_open_is_a_syntax_error() {
    for open in [
        "SELECT ';",
        "SELECT \";",
        "/* ;",
        "SELECT $$;",
        "SELECT E'\\';",
    ] {
        assert!(!is_complete(open));
        assert_eq!(split(open).unwrap(), [open]);
        assert!(message(&parse(open).unwrap_err()).starts_with("syntax error"));
    }
}

#[test]
fn parse_takes_exactly_one_statement() {
    parse("\u{feff}SELECT 1;").unwrap();
    assert_eq!(
        message(&parse("SELECT 1; SELECT 2").unwrap_err()),
        "expected one SQL statement, but found 2"
    );
    assert_eq!(
        message(&parse(" -- nothing").unwrap_err()),
        "expected a SQL statement, but found none"
    );
}
