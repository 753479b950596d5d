"""HTML pages, rendered on the server. They load nothing, and run only `follow.js`."""
