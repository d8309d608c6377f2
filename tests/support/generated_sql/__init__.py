"""Seeded queries on small tables, whose answers are checked against DuckDB's.

`tables` makes the rows, and `queries` the SQL, out of `selects`, `sources`,
`subqueries`, `windows`, `aggregates` and `expressions`. `engines` runs it, `answers`
compares the results, and `trial` puts these together for one seed.
"""
