"""What is derived from manifests: tables, transcripts and the files of `conclusion/`."""
