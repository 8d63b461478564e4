"""Shutting the whole site down, and starting it again."""
