"""The monitor daemon. Its interface is the `tlog-monitor` command; the modules here are private."""
