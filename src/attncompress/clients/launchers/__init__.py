"""What `enable` installs: a script under each client's name that runs it through `wrap`, and a line that finds it."""
