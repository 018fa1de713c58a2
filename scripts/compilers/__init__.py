"""Writes wgarray's shaders for devices that are not at hand, and gives them to other compilers."""
