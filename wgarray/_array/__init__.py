"""NumPy's array object: conversion, indexing, ufuncs, and dispatch to the device or the host."""
