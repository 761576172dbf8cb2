"""The checks that run before any job starts, and the ignore rules that keep Lanes' files out of an sdist."""
