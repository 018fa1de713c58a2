"""Modules as trees: what the transforms and `nn` both need to know about them."""
