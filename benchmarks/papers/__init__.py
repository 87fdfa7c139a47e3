"""The tables of both papers, beside ours.

python -m benchmarks.papers DATA_FOLDER [SET ...]           the tables
python -m benchmarks.papers.search DATA_FOLDER [SET ...]    how `settings.toml` was chosen
python -m benchmarks.papers.plots DATA_FOLDER IMAGE_FOLDER  the plots in docs/papers.md
"""
