"""The one client. It verifies the same things whether the log is a folder or a URL."""
