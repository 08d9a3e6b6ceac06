"""Everything that touches Spark below DataFrames: sessions, files, resources, transport."""
