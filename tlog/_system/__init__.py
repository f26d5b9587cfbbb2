"""The machine: files, private keys, the clock and outgoing HTTP."""
