"""What `auto` adds to the learner: it chooses its hidden layer, and when to refit or forget."""
