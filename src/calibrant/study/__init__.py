"""The study's steps, as plain functions: keeping networks, evaluating them, summing them up."""
