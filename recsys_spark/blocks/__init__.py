"""User blocks, similarity tiles and scoring on Spark. Nothing here knows a model."""
