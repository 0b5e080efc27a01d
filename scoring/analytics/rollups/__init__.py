"""Sums of scores by the hour, so that a figure need not read each score.

The database itself marks each five minutes in which a score, or an observation that has one, changes (`triggers`).
Figures read the scores of marked times and the roll-ups of all others (`reading`), so they are right whether or not a
worker has caught up (`filling`). Both get their sums from `cells`.
"""
