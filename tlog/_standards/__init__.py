"""RFC 9162's tree and the C2SP formats. Nothing here knows of memory, and nothing here does I/O."""
