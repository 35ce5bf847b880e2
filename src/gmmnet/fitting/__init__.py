"""From rows to a mixture. Start at `pipeline.fit`, which reads as a table of contents."""
