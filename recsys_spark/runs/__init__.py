"""Run folders: manifests, checks, publication and the report."""
