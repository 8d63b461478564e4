"""The programs that make up Reberth."""
