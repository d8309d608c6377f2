"""Calls every built-in function on NULLs, empty values and extremes."""
