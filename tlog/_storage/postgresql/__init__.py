"""A log in PostgreSQL. Only `address` can be imported without psycopg."""
