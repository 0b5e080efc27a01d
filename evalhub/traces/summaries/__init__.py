"""Summaries that spare a list from reading every observation. A worker fills them behind ingestion.

Observations fall into blocks by their ids. A block's postings say which of its rows have which values (`postings`), and
so answer most of a filter (`sifting`) and find a count or a page (`matches`). Each trace and each session also has a
row of its own (`group_rows`).

The database marks whatever changes (`triggers`). Readers take what is marked from the observations themselves
(`stale`), so their answers are right whether or not a worker has caught up (`filling`).
"""
