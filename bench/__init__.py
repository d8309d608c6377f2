"""Benchmarks of Pennon beside its peers. Run `python -m bench --help`."""
