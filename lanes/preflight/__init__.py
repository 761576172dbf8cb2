"""What must hold before any job starts."""
