"""Internal. From bytes to typed columns to the numbers that a learner takes."""
