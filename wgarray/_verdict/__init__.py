"""What `--report` observes while a script runs, and the verdict that it prints afterwards."""
