"""What a notebook calls: `Report`, and the theme, tables and figures behind it."""
