"""Documents and queries, from data files and source trees."""
