"""Prefect tasks, in the order of a study: generate, train, predict, evaluate, summarise, log."""
