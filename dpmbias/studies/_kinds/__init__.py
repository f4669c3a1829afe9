"""One module for each kind of study: which trials it needs, and its tables."""
