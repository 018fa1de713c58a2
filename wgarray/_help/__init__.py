"""What `help` and `inspect` show of public names, beyond what their source says."""
