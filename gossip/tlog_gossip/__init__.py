"""The gossip daemon and witness. Its interface is the `tlog-gossip` command; the modules here are private."""
