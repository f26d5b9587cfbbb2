"""The `tlog` command. Each command parses, calls the client, and prints."""
