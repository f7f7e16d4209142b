"""One module a file format, each giving the one event model."""
