"""Batches and losses for the shape model."""
