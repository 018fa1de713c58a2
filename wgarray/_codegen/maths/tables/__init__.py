"""Generated constants. A dict here is keyed by the width of the float: 32 or 64."""
