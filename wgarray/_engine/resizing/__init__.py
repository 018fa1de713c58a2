"""Plans for loops whose shapes change from pass to pass.

`outlines` parts a program from its sizes, and `formulas` turns a run of the planner into a function
of those sizes. A flush that holds many passes is divided by `passes`, and `stitching` joins the
plans of its parts.
"""
