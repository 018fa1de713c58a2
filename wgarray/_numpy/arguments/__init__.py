"""The reading and checking of arguments, which all chapters share."""
