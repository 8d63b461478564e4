"""The pool file: reading, checking, writing and comparing it."""
