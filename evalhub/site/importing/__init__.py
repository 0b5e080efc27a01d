"""Copies a project of Langfuse, or a workspace of LangSmith, through its public API."""
