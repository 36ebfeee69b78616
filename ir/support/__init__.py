"""What is not about programs, and every folder needs: files, the disk's cache, tables by name."""
