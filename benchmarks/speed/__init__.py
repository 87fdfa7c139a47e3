"""elmstream's speed and memory beside its peers': python -m benchmarks.speed DATA_FOLDER"""
