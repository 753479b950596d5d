"""HTML pages, rendered on the server. They hold no script and load nothing."""
