"""From rows to a mixture: EM over summed statistics, model selection and tuning. Start at `recipe`."""
