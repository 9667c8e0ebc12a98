"""Finding the files of a project, and reading and writing YAML."""
