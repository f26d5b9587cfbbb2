"""`tlog serve`: a log behind HTTP."""
