"""The log itself: it orders entries, signs heads and answers queries, behind a server or inside a client's process."""
