"""From users' own files to a store, a block of rows at a time. Start at importer.py."""
