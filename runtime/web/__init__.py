"""The HTTP server, and a file for each group of its routes. openapi.yaml describes them all."""
