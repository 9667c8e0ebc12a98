"""The HTTP server on loopback that every model request of a run passes through."""
