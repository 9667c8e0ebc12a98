"""What users declare, and reading it from YAML: blueprints, descriptors and studies."""
