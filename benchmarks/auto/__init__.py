"""What `auto` scores: on held-out rows, along streams, under stress, and part by part."""
