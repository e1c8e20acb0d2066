"""Thin Prefect tasks. None uses Prefect's cache, which is pickled and goes stale."""

from calibrant.core.privacy import keep_local

keep_local()
