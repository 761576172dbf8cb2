"""Works out which files and folders the jobs of a plan would share in the checkout, and keeps those jobs apart.

A job either gets a private copy of the resource, or a claim that stops conflicting jobs from running at the same time.
Start reading at `footprints.py`. docs/reference/parallel.md gives the rules as users see them.
"""
