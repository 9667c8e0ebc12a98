"""The checks that give a plan its findings."""
