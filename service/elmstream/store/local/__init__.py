"""The private Redis of a service that was given no Redis URL.

Start at `server.py`, which runs it. `install.py` finds or downloads the program.
"""
