"""The models of blueprints, descriptors, studies and tasks."""
