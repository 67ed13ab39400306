"""Null laws: the distribution of each statistic when there is nothing to detect."""
