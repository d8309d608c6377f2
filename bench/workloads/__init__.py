"""One module a workload, each with `prepare(config)` and `run(config, report)`."""
