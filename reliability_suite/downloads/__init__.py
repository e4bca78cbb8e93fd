"""Getting published files: resumable downloads, archives and single images."""
