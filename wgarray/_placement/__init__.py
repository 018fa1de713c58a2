"""Placement: the host copies of storages, and the estimates that choose where a call runs."""
