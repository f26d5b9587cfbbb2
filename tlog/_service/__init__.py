"""The shell that the log server and both daemons share: errors, options, logs, HTTP and alerts."""
