"""Selections by a mask, which are deferred so that common uses need not wait for their length."""
