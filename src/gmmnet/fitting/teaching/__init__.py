"""A few quick teachers are fitted on the folds and blended, and one mixture learns the blend's answers."""
