"""Tables and queries. The only place with SQL."""
