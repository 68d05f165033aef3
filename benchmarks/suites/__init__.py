"""One file or package per suite. Its docstring says what is measured, and it has two generators:

checks(device) yields (what was compared, whether the answers agree), and cases(settings) yields Case objects.
"""

ON_REQUEST = "calls", "commands"  # They take minutes, and serve to find the next thing to tune.
