"""The page of `tlog ui`, and the report of `tlog verify`. The client checks everything; the browser only draws it."""
