"""The data that the workloads read: generated once, then reused."""
