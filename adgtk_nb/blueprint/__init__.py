"""What users declare, and planning it. Planning starts no process, opens no socket and writes no file."""
