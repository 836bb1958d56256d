"""A method decides, for one request, which outputs are cut and how."""
